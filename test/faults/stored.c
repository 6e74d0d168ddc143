/* What users have stored opens in every later release, and is refused once it is damaged. */
#define _GNU_SOURCE /* NOLINT: for memmem. */
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "fixtures.h"

static file_bytes whole;

static bool is_bin(const fixture *f) { return strstr(f->name, ".bin"); }

typedef struct {
  float outputs[2];
  size_t best;
} last_row;

static void keep_row(void *row, const nntc_prediction *p) {
  *(last_row *)row = (last_row){{p->values[0], p->values[1]}, (size_t)p->best};
}

static void check_meaning(const fixture *f, nntc_model *model) {
  const bool is_wide = nntc_model_port(model, NNTC_PORT_INPUT, 0)->elements > 32;
  const path_text input = path_in(f, strstr(f->name, "images") ? "image.bmp" : is_wide ? "wide.csv" : "samples.csv");
  last_row row;
  OK(nntc_model_predict_each(model, (const char *[]){input.text}, NULL, keep_row, &row));
  const char *name = nntc_model_class_name(model, row.best);
  bool is_same = checksum_of_weights(model) == f->weights && (!f->class_name || (name && !strcmp(name, f->class_name)));
  for (int i = 0; i < 2; i++) is_same &= fabsf(row.outputs[i] - f->outputs[i]) < 1e-5F;
  if (is_same) return;
  fprintf(stderr, "%s gives 0x%08x, {%.7gF, %.7gF}, %s\n", f->name, checksum_of_weights(model), row.outputs[0],
          row.outputs[1], name ? name : "no class");
  CHECK(is_same);
}

static void stored_files_mean_what_they_meant(void) {
  for (const fixture *f = fixtures; f->name; f++) {
    const path_text path = path_in(f, f->name);
    nntc_model *model = model_for(f);
    OK(load_in_place_of(f, model, nntc_file_at(path.text)));
    check_meaning(f, model);
    if (f->final_loss != 0) {
      OK(is_bin(f) ? nntc_model_set(model, "Model", "epochs", "5") : nntc_model_resume(model, path.text));
      OK(nntc_model_train(model, NULL, NULL));
      CHECK(fabs(nntc_model_run_info(model)->loss - f->final_loss) < 1e-4);
    }
    nntc_model_destroy(model);
  }
}

/* The file "copy" holds the same bytes. The buffer has no slack, so that a sanitizer sees a read past its end. */
static void check_refused(const fixture *f, nntc_model *model, size_t length, const char *damage, size_t at) {
  void *buffer = memcpy(malloc(length ? length : 1), whole.bytes, length);
  const nntc_status from_buffer = load_in_place_of(f, model, nntc_file_in_buffer(buffer, length));
  const nntc_status from_path =
      f->final_loss != 0 ? nntc_model_resume(model, "copy") : load_in_place_of(f, model, nntc_file_at("copy"));
  free(buffer);
  if (from_buffer == NNTC_BAD_DATA && from_path == NNTC_BAD_DATA) return;
  fprintf(stderr, "%s, %s %zu, gives the statuses %d and %d\n", f->name, damage, at, from_buffer, from_path);
  fail("it must be refused", __FILE__, __LINE__);
}

static void damage_each(void (*damage)(const fixture *f, nntc_model *model, int copy)) {
  for (const fixture *f = fixtures; f->name; f++) {
    if (is_bin(f)) continue;
    nntc_model *model = model_for(f);
    read_file(path_in(f, f->name).text, &whole);
    write_file("copy", whole.bytes, whole.size);
    OK(load_in_place_of(f, model, nntc_file_at("copy")));
    const int copy = open("copy", O_WRONLY);
    damage(f, model, copy);
    check_meaning(f, model);
    CHECK(close(copy) == 0);
    nntc_model_destroy(model);
  }
}

static void cut(const fixture *f, nntc_model *model, int copy) {
  for (int64_t length = (int64_t)whole.size - 1; length >= 0; length -= NNTC_STRIDE) {
    CHECK(ftruncate(copy, length) == 0);
    check_refused(f, model, (size_t)length, "cut to", (size_t)length);
  }
}

static void a_file_cut_at_any_length_is_refused(void) { damage_each(cut); }

static void toggle(int copy, size_t bit) {
  whole.bytes[bit / 8] ^= (char)(1 << bit % 8);
  CHECK(pwrite(copy, &whole.bytes[bit / 8], 1, (off_t)bit / 8) == 1);
}

static void flip(const fixture *f, nntc_model *model, int copy) {
  for (size_t bit = 0; bit < 8 * whole.size; bit += f->is_typical ? NNTC_STRIDE : 23 * NNTC_STRIDE) {
    toggle(copy, bit);
    check_refused(f, model, whole.size, "with a flip of bit", bit);
    toggle(copy, bit);
  }
}

static void a_file_with_any_bit_flipped_is_refused(void) { damage_each(flip); }

/* Those two lengths are whole files, such as NNTrainer writes for inference. */
static void a_cut_bin_file_is_refused_unless_it_ends_at_its_weights_or_its_tag(void) {
  const fixture *f = fixtures;
  while (!is_bin(f)) f++;
  nntc_model *model = model_for(f);
  read_file(path_in(f, f->name).text, &whole);
  const size_t tag = (size_t)((char *)memmem(whole.bytes, whole.size, "adam", 4) - whole.bytes);
  for (size_t length = 0; length < whole.size; length++) {
    write_file("cut.bin", whole.bytes, length);
    const nntc_status status = load_in_place_of(f, model, nntc_file_at("cut.bin"));
    CHECK(status == (length == tag || length == tag + 4 ? NNTC_OK : NNTC_BAD_DATA));
    CHECK((checksum_of_weights(model) == f->weights) == (length >= tag));
  }
  nntc_model_destroy(model);
}

static void renew_checksum(void) {
  char digits[9], *place = (char *)memmem(whole.bytes, whole.size, "crc32:", 6) + 6;
  memset(place, '0', 8);
  snprintf(digits, sizeof digits, "%08x", (unsigned)crc32_z(0, (const Bytef *)whole.bytes, whole.size));
  memcpy(place, digits, 8);
}

static void a_range_that_is_none_is_refused_under_a_valid_checksum(void) {
  static const float ranges[][2] = {{-3e38F, 3e38F}, {0, 3e38F}, {-1e20F, 1}, {2, 1}, {0, INFINITY}, {NAN, 1}};
  const fixture *f = fixtures;
  while (!strstr(f->name, "integer")) f++;
  nntc_model *model = model_for(f);
  float sound[2];
  read_file(path_in(f, f->name).text, &whole);
  OK(load_in_place_of(f, model, nntc_file_in_buffer(whole.bytes, whole.size)));
  OK(nntc_model_get_weight(model, "head.range", sound, 2));
  void *place = memmem(whole.bytes, whole.size, sound, sizeof sound);
  for (size_t i = 0; i < sizeof ranges / sizeof *ranges; i++) {
    memcpy(place, ranges[i], sizeof sound);
    renew_checksum();
    FAILS(load_in_place_of(f, model, nntc_file_in_buffer(whole.bytes, whole.size)), NNTC_BAD_DATA, ".range");
    CHECK(nntc_model_set_weight(model, "head.range", ranges[i], 2) == NNTC_BAD_DATA);
  }
  check_meaning(f, model);

  const float huge[] = {1e30F, 0, 0, 0};
  const nntc_integer_options options = {sizeof options, "qint8", .inputs = (const float *[]){huge}, .samples = 1,
                                        .flags = NNTC_INTEGER_UNIFORM};
  FAILS(nntc_model_quantize(model, &options, "never"), NNTC_NOT_FINITE, "beyond 1e+19");
  CHECK(files_in(".") == 0);
  nntc_model_destroy(model);
}

const test_case stored_cases[] = {CASE(stored_files_mean_what_they_meant),
                                  CASE(a_file_cut_at_any_length_is_refused),
                                  CASE(a_file_with_any_bit_flipped_is_refused),
                                  CASE(a_cut_bin_file_is_refused_unless_it_ends_at_its_weights_or_its_tag),
                                  CASE(a_range_that_is_none_is_refused_under_a_valid_checksum),
                                  {0}};

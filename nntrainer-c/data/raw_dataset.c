/* NNTrainer's data files: samples of fp32 back to back, each its inputs and then its labels, with no header.
 * Labels are shaped like the outputs. */
#include <inttypes.h>
#include <string.h>

#include "base/sizes.h"
#include "base/text.h"
#include "base/unicode.h"
#include "nntrainer-c/data/array.h"
#include "nntrainer-c/data/dataset.h"
#include "nntrainer-c/formats/io.h"

typedef struct {
  int fd;
  int64_t input_bytes, sample_bytes;
} raw_file;

static int64_t bytes_of(nntc_ports ports) { return nntc_ports_elements(ports) * (int64_t)sizeof(float); }

enum { SNIFF_BYTES = 4096 };

/* Keeps ASCII, and puts a byte that is not UTF-8 for each other character. Returns how many there are. */
static size_t narrow_utf16(unsigned char *text, size_t bytes, bool big_endian) {
  size_t count = 0;
  for (size_t i = 0; i + 1 < bytes; i += 2) text[count++] = text[i + !big_endian] ? UINT8_MAX : text[i + big_endian];
  text[count] = '\0';
  return count;
}

/* Any four characters are also a float, so a table of numbers would train without an error. It may have a few letters
 * of another encoding than UTF-8. The bytes end with a null. */
static bool is_text(unsigned char *start, size_t count) {
  const bool big_endian = memcmp(start, "\xfe\xff", 2) == 0;
  if (big_endian || memcmp(start, "\xff\xfe", 2) == 0) count = narrow_utf16(start, count, big_endian);
  for (size_t i = 0; i < count; i++) {
    if (start[i] < ' ' && !nntc_is_space((char)start[i])) return false;
  }
  size_t foreign = 0;
  for (const char *at = (char *)start; *(at += nntc_utf8_length(at)); at++) foreign++;
  return count >= 32 && foreign <= count / 16 && strpbrk((char *)start, "\n\r,");
}

static nntc_status check_is_raw(const char *path, int fd, int64_t bytes) {
  unsigned char start[SNIFF_BYTES + 1] = "";
  const size_t count = (size_t)nntc_min(bytes, SNIFF_BYTES);
  bool is_array;
  NNTC_TRY(nntc_read_at(fd, 0, start, count));
  NNTC_TRY(nntc_is_array_file(path, &is_array));
  const bool is_npy = memcmp(start, NNTC_NPY_MAGIC, strlen(NNTC_NPY_MAGIC)) == 0;
  if (is_npy || is_array) {
    return NNTC_FAIL(NNTC_BAD_DATA, "it is in the %s format, not raw floats", is_npy ? "npy" : "npz, idx or gzip");
  }
  if (!is_text(start, count)) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "it is text, not raw floats; a table needs type = csv");
}

static nntc_status count_samples(nntc_dataset *dataset, raw_file *file, const char *path) {
  int64_t bytes;
  NNTC_TRY(nntc_open_for_reading(path, &file->fd, &bytes));
  NNTC_TRY(check_is_raw(path, file->fd, bytes));
  dataset->samples = bytes / file->sample_bytes;
  if (!dataset->samples) {
    return NNTC_FAIL(NNTC_BAD_DATA, "its %" PRId64 " bytes hold no sample: one takes %" PRId64, bytes,
                     file->sample_bytes);
  }
  if (bytes % file->sample_bytes) {
    nntc_warn(dataset->region.context,
              "%s: %" PRId64 " bytes are left over after %" PRId64 " samples of %" PRId64
              "; was it made for this model?",
              path, bytes % file->sample_bytes, dataset->samples, file->sample_bytes);
  }
  return NNTC_OK;
}

static nntc_status open_raw(nntc_dataset *dataset) {
  const nntc_data_source *source = &dataset->source;
  for (size_t i = 0; i < source->label_ports.count; i++) {
    if (nntc_port_has_class_indices(&source->label_ports.items[i])) NNTC_TRY(nntc_dataset_expect_one_hot(dataset, i));
  }
  raw_file *file = dataset->state = NNTC_NEW(&dataset->region, raw_file, 1);
  if (!file) return NNTC_NO_MEMORY;
  *file = (raw_file){-1, bytes_of(source->input_ports), bytes_of(source->input_ports) + bytes_of(source->label_ports)};
  NNTC_TRY_IN(count_samples(dataset, file, source->input_paths[0]), "%s", source->input_paths[0]);
  return NNTC_OK;
}

static void close_raw(nntc_dataset *dataset) { nntc_close(&((raw_file *)dataset->state)->fd); }

static nntc_status read_raw(const nntc_dataset *dataset, int64_t sample, float *const *inputs, float *const *labels) {
  const nntc_data_source *source = &dataset->source;
  const raw_file *file = dataset->state;
  const int64_t offset = sample * file->sample_bytes;
  const char *path = source->input_paths[0];
  NNTC_TRY_IN(nntc_read_ports(file->fd, offset, source->input_ports, inputs), "%s", path);
  NNTC_TRY_IN(nntc_read_ports(file->fd, offset + file->input_bytes, source->label_ports, labels), "%s", path);
  NNTC_TRY_IN(nntc_check_row(source, sample, inputs, labels), "%s", path);
  return NNTC_OK;
}

const nntc_data_kind nntc_data_file = {"file", NNTC_ONE_FILE, open_raw, close_raw, read_raw};

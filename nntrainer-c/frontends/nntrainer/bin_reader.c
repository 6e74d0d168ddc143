#include "nntrainer-c/frontends/nntrainer/bin_reader.h"

#include <inttypes.h>
#include <string.h>

#include "nntrainer-c/formats/io.h"
#include "nntrainer-c/formats/safetensors.h"

typedef struct {
  nntc_bin_file *file;
  const char *path;
  int64_t bytes;
  const nntc_parameters *parameters;
  const nntc_dtype *activation_type;
  nntc_region work;

  /* The variant that was tried last. */
  nntc_bin_layout layout;
  nntc_bin_tensor *slots; /* One for each of the layout's weights. */
  int64_t weight_bytes, moment_bytes;
  bool is_valid, is_tagged;
} reader;

enum { COUNTER_BYTES = sizeof(nntc_bin_counters), TAG_AND_COUNTER_BYTES = NNTC_BIN_TAG_BYTES + COUNTER_BYTES };

static const nntc_parameter_spec *spec_of(reader *r, nntc_bin_slot slot) {
  const nntc_parameter_spec *spec = r->parameters->list.items[slot.parameter].spec;
  if (!slot.is_unused_bias) return spec;
  const int64_t count = spec->nntrainer.unused_bias_elements;
  const nntc_parameter_spec bias = {.shape = NNTC_SHAPE(count), .nntrainer.shape = NNTC_SHAPE(1, count, 1, 1)};
  return nntc_region_copy(&r->work, &bias, sizeof bias);
}

static int64_t moment_bytes(const reader *r, nntc_bin_slot slot) {
  const nntc_parameter_spec *spec = r->parameters->list.items[slot.parameter].spec;
  return (slot.is_unused_bias ? spec->nntrainer.unused_bias_elements : nntc_shape_elements(&spec->shape)) *
         (int64_t)sizeof(float);
}

/* NNTC_BAD_DATA means an encoding that cannot be read. */
static nntc_status try_variant(reader *r, unsigned variant) {
  nntc_region_release(&r->work);
  NNTC_TRY(nntc_bin_compute_layout(&r->layout, r->parameters, variant, &r->work));
  r->slots = NNTC_NEW(&r->work, nntc_bin_tensor, r->layout.weights.count);
  if (!r->slots) return NNTC_NO_MEMORY;
  r->weight_bytes = r->moment_bytes = 0;
  r->is_valid = true;
  for (size_t i = 0; i < r->layout.weights.count; i++) {
    const nntc_bin_slot slot = r->layout.weights.items[i];
    const nntc_bin_encoding *encoding = nntc_bin_fp32;
    const nntc_parameter_spec *spec = spec_of(r, slot);
    if (!spec) return NNTC_NO_MEMORY;
    if (!(variant & NNTC_BIN_ALL_FP32)) {
      NNTC_TRY(nntc_bin_encoding_of(&r->parameters->list.items[slot.parameter], r->activation_type, &encoding));
    }
    NNTC_TRY(nntc_bin_tensor_at(r->file->fd, r->weight_bytes, encoding, spec, &r->slots[i]));
    r->weight_bytes = r->slots[i].end;
    r->is_valid &= r->slots[i].is_valid;
  }
  for (size_t i = 0; i < r->layout.moments.count; i++) {
    r->moment_bytes += 2 * moment_bytes(r, r->layout.moments.items[i]);
  }
  char tag[NNTC_BIN_TAG_BYTES];
  NNTC_TRY(nntc_bin_peek(r->file->fd, r->weight_bytes, tag, sizeof tag));
  r->is_tagged = memcmp(tag, NNTC_BIN_TAG, sizeof tag) == 0;
  return NNTC_OK;
}

static bool variant_fits(const reader *r, unsigned variant) {
  const int64_t rest = r->bytes - r->weight_bytes;
  if (!r->is_valid || rest < 0) return false;
  if (variant & NNTC_BIN_FROM_INFERENCE) return r->is_tagged && rest == NNTC_BIN_TAG_BYTES;
  if (!r->is_tagged) return rest == 0 || rest == COUNTER_BYTES;
  return rest == TAG_AND_COUNTER_BYTES || rest == TAG_AND_COUNTER_BYTES + r->moment_bytes;
}

static nntc_status fail_length(reader *r) {
  char start[4];
  NNTC_TRY(nntc_bin_peek(r->file->fd, 0, start, sizeof start));
  if (memcmp(start, "PK\3\4", sizeof start) == 0) {
    return NNTC_FAIL(NNTC_BAD_DATA, NNTC_ZIP_MESSAGE);
  }
  NNTC_TRY_IN(try_variant(r, 0), "its length does not fit weights in FP32");
  return NNTC_FAIL(NNTC_BAD_DATA,
                   "its %" PRId64 " bytes do not fit the model: expected %" PRId64
                   " of weights%s, then nothing, 8 of counters, or the tag 'adam' and 0, 8 or %" PRId64 " more",
                   r->bytes, r->weight_bytes, r->is_valid ? "" : " in the dtypes that it declares",
                   r->moment_bytes + COUNTER_BYTES);
}

/* In a tiny model, the bytes that a narrow type saves can equal those of the counters. */
static nntc_status report_ambiguity(reader *r, unsigned variant) {
  const int64_t weight_bytes = r->weight_bytes;
  NNTC_TRY(try_variant(r, variant | NNTC_BIN_ALL_FP32));
  if (r->weight_bytes != weight_bytes && variant_fits(r, variant)) {
    nntc_warn(r->work.context, "%s: read in the model's dtypes, though its length also fits weights in FP32", r->path);
  }
  return try_variant(r, variant);
}

static nntc_status choose_variant(reader *r) {
  for (unsigned variant = 0; variant < NNTC_BIN_VARIANTS; variant++) {
    const nntc_status status = try_variant(r, variant);
    if (status != NNTC_OK && status != NNTC_BAD_DATA) return status;
    if (status == NNTC_OK && variant_fits(r, variant)) return report_ambiguity(r, variant);
  }
  return fail_length(r);
}

/* NNTrainer trains and uses that bias, so leaving it out changes what the weights compute. */
static nntc_status report_unused_bias(reader *r, nntc_bin_tensor *bias, const nntc_parameter *filter) {
  const int64_t count = filter->spec->nntrainer.unused_bias_elements;
  float *values = NNTC_NEW(&r->work, float, (size_t)count);
  if (!values) return NNTC_NO_MEMORY;
  nntc_source source;
  NNTC_TRY(nntc_bin_tensor_open(bias, &(nntc_band){0}, &r->work, &source));
  NNTC_TRY(source.read(source.self, 0, count, values));
  bool any = false;
  for (int64_t i = 0; i < count; i++) any |= values[i] != 0;
  if (!any) return NNTC_OK;
  nntc_warn(r->work.context, "%s: skipped a bias that NNTrainer trained for layer '%s'; remove disable_bias to use it",
            r->path, filter->layer);
  return NNTC_OK;
}

static nntc_status take_moments(reader *r) {
  int64_t offset = r->weight_bytes + NNTC_BIN_TAG_BYTES;
  for (size_t i = 0; i < r->layout.moments.count; i++) {
    const nntc_bin_slot slot = r->layout.moments.items[i];
    size_t moments[2];
    NNTC_TRY(nntc_find_adam_moments(r->parameters, slot.parameter, &r->work, moments));
    for (int m = 0; m < 2; m++, offset += moment_bytes(r, slot)) {
      if (slot.is_unused_bias || moments[m] == SIZE_MAX) continue;
      NNTC_TRY(
          nntc_bin_tensor_at(r->file->fd, offset, nntc_bin_fp32, spec_of(r, slot), &r->file->by_parameter[moments[m]]));
    }
  }
  return NNTC_OK;
}

/* A file that is cut may have a length that fits, with two of its floats in the place of the counters. The bits of a
 * float other than zero make a count in the millions, which epochs never reach, nor steps before one has ended. */
static nntc_status check_counters(nntc_bin_counters counters, bool has_moments) {
  const uint32_t least_float = 1 << 23;
  if (counters.epochs < least_float && (counters.epochs || has_moments || counters.steps < least_float)) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "the file is cut short or of another model: it ends in floats, not in counters");
}

static nntc_status apply_variant(reader *r) {
  for (size_t i = 0; i < r->layout.weights.count; i++) {
    const nntc_bin_slot slot = r->layout.weights.items[i];
    if (!slot.is_unused_bias) r->file->by_parameter[slot.parameter] = r->slots[i];
    if (slot.is_unused_bias) NNTC_TRY(report_unused_bias(r, &r->slots[i], &r->parameters->list.items[slot.parameter]));
  }
  const int64_t rest = r->bytes - r->weight_bytes;
  if (!rest && r->layout.sharing_moves_weights) {
    nntc_warn(r->work.context,
              "%s: nothing says how it was saved, so shared weights are read in the order that training writes",
              r->path);
  }
  r->file->has_counters = rest >= COUNTER_BYTES;
  if (!r->file->has_counters) return NNTC_OK;
  NNTC_TRY(nntc_read_at(r->file->fd, r->bytes - COUNTER_BYTES, &r->file->counters, COUNTER_BYTES));
  NNTC_TRY(check_counters(r->file->counters, rest > TAG_AND_COUNTER_BYTES));
  return rest > TAG_AND_COUNTER_BYTES ? take_moments(r) : NNTC_OK;
}

static nntc_status read_layout(reader *r) {
  NNTC_TRY(nntc_open_for_reading(r->path, &r->file->fd, &r->bytes));
  NNTC_TRY(choose_variant(r));
  return apply_variant(r);
}

nntc_status nntc_bin_open(nntc_bin_file *file, const char *path, const nntc_parameters *parameters,
                          const nntc_dtype *activation_type, nntc_region *region) {
  *file = (nntc_bin_file){.fd = -1,
                          .region = region,
                          .band.memory.context = region->context,
                          .by_parameter = NNTC_NEW(region, nntc_bin_tensor, parameters->list.count)};
  reader r = {file, path, .parameters = parameters, .activation_type = activation_type,
              .work.context = region->context};
  const nntc_status status = file->by_parameter ? read_layout(&r) : NNTC_NO_MEMORY;
  if (status != NNTC_OK) nntc_error_context("%s", path);
  nntc_region_release(&r.work);
  return status;
}

#include "nntrainer-c/params/values.h"

void nntc_parameter_read(const nntc_parameter *parameter, int64_t first, int64_t count, float *values) {
  const nntc_tensor *tensor = &parameter->tensor;
  (tensor->dtype == &nntc_dtype_fp32 ? nntc_tensor_read : nntc_tensor_decode)(tensor, first, count, values);
  if (first + count == nntc_tensor_elements(tensor)) nntc_parameter_release_pages(parameter);
}

static nntc_status read_finite(void *self, int64_t first, int64_t count, float *values) {
  nntc_parameter_read(self, first, count, values);
  return nntc_check_encodable(&nntc_dtype_fp32, first, count, values) == NNTC_OK ? NNTC_OK : NNTC_NOT_FINITE;
}

nntc_source nntc_source_of_parameter(nntc_parameter *parameter) { return (nntc_source){read_finite, parameter}; }

static nntc_status check_range(float low, float high) {
  if (-NNTC_LARGEST_RANGE <= low && low <= high && high <= NNTC_LARGEST_RANGE) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "%g to %g is no range: it must rise, within %g of zero", low, high,
                   NNTC_LARGEST_RANGE);
}

static nntc_status check_values(const nntc_parameter_spec *spec, int64_t first, int64_t count, const float *values) {
  NNTC_TRY(nntc_check_encodable(&nntc_dtype_fp32, first, count, values));
  for (int64_t i = 0; spec->non_negative && i < count; i++) {
    if (values[i] < 0) return NNTC_FAIL(NNTC_BAD_DATA, "element %lld is negative", (long long)(first + i));
  }
  return spec->is_range ? check_range(values[0], values[1]) : NNTC_OK;
}

nntc_status nntc_parameter_stream(const nntc_parameter *parameter, nntc_source source, bool keeps) {
  enum { IN_PLACE_FLOATS = 1 << 16 }; /* This many are still in the cache when they are checked. */
  const nntc_tensor *tensor = &parameter->tensor;
  const bool in_place = keeps && (tensor->layout == NNTC_ROW_MAJOR || !nntc_layout_matters(&tensor->shape));
  const int64_t total = nntc_tensor_elements(tensor), step = in_place ? IN_PLACE_FLOATS : NNTC_CHUNK_FLOATS;
  float chunk[NNTC_CHUNK_FLOATS];
  for (int64_t first = 0; first < total; first += step) {
    const int64_t count = nntc_min(total - first, step);
    float *values = in_place ? nntc_floats(tensor) + first : chunk;
    NNTC_TRY(source.read(source.self, first, count, values));
    NNTC_TRY(check_values(parameter->spec, first, count, values));
    if (keeps && !in_place) nntc_tensor_write(tensor, first, count, values);
  }
  return NNTC_OK;
}

/* The dry run leaves the workspaces large enough that the real one allocates nothing. */
static nntc_status encode_after_dry_run(const nntc_tensor *tensor, nntc_source source, nntc_workspace *qparams,
                                        nntc_workspace *fitting) {
  nntc_tensor trial = *tensor;
  NNTC_TRY(nntc_encode_to_sink(&trial, source, (nntc_sink){0}, qparams, fitting, NULL));
  return nntc_fill_from(tensor, source, fitting);
}

static nntc_status encode(const nntc_context *context, const nntc_parameter *parameter, nntc_source source) {
  nntc_workspace qparams = {.context = context}, fitting = {.context = context};
  const nntc_status status = encode_after_dry_run(&parameter->tensor, source, &qparams, &fitting);
  nntc_workspace_release(&qparams);
  nntc_workspace_release(&fitting);
  return status;
}

nntc_status nntc_parameter_assign(const nntc_context *context, nntc_parameter *parameter, nntc_source source) {
  const bool is_plain = parameter->tensor.dtype == &nntc_dtype_fp32;
  NNTC_TRY(nntc_parameter_stream(parameter, source, false));
  NNTC_TRY(is_plain ? nntc_parameter_stream(parameter, source, true) : encode(context, parameter, source));
  nntc_parameter_release_pages(parameter);
  parameter->origin = (nntc_weight_checksum){0};
  nntc_forget_base(parameter);
  return NNTC_OK;
}

#include "tensor/quant/groups.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

nntc_grouping nntc_grouping_of(const nntc_tensor *tensor) {
  const int64_t elements = nntc_tensor_elements(tensor);
  const int32_t axis = tensor->scheme.axis;
  const int64_t row = axis == NNTC_WHOLE_TENSOR ? elements : nntc_layout_stride(&tensor->shape, tensor->layout, axis);
  if (!tensor->scheme.group_size) {
    return (nntc_grouping){row, axis == NNTC_WHOLE_TENSOR ? 1 : tensor->shape.dims[axis], row, 1};
  }
  const int64_t size = nntc_min(tensor->scheme.group_size, row);
  return (nntc_grouping){row, elements / row, size, nntc_ceil_div(row, size)};
}

nntc_group_run nntc_group_run_at(const nntc_grouping *grouping, int64_t first, int64_t limit, bool several) {
  const nntc_grouping g = *grouping;
  const int64_t row = first / g.row_length % g.rows, column = first % g.row_length, in_row = column / g.group_size;
  const int64_t group = row * g.groups_per_row + in_row;
  if (several && column % g.group_size == 0) {
    const int64_t rows = g.row_length % g.group_size ? 1 : g.rows - row;
    return (nntc_group_run){group, nntc_min(rows * g.row_length - column, limit), g.group_size};
  }
  return (nntc_group_run){group, nntc_min(nntc_min((in_row + 1) * g.group_size, g.row_length) - column, limit), 0};
}

int64_t nntc_group_count(const nntc_tensor *tensor) {
  if (!tensor->dtype->quantizer) return 0;
  const nntc_grouping grouping = nntc_grouping_of(tensor);
  return grouping.rows * grouping.groups_per_row;
}

int64_t nntc_scale_count(const nntc_tensor *tensor) {
  return nntc_group_count(tensor) * tensor->dtype->scales_per_group;
}

size_t nntc_qparams_bytes(const nntc_tensor *tensor) {
  const size_t each = sizeof(float) + (nntc_dtype_needs_zero_points(tensor->dtype) ? sizeof(int32_t) : 0);
  return (size_t)nntc_scale_count(tensor) * each;
}

void nntc_place_qparams(nntc_tensor *tensor, void *memory) {
  if (!tensor->dtype->quantizer) return;
  tensor->scales = memory;
  tensor->zero_points =
      nntc_dtype_needs_zero_points(tensor->dtype) ? (int32_t *)(tensor->scales + nntc_scale_count(tensor)) : NULL;
}

static size_t parameter_offset(const nntc_tensor *tensor) {
  return nntc_align(nntc_tensor_bytes(tensor), sizeof(float));
}

size_t nntc_tensor_footprint(const nntc_tensor *tensor) {
  return parameter_offset(tensor) + nntc_qparams_bytes(tensor);
}

void nntc_place_tensor(nntc_tensor *tensor, void *memory) {
  tensor->data = memory;
  nntc_place_qparams(tensor, (char *)memory + parameter_offset(tensor));
}

nntc_status nntc_check_qparams(const nntc_tensor *tensor, const float *scales, const int32_t *zero_points) {
  const nntc_dtype *dtype = tensor->dtype;
  const bool affine = dtype->quantizer->is_affine;
  if (!scales) return NNTC_FAIL(NNTC_BAD_DATA, "the scales are missing");
  if (!zero_points && nntc_dtype_needs_zero_points(dtype)) {
    return NNTC_FAIL(NNTC_BAD_DATA, "the zero points are missing, and %s needs them", dtype->name);
  }
  if (zero_points && !affine) return NNTC_FAIL(NNTC_BAD_DATA, "%s takes no zero points", dtype->name);
  for (int64_t i = 0, count = nntc_scale_count(tensor); i < count; i++) {
    if (!isfinite(scales[i]) || (affine && scales[i] < FLT_MIN)) {
      return NNTC_FAIL(NNTC_BAD_DATA, "scale %" PRId64 " is %g, but must be finite%s", i, scales[i],
                       affine ? " and above zero" : "");
    }
    if (zero_points && (zero_points[i] < dtype->min_code || zero_points[i] > dtype->max_code)) {
      return NNTC_FAIL(NNTC_BAD_DATA, "zero point %" PRId64 " is %d, but %s has the codes %d to %d", i, zero_points[i],
                       dtype->name, dtype->min_code, dtype->max_code);
    }
  }
  return NNTC_OK;
}

static nntc_run_qparams parameters_of(const nntc_tensor *tensor, nntc_group_run run) {
  return (nntc_run_qparams){tensor->scales + run.group * tensor->dtype->scales_per_group,
                            tensor->zero_points ? tensor->zero_points + run.group : NULL, run.size};
}

/* With no values it goes from codes to values, in place. */
static void apply_parameters(const nntc_tensor *tensor, int64_t first, int64_t count, const float *values,
                             float *codes) {
  const nntc_quantizer *quantizer = tensor->dtype->quantizer;
  const nntc_grouping grouping = nntc_grouping_of(tensor);
  for (int64_t done = 0; done < count;) {
    const nntc_group_run run = nntc_group_run_at(&grouping, first + done, count - done, quantizer->is_affine);
    if (values) {
      quantizer->quantize(tensor->dtype, parameters_of(tensor, run), codes + done, values + done, run.count);
    } else {
      quantizer->dequantize(tensor->dtype, parameters_of(tensor, run), codes + done, run.count);
    }
    done += run.count;
  }
}

void nntc_values_to_codes(const nntc_tensor *tensor, int64_t first, int64_t count, const float *values, float *codes) {
  if (tensor->scales) {
    apply_parameters(tensor, first, count, values, codes);
  } else if (codes != values) {
    nntc_dtype_read(&nntc_dtype_fp32, values, 0, count, codes);
  }
}

void nntc_codes_to_values(const nntc_tensor *tensor, int64_t first, int64_t count, float *codes_then_values) {
  if (tensor->scales) apply_parameters(tensor, first, count, NULL, codes_then_values);
}

void nntc_tensor_decode(const nntc_tensor *tensor, int64_t first, int64_t count, float *values) {
  nntc_dtype_read(tensor->dtype, tensor->data, first, count, values);
  nntc_codes_to_values(tensor, first, count, values);
}

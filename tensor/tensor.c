#include "tensor/tensor.h"

#include <float.h>
#include <math.h>

#include "base/sizes.h"
#include "tensor/kernels/kernels.h"

nntc_status nntc_tensor_check_size(const nntc_raw_tensor *tensor) {
  int64_t elements;
  size_t bytes;
  if (!nntc_shape_checked_elements(&tensor->shape, &elements) || (uint64_t)elements > NNTC_MAX_BYTES ||
      !nntc_checked_bytes((size_t)nntc_ceil_div(elements, tensor->dtype->block_elements), tensor->dtype->block_bytes,
                          &bytes)) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "a tensor of shape %s is too large: the limit is %zu GiB",
                     nntc_shape_format(&tensor->shape).text, NNTC_MAX_BYTES >> 30);
  }
  if (elements) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_MODEL, "a tensor of shape %s is empty", nntc_shape_format(&tensor->shape).text);
}

size_t nntc_tensor_bytes(const nntc_raw_tensor *tensor) {
  return nntc_dtype_bytes(tensor->dtype, nntc_tensor_elements(tensor));
}

bool nntc_layout_matters(const nntc_shape *shape) {
  return shape->rank > 2 && shape->dims[1] > 1 && nntc_shape_product(shape, 2, shape->rank) > 1;
}

int64_t nntc_layout_stride(const nntc_shape *shape, nntc_layout layout, int axis) {
  const int64_t row_major = nntc_shape_product(shape, axis + 1, shape->rank);
  if (layout == NNTC_ROW_MAJOR || axis == 0) return row_major;
  return axis == 1 ? 1 : row_major * shape->dims[1];
}

/* Row-major elements that lie at a constant step in memory. */
typedef struct {
  float *start;
  int64_t count, step;
} strided_run;

static strided_run run_at(const nntc_raw_tensor *tensor, int64_t index, int64_t limit) {
  float *data = tensor->data;
  if (tensor->layout == NNTC_ROW_MAJOR || !nntc_layout_matters(&tensor->shape)) {
    return (strided_run){data + index, limit, 1};
  }
  const int64_t channels = tensor->shape.dims[1], pixels = nntc_shape_product(&tensor->shape, 2, tensor->shape.rank);
  const int64_t pixel = index % pixels, channel = index / pixels % channels, sample = index / pixels / channels;
  return (strided_run){data + (sample * pixels + pixel) * channels + channel, nntc_min(pixels - pixel, limit),
                       channels};
}

void nntc_tensor_read(const nntc_raw_tensor *tensor, int64_t first, int64_t count, float *values) {
  for (int64_t done = 0; done < count;) {
    const strided_run run = run_at(tensor, first + done, count - done);
    for (int64_t i = 0; i < run.count; i++) values[done++] = run.start[i * run.step];
  }
}

void nntc_tensor_write(const nntc_raw_tensor *tensor, int64_t first, int64_t count, const float *values) {
  for (int64_t done = 0; done < count;) {
    const strided_run run = run_at(tensor, first + done, count - done);
    for (int64_t i = 0; i < run.count; i++) run.start[i * run.step] = values[done++];
  }
}

int64_t nntc_find_not_finite(const float *values, int64_t count) {
  if (nntc_default_kernels()->all_within(values, count, FLT_MAX)) return -1;
  int64_t at = 0;
  while (isfinite(values[at])) at++;
  return at;
}

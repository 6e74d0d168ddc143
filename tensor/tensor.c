#include "tensor/tensor.h"

#include <float.h>
#include <math.h>

#include "base/sizes.h"
#include "tensor/kernels/kernels.h"

nntc_status nntc_tensor_check_size(const nntc_tensor *tensor) {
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

size_t nntc_tensor_bytes(const nntc_tensor *tensor) {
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

/* Walks through a tensor in row-major order, by runs of elements that lie at a constant step in memory. */
typedef struct {
  float *sample;
  int64_t channels, pixels; /* The first is the step. A row-major tensor is one channel. */
  int64_t channel, pixel;
} strided_cursor;

static strided_cursor cursor_at(const nntc_tensor *tensor, int64_t index) {
  float *data = tensor->data;
  if (tensor->layout == NNTC_ROW_MAJOR || !nntc_layout_matters(&tensor->shape)) {
    return (strided_cursor){data, 1, INT64_MAX, 0, index};
  }
  const int64_t channels = tensor->shape.dims[1], pixels = nntc_shape_product(&tensor->shape, 2, tensor->shape.rank);
  const int64_t within = index % (channels * pixels);
  return (strided_cursor){data + index - within, channels, pixels, within / pixels, within % pixels};
}

/* Returns the start of the next run, which has `count` elements, at most `limit`. */
static inline float *next_run(strided_cursor *at, int64_t limit, int64_t *count) {
  if (at->channel == at->channels) {
    at->sample += at->channels * at->pixels;
    at->channel = 0;
  }
  float *start = at->sample + at->pixel * at->channels + at->channel;
  *count = nntc_min(at->pixels - at->pixel, limit);
  at->pixel = 0;
  at->channel++;
  return start;
}

void nntc_tensor_read(const nntc_tensor *tensor, int64_t first, int64_t count, float *values) {
  strided_cursor at = cursor_at(tensor, first);
  for (int64_t done = 0, run; done < count; done += run) {
    const float *start = next_run(&at, count - done, &run);
    for (int64_t i = 0; i < run; i++) values[done + i] = start[i * at.channels];
  }
}

void nntc_tensor_write(const nntc_tensor *tensor, int64_t first, int64_t count, const float *values) {
  strided_cursor at = cursor_at(tensor, first);
  for (int64_t done = 0, run; done < count; done += run) {
    float *start = next_run(&at, count - done, &run);
    for (int64_t i = 0; i < run; i++) start[i * at.channels] = values[done + i];
  }
}

int64_t nntc_find_not_finite(const float *values, int64_t count) {
  if (nntc_default_kernels()->all_within(values, count, FLT_MAX)) return -1;
  int64_t at = 0;
  while (isfinite(values[at])) at++;
  return at;
}

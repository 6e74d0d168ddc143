/* Running an element-wise op over inputs that are broadcast by strides, so that no copy of them is made. */
#ifndef NNTC_GRAPH_OPS_STRIDED_H
#define NNTC_GRAPH_OPS_STRIDED_H

#include <math.h>

#include "graph/op.h"

enum { NNTC_MAX_STRIDED_INPUTS = 3 };

/* Computes `count` consecutive elements of the output from as many of each input. */
typedef void nntc_elementwise_fn(const nntc_call *call, void *y, const void *const *x, int64_t count);

/* The first `inputs` inputs have the output's rank and layout, and each of their sizes is the output's or 1. Their
 * dtypes are fp32, int32, bool or those of codes. The work is as for nntc_split_elements. */
void nntc_run_elementwise(const nntc_call *call, int inputs, int64_t work, nntc_elementwise_fn *run);

/* Gives output 0 the shape that all inputs broadcast to, but for so many trailing axes. Their ranks must be equal. */
nntc_status nntc_infer_broadcast_shape(const nntc_call *call, int core_axes, nntc_tensor *out);

/* Broadcasts along all axes. Inputs `first` and `first + 1` must have one dtype, which the output gets. */
nntc_status nntc_infer_pair(const nntc_call *call, int first, nntc_tensor *out);

/* Turns a row-major index over the first `axes` axes of a shape into one over those of a shape that broadcasts to it.
 */
int64_t nntc_broadcast_index(const nntc_shape *full, const nntc_shape *small, int axes, int64_t index);

static inline int32_t nntc_wrap_int32(int64_t value) { return (int32_t)(uint32_t)value; }

/* A double holds every fp32, int32 and bool exactly. */
static inline double nntc_load_number(const nntc_dtype *dtype, const void *data, int64_t index) {
  if (dtype == &nntc_dtype_fp32) return ((const float *)data)[index];
  if (dtype == &nntc_dtype_int32) return ((const int32_t *)data)[index];
  return ((const uint8_t *)data)[index] != 0;
}

/* An int32 is cut toward zero and saturates, and NaN gives 0. */
static inline void nntc_store_number(const nntc_dtype *dtype, void *data, int64_t index, double value) {
  if (dtype == &nntc_dtype_fp32) {
    ((float *)data)[index] = (float)value;
  } else if (dtype == &nntc_dtype_int32) {
    ((int32_t *)data)[index] = isnan(value) ? 0 : (int32_t)fmin(fmax(value, INT32_MIN), INT32_MAX);
  } else {
    ((uint8_t *)data)[index] = value != 0;
  }
}

#endif

/* Element-wise arithmetic. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_ELEMENTWISE_H
#define NNTC_TENSOR_KERNELS_SIMD_ELEMENTWISE_H

#include "tensor/kernels/kernels.h"
#include "tensor/kernels/simd/vector.h"

static void add(float *y, const float *a, const float *b, int64_t count, bool relu) {
  for (int64_t i = 0; i < count; i += LANES) {
    const vfloat sum = vload_n(a + i, count - i) + vload_n(b + i, count - i);
    vstore_n(y + i, relu ? vrelu(sum) : sum, count - i);
  }
}

static void scaled_difference(float *y, const float *a, const float *b, int64_t count, float scale) {
  for (int64_t i = 0; i < count; i += LANES) {
    vstore_n(y + i, (vload_n(a + i, count - i) - vload_n(b + i, count - i)) * scale, count - i);
  }
}

static void multiply(float *y, const float *a, const float *b, int64_t count) {
  for (int64_t i = 0; i < count; i += LANES) {
    vstore_n(y + i, vload_n(a + i, count - i) * vload_n(b + i, count - i), count - i);
  }
}

static void divide(float *y, const float *a, const float *b, int64_t count) {
  for (int64_t i = 0; i < count; i += LANES) {
    vstore_n(y + i, vload_n(a + i, count - i) / vload_n(b + i, count - i), count - i);
  }
}

static void chain_rule(float *y, const float *dy, const float *b, int64_t count, bool divides) {
  for (int64_t i = 0; i < count; i += LANES) {
    const vfloat above = vload_n(dy + i, count - i), factor = vload_n(b + i, count - i);
    vstore_n(y + i, vkeep(above != 0, divides ? above / factor : above * factor), count - i);
  }
}

#endif

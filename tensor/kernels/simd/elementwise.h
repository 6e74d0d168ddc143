/* Element-wise arithmetic, dropout, and the sums behind the losses. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_ELEMENTWISE_H
#define NNTC_TENSOR_KERNELS_SIMD_ELEMENTWISE_H

#include "tensor/kernels/kernels.h"
#include "tensor/kernels/simd/functions.h"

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

/* The finalizer of MurmurHash3, whose 32-bit products every instruction set has. */
INLINE vuint vscramble(vuint x) {
  x = (x ^ (x >> 16)) * 0x85ebca6bU;
  x = (x ^ (x >> 13)) * 0xc2b2ae35U;
  return x ^ (x >> 16);
}

static void dropout(float *y, const float *x, int64_t rows, int64_t columns, const nntc_dropout_mask *mask) {
  const int32_t threshold = (int32_t)(mask->rate * 0x1p24f);
  const float scale = mask->rate < 1 ? 1 / (1 - mask->rate) : 0;
  const uint32_t low_key = (uint32_t)mask->key, high_key = (uint32_t)(mask->key >> 32);
  for (int64_t row = 0; row < rows; row++, x += columns, y += columns) {
    vuint index = (vuint)vlane_numbers() * mask->column_step + (mask->first + (uint32_t)row * mask->row_step);
    for (int64_t i = 0; i < columns; i += LANES, index += LANES * mask->column_step) {
      const vint draw = (vint)(vscramble(vscramble(index ^ low_key) + high_key) >> 8);
      vstore_n(y + i, vload_n(x + i, columns - i) * vkeep(draw >= threshold, vsplat(scale)), columns - i);
    }
  }
}

/* Floats are summed over short runs and the runs in double, so that the error does not grow with the count. */
enum { FLOATS_PER_RUN = 1024 };

static double squared_distance(const float *a, const float *b, int64_t count) {
  double total = 0;
  for (int64_t start = 0; start < count; start += FLOATS_PER_RUN) {
    const int64_t end = nntc_min(start + FLOATS_PER_RUN, count);
    vfloat sum = VZERO;
    for (int64_t i = start; i < end; i += LANES) {
      const vfloat difference = vload_n(a + i, end - i) - (b ? vload_n(b + i, end - i) : VZERO);
      sum += difference * difference;
    }
    total += vsum(sum);
  }
  return total;
}

static double sigmoid_cross_entropy(const float *logits, const float *labels, int64_t count) {
  double total = 0;
  for (int64_t start = 0; start < count; start += FLOATS_PER_RUN) {
    const int64_t end = nntc_min(start + FLOATS_PER_RUN, count);
    vfloat sum = VZERO;
    for (int64_t i = start; i < end; i += LANES) {
      const vfloat x = vload_n(logits + i, end - i), linear = vrelu(x) - x * vload_n(labels + i, end - i);
      sum += vkeep(vfirst_lanes(end - i), linear + vlog1p(vexp(-vabs(x))));
    }
    total += vsum(sum);
  }
  return total;
}

#endif

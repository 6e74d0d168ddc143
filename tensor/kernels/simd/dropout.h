/* Dropout, whose mask is a hash of each element's index. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_DROPOUT_H
#define NNTC_TENSOR_KERNELS_SIMD_DROPOUT_H

#include "tensor/kernels/kernels.h"
#include "tensor/kernels/simd/vector.h"

/* The finalizer of MurmurHash3, whose 32-bit products every instruction set has. */
INLINE vuint vfmix32(vuint x) {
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
      const vint draw = (vint)(vfmix32(vfmix32(index ^ low_key) + high_key) >> 8);
      const vfloat value = vload_n(x + i, columns - i);
      /* A score that a mask has hidden stays hidden. Times zero it would be NaN. */
      const vint keeps = (draw >= threshold) | (value == -__builtin_inff());
      vstore_n(y + i, value * vkeep(keeps, vsplat(scale)), columns - i);
    }
  }
}

#endif

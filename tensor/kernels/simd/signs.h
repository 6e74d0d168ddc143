/* One bit for each element. Bit j of a word belongs to that word's lane in the j-th vector of its group, so no lane
 * ever meets another. The order differs between instruction sets, and never leaves a step. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_SIGNS_H
#define NNTC_TENSOR_KERNELS_SIMD_SIGNS_H

#include "tensor/kernels/kernels.h"
#include "tensor/kernels/simd/vector.h"

_Static_assert(NNTC_SIGN_BLOCK % (32 * LANES) == 0, "a block holds whole groups");

static void pack_relu_mask(uint32_t *signs, const float *x, int64_t count) {
  for (int64_t i = 0; i < count; signs += LANES) {
    vuint words = {0}, bit = words + 1;
    for (int j = 0; j < 32 && i < count; j++, i += LANES, bit += bit) {
      words |= (vuint)(vload_n(x + i, count - i) > 0) & bit;
    }
    memcpy(signs, &words, sizeof words);
  }
}

static void masked_relu_gradient(float *dx, const float *dy, const uint32_t *signs, int64_t count) {
  for (int64_t i = 0; i < count; signs += LANES) {
    vuint words;
    memcpy(&words, signs, sizeof words);
    for (int j = 0; j < 32 && i < count; j++, i += LANES, words >>= 1) {
      vstore_n(dx + i, vload_n(dy + i, count - i) * vkeep(-(vint)(words & 1), vsplat(1)), count - i);
    }
  }
}

#endif

/* The sums behind the gradient of a depthwise filter. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_CORRELATE_H
#define NNTC_TENSOR_KERNELS_SIMD_CORRELATE_H

#include "tensor/kernels/kernels.h"
#include "tensor/kernels/simd/vector.h"

enum { CORRELATE_VECTORS = 4 }; /* Independent sums hide the latency of the multiply-add. */

INLINE void correlate_vectors(float *sums, nntc_patch a, nntc_patch b, int64_t rows, int64_t pixels, int64_t channel,
                              int64_t left, int vectors) {
  vfloat partial[CORRELATE_VECTORS] = {0};
  for (int64_t row = 0; row < rows; row++) {
    const float *x = a.data + row * a.row_step + channel, *y = b.data + row * b.row_step + channel;
    for (int64_t pixel = 0; pixel < pixels; pixel++, x += a.pixel_step, y += b.pixel_step) {
      UNROLL for (int64_t v = 0; v < vectors; v++) {
        partial[v] = vfma(vload_n(x + v * LANES, left), vload_n(y + v * LANES, left), partial[v]);
      }
    }
  }
  UNROLL for (int64_t v = 0; v < vectors; v++) {
    float *to = sums + channel + v * LANES;
    vstore_n(to, vload_n(to, left) + partial[v], left);
  }
}

static void correlate(float *sums, nntc_patch a, nntc_patch b, int64_t rows, int64_t pixels, int64_t channels) {
  enum { AT_ONCE = CORRELATE_VECTORS * LANES };
  int64_t channel = 0;
  for (; channel + AT_ONCE <= channels; channel += AT_ONCE) {
    correlate_vectors(sums, a, b, rows, pixels, channel, LANES, CORRELATE_VECTORS);
  }
  for (; channel < channels; channel += LANES) {
    correlate_vectors(sums, a, b, rows, pixels, channel, channels - channel, 1);
  }
}

#endif

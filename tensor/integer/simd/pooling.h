/* Max pooling of codes. */
#ifndef NNTC_TENSOR_INTEGER_SIMD_POOLING_H
#define NNTC_TENSOR_INTEGER_SIMD_POOLING_H

#include "tensor/integer/simd/lanes.h"

typedef int8_t byte_lanes __attribute__((vector_size(sizeof(ints))));

ALWAYS_INLINE ints max_bytes(ints a, ints b) {
#ifdef NNTC_ISA_AVX2
  return (ints)_mm256_max_epi8((__m256i)a, (__m256i)b);
#elif defined(NNTC_ISA_NEON)
  return (ints)vmaxq_s8((int8x16_t)a, (int8x16_t)b);
#else
  const ints is_larger = (ints)((byte_lanes)a > (byte_lanes)b);
  return (a & is_larger) | (b & ~is_larger);
#endif
}

static void max_pool(const nntc_pooling *pooling, size_t bytes, void *y, const void *image, int64_t row) {
  const nntc_window w = pooling->window;
  const int64_t channels = pooling->channels, top = nntc_window_source(&w.y, row, 0);
  const int64_t total = nntc_window_in_pixels(&w) * channels; /* Lanes past a pixel's channels are harmless. */
  const int64_t first_row = nntc_max(top, 0), end_row = nntc_min(top + w.y.kernel, w.y.in);
  for (int64_t column = 0; column < w.x.out; column++) {
    const int64_t left = nntc_window_source(&w.x, column, 0), first = nntc_max(left, 0);
    const int64_t cells = nntc_min(left + w.x.kernel, w.x.in) - first;
    const int64_t step = sizeof(ints), whole = bytes == 1 && channels >= step ? channels : 0;
    for (int64_t c = 0; c < whole; c += step) {
      const int64_t channel = nntc_min(c, channels - step); /* The last vector overlaps the one before it. */
      const int8_t *cell = (const int8_t *)image + (first_row * w.x.in + first) * channels + channel;
      ints best = load(cell);
      for (int64_t r = first_row; r < end_row; r++, cell += w.x.in * channels) {
        for (int64_t i = 0; i < cells; i++) best = max_bytes(best, load(cell + i * channels));
      }
      store((int8_t *)y + column * channels + channel, best);
    }
    for (int64_t c = whole; c < channels; c += LANES) {
      ints best = splat(INT32_MIN);
      for (int64_t r = first_row; r < end_row; r++) {
        for (int64_t i = 0, at = (r * w.x.in + first) * channels + c; i < cells; i++, at += channels) {
          best = max_ints(best, load_codes(image, bytes, at, total - at));
        }
      }
      store_codes(y, bytes, column * channels + c, channels - c, best);
    }
  }
}

#endif

/* Max pooling of codes. */
#ifndef NNTC_TENSOR_INTEGER_SIMD_POOLING_H
#define NNTC_TENSOR_INTEGER_SIMD_POOLING_H

#include "tensor/integer/simd/lanes.h"

static void max_pool(const nntc_pooling *pooling, size_t bytes, void *y, const void *image, int64_t row) {
  const nntc_window w = pooling->window;
  const int64_t channels = pooling->channels, top = nntc_window_source(&w.y, row, 0);
  const int64_t total = nntc_window_in_pixels(&w) * channels; /* Lanes past a pixel's channels are harmless. */
  const int64_t first_row = nntc_max(top, 0), end_row = nntc_min(top + w.y.kernel, w.y.in);
  for (int64_t column = 0; column < w.x.out; column++) {
    const int64_t left = nntc_window_source(&w.x, column, 0), first = nntc_max(left, 0);
    const int64_t cells = nntc_min(left + w.x.kernel, w.x.in) - first;
    for (int64_t c = 0; c < channels; c += LANES) {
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

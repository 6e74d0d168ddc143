/* Depthwise convolution by 3 by 3 filters; see conv/depthwise_3x3.h. A tile is one vector of channels of some
 * neighbouring pixels of a row, whose taps share their loads. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_DEPTHWISE_3X3_H
#define NNTC_TENSOR_KERNELS_SIMD_DEPTHWISE_3X3_H

#include "tensor/kernels/conv/depthwise_3x3.h"
#include "tensor/kernels/simd/prefetch.h"

enum { WIDE_TILE = 7, MEDIUM_TILE = 5, NARROW_TILE = NNTC_DEPTHWISE_SIDE };
enum { STRIP_CHANNELS = 64 }; /* They go down all rows, so that the shared input stays in the first-level cache. */

/* The tiles at one place of a row, for some channels. */
typedef struct {
  const float *const *input;
  const float *filter, *bias;
  float *output;
  int64_t step;        /* The floats from pixel to pixel. */
  int64_t second;      /* The floats from the start of an input row to the second pixel that a tile reads. */
  nntc_range tap_rows; /* Those that are not padding. */
  nntc_range channels;
  bool pads_left, pads_right, relu;
  nntc_epilogue epilogue;
} tile_strip;

INLINE void add_row_of_taps(const tile_strip *s, vfloat *sums, const float *x, const float *taps, int width,
                            int stride) {
  static const float padding[LANES];
  const int64_t step = s->step;
  const int last = (width - 1) * stride + 2;
  vfloat weights[NNTC_DEPTHWISE_SIDE];
  UNROLL for (int64_t tap = 0; tap < NNTC_DEPTHWISE_SIDE; tap++) weights[tap] = vload(taps + tap * LANES);
  UNROLL_FULLY for (int i = 0; i <= last; i++) {
    const float *from = x;
    if (i == 0) from = s->pads_left ? padding : x - step;
    if (i == last) from = s->pads_right ? padding : x + step;
    if (i > 1 && i < last) {
      x += step;
      __asm__ volatile("" : "+r"(x)); /* Else each multiple of the step gets a register, and those spill. */
      from = x;
    }
    const vfloat value = vload(from);
    UNROLL for (int tap = 0; tap < NNTC_DEPTHWISE_SIDE; tap++) {
      const int pixel = (i - tap) / stride;
      if (i >= tap && (i - tap) % stride == 0 && pixel < width) sums[pixel] = vfma(value, weights[tap], sums[pixel]);
    }
  }
}

INLINE void finish_tile(const tile_strip *s, vfloat *sums, int64_t channel, int width) {
  const nntc_epilogue *by = &s->epilogue;
  if (by->mean) {
    const vfloat mean = vload(by->mean + channel), scale = vload(by->scale + channel);
    const vfloat shift = vload(by->shift + channel);
    UNROLL for (int i = 0; i < width; i++) sums[i] = vfma(sums[i] - mean, scale, shift);
  }
  if (by->high < __builtin_inff()) {
    UNROLL for (int i = 0; i < width; i++) sums[i] = vmin(vsplat(by->high), sums[i]);
  }
  float *y = s->output + channel;
  const vfloat low = vsplat(by->low);
  const int64_t step = s->step;
  UNROLL for (int i = 0; i < width; i++) {
    if (i) y += step;
    __asm__ volatile("" : "+r"(y));
    vstore(y, vmax(low, sums[i]));
  }
}

/* A last vector that the channels do not fill overlaps the one before it. */
INLINE void convolve_tiles(const tile_strip *restrict s, int width, int stride) {
  for (int64_t first = s->channels.begin; first < s->channels.end; first += LANES) {
    const int64_t channel = nntc_min(first, s->channels.end - LANES);
    const vfloat bias = s->bias ? vload(s->bias + channel) : VZERO;
    vfloat sums[WIDE_TILE];
    UNROLL for (int i = 0; i < width; i++) sums[i] = bias;
    int64_t row = s->tap_rows.begin;
    do {
      add_row_of_taps(s, sums, s->input[row] + s->second + channel,
                      s->filter + first * NNTC_DEPTHWISE_TAPS + row * NNTC_DEPTHWISE_SIDE * LANES, width, stride);
    } while (++row < s->tap_rows.end);
    if (s->relu) {
      UNROLL for (int i = 0; i < width; i++) sums[i] = vrelu(sums[i]);
    }
    finish_tile(s, sums, channel, width);
  }
}

INLINE void convolve_tiles_of_width(const tile_strip *s, int64_t width, int stride) {
  if (width == WIDE_TILE) {
    convolve_tiles(s, WIDE_TILE, stride);
  } else if (width == MEDIUM_TILE) {
    convolve_tiles(s, MEDIUM_TILE, stride);
  } else {
    convolve_tiles(s, NARROW_TILE, stride);
  }
}

/* Out of line, so that the loops around it take none of its registers. */
__attribute__((noinline)) static void convolve_strip(const tile_strip *restrict s, int64_t width, int64_t stride) {
  if (stride == 1) {
    convolve_tiles_of_width(s, width, 1);
  } else {
    convolve_tiles_of_width(s, width, 2);
  }
}

/* The narrowest tile that covers the pixels that are left, or else the widest that the row holds. */
INLINE int64_t tile_width_for(int64_t left, int64_t row_width) {
  return nntc_clamp(nntc_min(left | 1, (row_width - 1) | 1), NARROW_TILE, WIDE_TILE);
}

static void depthwise_3x3(const nntc_depthwise_rows *rows) {
  const nntc_conv *conv = rows->conv;
  const nntc_window_axis *x = &conv->window.x;
  tile_strip s = {.filter = rows->filter, .bias = conv->bias, .step = conv->groups, .relu = conv->relu};
  s.epilogue = conv->epilogue ? *conv->epilogue : (nntc_epilogue){.low = -__builtin_inff(), .high = __builtin_inff()};
  const int64_t strips = rows->count * nntc_ceil_div(x->out, WIDE_TILE) * nntc_ceil_div(conv->groups, STRIP_CHANNELS);
  prefetcher prefetchers[] = {prefetcher_for(rows->ahead[0], strips), prefetcher_for(rows->ahead[1], strips)};
  for (int64_t left = x->out, width; left > 0; left -= width) {
    width = tile_width_for(left, x->out);
    const int64_t pixel = x->out - nntc_max(left, width); /* The last tile may overlap the one before it. */
    s.second = nntc_window_source(x, pixel, 1) * s.step;
    s.pads_left = !s.second;
    s.pads_right = nntc_window_source(x, pixel + width - 1, 2) == x->in;
    for (int64_t channel = 0; channel < conv->groups; channel += STRIP_CHANNELS) {
      s.channels = (nntc_range){channel, nntc_min(channel + STRIP_CHANNELS, conv->groups)};
      for (int64_t row = 0; row < rows->count; row++) {
        s.input = rows->input + row * x->stride;
        s.tap_rows = (nntc_range){!s.input[0], NNTC_DEPTHWISE_SIDE - !s.input[2]};
        s.output = rows->output + (row * x->out + pixel) * s.step;
        prefetch_share(&prefetchers[0], 1);
        prefetch_share(&prefetchers[1], 1);
        convolve_strip(&s, width, x->stride);
      }
    }
  }
}

#endif

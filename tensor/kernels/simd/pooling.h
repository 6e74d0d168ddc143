/* Pooling over one channels-last image. Padding never counts. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_POOLING_H
#define NNTC_TENSOR_KERNELS_SIMD_POOLING_H

#include "tensor/kernels/kernels.h"
#include "tensor/kernels/simd/vector.h"

/* The cells of one window that lie inside the image. */
typedef struct {
  int64_t rows, columns;
  int64_t first, row_step; /* In floats. */
  int32_t first_tap, taps_per_row;
} pool_cells;

INLINE pool_cells cells_at(const nntc_window *window, int64_t channels, int64_t out_y, int64_t out_x) {
  const int64_t top = out_y * window->y.stride - window->y.before, left = out_x * window->x.stride - window->x.before;
  const int64_t y = nntc_max(top, 0), x = nntc_max(left, 0);
  return (pool_cells){.rows = nntc_min(top + window->y.kernel, window->y.in) - y,
                      .columns = nntc_min(left + window->x.kernel, window->x.in) - x,
                      .first = (y * window->x.in + x) * channels,
                      .row_step = window->x.in * channels,
                      .first_tap = (int32_t)((y - top) * window->x.kernel + x - left),
                      .taps_per_row = (int32_t)window->x.kernel};
}

INLINE void store_argmax(bool wide, void *argmax, int64_t at, vint taps, int64_t left) {
  if (wide) {
    vstore_n((float *)argmax + at, __builtin_convertvector(taps, vfloat), left);
  } else if (left >= LANES) {
    vstore_bytes((uint8_t *)argmax + at, taps);
  } else {
    for (int64_t lane = 0; lane < left; lane++) ((uint8_t *)argmax)[at + lane] = (uint8_t)taps[lane];
  }
}

INLINE vint load_argmax(bool wide, const void *argmax, int64_t at, int64_t left) {
  if (wide) return __builtin_convertvector(vload_n((const float *)argmax + at, left), vint);
  if (left >= LANES) return vload_bytes((const uint8_t *)argmax + at);
  vint taps = {0};
  for (int64_t lane = 0; lane < left; lane++) taps[lane] = ((const uint8_t *)argmax)[at + lane];
  return taps;
}

/* The first of equal maxima wins, and a NaN anywhere makes the result NaN. */
INLINE vfloat largest_cell(const float *x, pool_cells cells, int64_t channels, int64_t left, vfloat sign,
                           vint *max_tap) {
  const vfloat first = vload_n(x + cells.first, left);
  vfloat largest = first * sign;
  vint not_a_number = {0};
  *max_tap = (vint){0} + cells.first_tap;
  for (int64_t row = 0; row < cells.rows; row++) {
    const float *cell = x + cells.first + row * cells.row_step;
    vint tap = (vint){0} + (cells.first_tap + (int32_t)row * cells.taps_per_row);
    for (int64_t column = 0; column < cells.columns; column++, cell += channels, tap += 1) {
      const vfloat value = vload_n(cell, left) * sign;
      *max_tap = (vint)vselect(value > largest, (vfloat)tap, (vfloat)*max_tap);
      not_a_number |= value != value; /* NOLINT(misc-redundant-expression) */
      largest = vmax_skipping_nan(value, largest);
    }
  }
  return (vfloat)((vint)vselect(sign == 0, first, largest * sign) | not_a_number);
}

INLINE vfloat signs_at(const nntc_pooling *p, int64_t channel) {
  return p->signs ? vload_n(p->signs + channel, p->channels - channel) : vsplat(1);
}

/* The usual window gets loops of its own. There a vector may reach into the next pixel, which is written later. */
INLINE bool has_whole_pairs(const nntc_window_axis *axis) {
  return axis->kernel == 2 && axis->stride == 2 && !axis->before && 2 * axis->out <= axis->in;
}

INLINE bool is_two_by_two(const nntc_pooling *p) {
  return has_whole_pairs(&p->window.y) && has_whole_pairs(&p->window.x);
}

INLINE void max_pool_pairs(const nntc_pooling *p, float *y, uint8_t *argmax, const float *x) {
  const int64_t channels = p->channels, line = p->window.x.in * channels, out_line = p->window.x.out * channels;
  const pool_cells cells = {2, 2, 0, line, 0, 2};
  for (int64_t out_y = 0; out_y < p->window.y.out; out_y++, x += 2 * line) {
    for (int64_t pixel = 0; pixel < out_line; pixel += channels) {
      for (int64_t channel = 0; channel < channels; channel += LANES) {
        const int64_t at = out_y * out_line + pixel + channel;
        const float *corner = x + 2 * pixel + channel;
        vint max_tap;
        if (pixel + channel + LANES <= out_line) {
          vstore(y + at, largest_cell(corner, cells, channels, LANES, signs_at(p, channel), &max_tap));
          if (argmax) vstore_bytes(argmax + at, max_tap);
        } else {
          const int64_t left = channels - channel;
          vstore_n(y + at, largest_cell(corner, cells, channels, left, signs_at(p, channel), &max_tap), left);
          if (argmax) store_argmax(false, argmax, at, max_tap, left);
        }
      }
    }
  }
}

static void max_pool(const nntc_pooling *pooling, float *y, void *argmax, const float *x) {
  const nntc_pooling p = *pooling;
  if (is_two_by_two(&p) && !p.wide_argmax) {
    max_pool_pairs(&p, y, argmax, x);
    return;
  }
  for (int64_t out_y = 0, at = 0; out_y < p.window.y.out; out_y++) {
    for (int64_t out_x = 0; out_x < p.window.x.out; out_x++, at += p.channels) {
      const pool_cells cells = cells_at(&p.window, p.channels, out_y, out_x);
      for (int64_t channel = 0; channel < p.channels; channel += LANES) {
        const int64_t left = p.channels - channel;
        vint max_tap;
        vstore_n(y + at + channel, largest_cell(x + channel, cells, p.channels, left, signs_at(&p, channel), &max_tap),
                 left);
        if (argmax) store_argmax(p.wide_argmax, argmax, at + channel, max_tap, left);
      }
    }
  }
}

INLINE vfloat sum_of_cells(const float *x, pool_cells cells, int64_t channels, int64_t left) {
  vfloat total = VZERO;
  for (int64_t row = 0; row < cells.rows; row++) {
    const float *cell = x + cells.first + row * cells.row_step;
    vfloat sum = VZERO;
    for (int64_t column = 0; column < cells.columns; column++, cell += channels) sum += vload_n(cell, left);
    total += sum;
  }
  return total;
}

static void average_pool(const nntc_pooling *pooling, float *y, const float *x) {
  const nntc_pooling p = *pooling;
  for (int64_t out_y = 0; out_y < p.window.y.out; out_y++) {
    for (int64_t out_x = 0; out_x < p.window.x.out; out_x++, y += p.channels) {
      const pool_cells cells = cells_at(&p.window, p.channels, out_y, out_x);
      const float per_cell = 1 / (float)(cells.rows * cells.columns);
      for (int64_t channel = 0; channel < p.channels; channel += LANES) {
        const int64_t left = p.channels - channel;
        vstore_n(y + channel, sum_of_cells(x + channel, cells, p.channels, left) * per_cell, left);
      }
    }
  }
}

/* Gives `share` to the argmax of the window, or to every element if there is no argmax. */
INLINE void scatter_to_window(float *dx, pool_cells cells, int64_t channels, int64_t left, vfloat share,
                              const vint *max_tap, bool accumulate) {
  for (int64_t row = 0; row < cells.rows; row++) {
    float *cell = dx + cells.first + row * cells.row_step;
    vint tap = (vint){0} + (cells.first_tap + (int32_t)row * cells.taps_per_row);
    for (int64_t column = 0; column < cells.columns; column++, cell += channels, tap += 1) {
      const vfloat value = max_tap ? vkeep(*max_tap == tap, share) : share;
      vstore_n(cell, accumulate ? vload_n(cell, left) + value : value, left);
    }
  }
}

INLINE bool covers_each_cell_once(const nntc_window_axis *axis) {
  return (axis->stride == axis->kernel || axis->out == 1) && axis->out * axis->kernel - axis->before >= axis->in;
}

/* Writes dx in order, a line at a time. */
INLINE void max_gradient_pairs(const nntc_pooling *p, float *dx, const float *dy, const uint8_t *argmax) {
  const bool accumulate = p->accumulate;
  const int64_t channels = p->channels, line = p->window.x.in * channels, out_line = p->window.x.out * channels;
  for (int64_t y = 0; y < 2 * p->window.y.out; y++, dx += line) {
    const float *g = dy + y / 2 * out_line;
    const uint8_t *won = argmax + y / 2 * out_line;
    for (int64_t pixel = 0; pixel < out_line; pixel += channels) {
      UNROLL for (int32_t x = 0; x < 2; x++) {
        const int32_t tap = (int32_t)(y & 1) * 2 + x;
        float *to = dx + pixel + x * channels;
        for (int64_t at = pixel; at < pixel + channels; at += LANES) {
          if (at + LANES <= (accumulate ? pixel + channels : out_line)) {
            const vfloat share = vkeep(vload_bytes(won + at) == tap, vload(g + at));
            vstore(to + at, accumulate ? vload(to + at) + share : share);
          } else {
            const int64_t left = pixel + channels - at;
            const vfloat share = vkeep(load_argmax(false, won, at, left) == tap, vload_n(g + at, left));
            vstore_n(to + at, accumulate ? vload_n(to + at, left) + share : share, left);
          }
        }
      }
    }
    if (!accumulate && line > 2 * out_line) memset(dx + 2 * out_line, 0, (size_t)(line - 2 * out_line) * sizeof *dx);
  }
  if (!accumulate) memset(dx, 0, (size_t)((p->window.y.in - 2 * p->window.y.out) * line) * sizeof *dx);
}

static void pool_gradient(const nntc_pooling *pooling, float *dx, const float *dy, const void *argmax) {
  const nntc_pooling p = *pooling;
  if (argmax && is_two_by_two(&p) && !p.wide_argmax) {
    max_gradient_pairs(&p, dx, dy, argmax);
    return;
  }
  const bool accumulate = p.accumulate || !covers_each_cell_once(&p.window.y) || !covers_each_cell_once(&p.window.x);
  if (accumulate && !p.accumulate) memset(dx, 0, (size_t)(nntc_window_in_pixels(&p.window) * p.channels) * sizeof *dx);
  for (int64_t out_y = 0, at = 0; out_y < p.window.y.out; out_y++) {
    for (int64_t out_x = 0; out_x < p.window.x.out; out_x++, at += p.channels) {
      const pool_cells cells = cells_at(&p.window, p.channels, out_y, out_x);
      for (int64_t channel = 0; channel < p.channels; channel += LANES) {
        const int64_t left = p.channels - channel;
        const vfloat g = vload_n(dy + at + channel, left);
        if (argmax) {
          const vint max_tap = load_argmax(p.wide_argmax, argmax, at + channel, left);
          scatter_to_window(dx + channel, cells, p.channels, left, g, &max_tap, accumulate);
        } else {
          const vfloat share = g / (float)(cells.rows * cells.columns);
          scatter_to_window(dx + channel, cells, p.channels, left, share, NULL, accumulate);
        }
      }
    }
  }
}

static void global_max_gradient(float *dx, const float *dy, const float *x, const float *y, int64_t pixels,
                                int64_t channels) {
  for (int64_t channel = 0; channel < channels; channel += LANES) {
    const int64_t left = channels - channel, end = pixels * channels;
    const vfloat largest = vload_n(y + channel, left);
    vint ties = {0};
    for (int64_t at = channel; at < end; at += channels) ties -= vload_n(x + at, left) == largest;
    const vfloat share = vload_n(dy + channel, left) / __builtin_convertvector(ties, vfloat);
    for (int64_t at = channel; at < end; at += channels) {
      vstore_n(dx + at, vkeep(vload_n(x + at, left) == largest, share), left);
    }
  }
}

#endif

/* The geometry of a sliding window, shared by convolution and pooling. */
#ifndef NNTC_TENSOR_KERNELS_WINDOW_H
#define NNTC_TENSOR_KERNELS_WINDOW_H

#include "base/sizes.h"

/* Tap t of output o reads input o * stride + t * dilation - before. */
typedef struct {
  int64_t in, out, kernel, stride, dilation, before;
  int64_t after; /* The padding behind the input. Kernels go by `out` instead. */
} nntc_window_axis;

typedef struct {
  nntc_window_axis y, x;
} nntc_window;

/* The greatest common divisor of two positive numbers, such as a stride and a dilation. */
static inline int64_t nntc_gcd(int64_t a, int64_t b) { return b ? nntc_gcd(b, a % b) : a; }

static inline int64_t nntc_window_taps(const nntc_window *window) { return window->y.kernel * window->x.kernel; }
static inline int64_t nntc_window_in_pixels(const nntc_window *window) { return window->y.in * window->x.in; }
static inline int64_t nntc_window_out_pixels(const nntc_window *window) { return window->y.out * window->x.out; }

static inline int64_t nntc_window_source(const nntc_window_axis *axis, int64_t output, int64_t tap) {
  return output * axis->stride + tap * axis->dilation - axis->before;
}

/* How many inputs, padding included, lie under that many neighbouring outputs. */
static inline int64_t nntc_window_extent(const nntc_window_axis *axis, int64_t outputs) {
  return (outputs - 1) * axis->stride + (axis->kernel - 1) * axis->dilation + 1;
}

/* Returns whether the window is 3 by 3 with no stride and no dilation, as Winograd's method needs. */
static inline bool nntc_window_is_plain_3x3(const nntc_window *window) {
  const nntc_window_axis *y = &window->y, *x = &window->x;
  return y->kernel == 3 && y->stride == 1 && y->dilation == 1 && x->kernel == 3 && x->stride == 1 && x->dilation == 1;
}

static inline bool nntc_axis_has_usual_3_taps(const nntc_window_axis *axis) {
  return axis->kernel == 3 && axis->stride <= 2 && axis->dilation == 1 && axis->before <= 1 &&
         nntc_window_source(axis, axis->out - 1, 1) < axis->in;
}

/* Returns whether the window is 3 by 3 at a stride of 1 or 2, without dilation, and its middle never meets padding. */
static inline bool nntc_window_is_usual_3x3(const nntc_window *window) {
  return nntc_axis_has_usual_3_taps(&window->y) && nntc_axis_has_usual_3_taps(&window->x) &&
         window->y.stride == window->x.stride;
}

/* The i in 0..count for which start + i * step lies inside the input. */
static inline nntc_range nntc_window_inside(const nntc_window_axis *axis, int64_t start, int64_t step, int64_t count) {
  const int64_t begin = start >= 0 ? 0 : nntc_min(nntc_ceil_div(-start, step), count);
  if (start + (count - 1) * step < axis->in) return (nntc_range){begin, count};
  return (nntc_range){begin, nntc_max(begin, nntc_ceil_div(nntc_max(axis->in - start, 0), step))};
}

/* Returns the taps of one output that do not read padding. */
static inline nntc_range nntc_window_taps_inside(const nntc_window_axis *axis, int64_t output) {
  return nntc_window_inside(axis, nntc_window_source(axis, output, 0), axis->dilation, axis->kernel);
}

/* Returns the outputs for which one tap does not read padding. */
static inline nntc_range nntc_window_outputs_inside(const nntc_window_axis *axis, int64_t tap) {
  return nntc_window_inside(axis, nntc_window_source(axis, 0, tap), axis->stride, axis->out);
}

#endif

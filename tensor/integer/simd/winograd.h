/* The transforms of Winograd's F(4x4, 3x3), scaled so that they are exact in integers; see winograd.c. */
#ifndef NNTC_TENSOR_INTEGER_SIMD_WINOGRAD_H
#define NNTC_TENSOR_INTEGER_SIMD_WINOGRAD_H

#include "tensor/integer/simd/lanes.h"

enum { SIDE = NNTC_PLANE_SIDE, SQUARE = NNTC_SQUARE_SIDE };

/* Values grow 10 times at most. */
ALWAYS_INLINE void input_transform_1d(int32_t *to, int64_t step, const pairs d[SIDE]) {
  const pairs outer = d[4] - d[2], inner = d[3] - d[1], even = d[4] - 4 * d[2], odd = d[3] - 4 * d[1];
  const pairs spread[] = {4 * (d[0] - d[2]) + outer, even + odd,        even - odd,
                          outer + 2 * inner,         outer - 2 * inner, d[5] - d[3] - 4 * inner};
  UNROLLED for (int i = 0; i < SIDE; i++) store(to + i * step, (ints)spread[i]);
}

static void transform_input(int32_t *planes, int64_t plane_step, const int8_t *const *pixels, int64_t channels) {
  for (int64_t c = 0; c < channels; c += (int64_t)2 * LANES) {
    pairs half[SIDE][SIDE];
    for (int x = 0; x < SIDE; x++) {
      pairs d[SIDE];
      UNROLLED for (int y = 0; y < SIDE; y++) d[y] = (pairs)load_char_pairs(pixels[y * SIDE + x] + c);
      input_transform_1d((int32_t *)&half[0][x], (int64_t)SIDE * LANES, d);
    }
    for (int y = 0; y < SIDE; y++) input_transform_1d(planes + y * plane_step * SIDE + c / 2, plane_step, half[y]);
  }
}

/* Values grow 12 times at most. All are 24 times the usual ones, but for the last, which is 6 times. */
ALWAYS_INLINE void filter_transform_1d(int32_t *to, int64_t step, const int32_t *from, int64_t from_step) {
  const pairs a = (pairs)load(from), b = (pairs)load(from + from_step), c = (pairs)load(from + 2 * from_step);
  const pairs spread[] = {6 * a, 4 * (-a - c - b), 4 * (b - a - c), a + 4 * c + 2 * b, a + 4 * c - 2 * b, 6 * c};
  UNROLLED for (int i = 0; i < SIDE; i++) store(to + i * step, (ints)spread[i]);
}

static void transform_filter(int32_t *planes, int64_t plane_step, const int32_t *taps, int64_t tap_step,
                             int64_t cells) {
  for (int64_t at = 0; at < cells; at += LANES) {
    int32_t half[SIDE][3][LANES];
    for (int x = 0; x < 3; x++) {
      filter_transform_1d(half[0][x], (int64_t)3 * LANES, taps + x * tap_step + at, 3 * tap_step);
    }
    for (int y = 0; y < SIDE; y++) {
      filter_transform_1d(planes + y * plane_step * SIDE + at, plane_step, half[y][0], LANES);
    }
  }
}

ALWAYS_INLINE void output_transform_1d(uints out[SQUARE], const int32_t *from, int64_t step) {
  uints m[SIDE];
  UNROLLED for (int i = 0; i < SIDE; i++) m[i] = (uints)load(from + i * step);
  const uints near = m[1] + m[2], near_gap = m[1] - m[2], far = m[3] + m[4], far_gap = m[3] - m[4];
  out[0] = m[0] + near + far;
  out[1] = near_gap + 2 * far_gap;
  out[2] = near + 4 * far;
  out[3] = near_gap + 8 * far_gap + 4 * m[5];
}

/* The planes give 576 = 9 * 64 times each sum, modulo 2^32, and 9 has an inverse there. */
static void transform_output(int32_t *sums, const int32_t *planes, int64_t plane_step, int64_t columns,
                             bool accumulate) {
  const uint32_t ninth = 954437177;
  for (int64_t c = 0; c < columns; c += LANES) {
    uints half[SIDE][SQUARE], out[SQUARE];
    for (int x = 0; x < SIDE; x++) output_transform_1d(half[x], planes + x * plane_step + c, SIDE * plane_step);
    for (int y = 0; y < SQUARE; y++) {
      output_transform_1d(out, (const int32_t *)&half[0][y], (int64_t)SQUARE * LANES);
      UNROLLED for (int x = 0; x < SQUARE; x++) {
        int32_t *to = sums + (y * SQUARE + x) * columns + c;
        store(to, ((ints)(out[x] * ninth) >> 6) + (accumulate ? load(to) : splat(0)));
      }
    }
  }
}

#endif

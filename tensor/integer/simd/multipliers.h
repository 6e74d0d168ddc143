/* The kernels that end in a fixed-point multiplier: from sums to codes, and arithmetic on codes. */
#ifndef NNTC_TENSOR_INTEGER_SIMD_MULTIPLIERS_H
#define NNTC_TENSOR_INTEGER_SIMD_MULTIPLIERS_H

#include "tensor/integer/simd/lanes.h"

ALWAYS_INLINE ints halve(ints twice) { return (twice + 1) >> 1; }
ALWAYS_INLINE ints limited(ints x, ints limit) { return clamp(x, ~limit, limit); }

/* nntc_multiplier_apply, for results below 2^28. Larger ones stay that large, so they clamp to the same code. */
ALWAYS_INLINE ints apply(nntc_multiplier m, ints x) {
  if (m.exponent < 0) return halve(high_product(x, splat(m.mantissa)) >> (-1 - m.exponent));
  const int left = m.exponent < 30 ? m.exponent + 1 : 30;
  return halve(high_product(shift_left(limited(x, splat(INT32_MAX >> left)), left), splat(m.mantissa)));
}

/* Fewer than a vector's bytes, in pieces of 4, 2 and 1. */
ALWAYS_INLINE void store_some_chars(int8_t *to, int64_t count, ints v) {
  int8_t all[LANES];
  store_chars(all, v);
  UNROLLED for (int piece = LANES / 2; piece; piece /= 2) {
    const int64_t at = count & (LANES - 2 * piece);
    if (count & piece) memcpy(to + at, all + at, (size_t)piece);
  }
}

static void requantize(const nntc_requantizer *by, int8_t *const *y, const int32_t *sums, int64_t sums_step,
                       int64_t rows, int64_t columns) {
  const ints low = splat(by->codes.min), high = splat(by->codes.max);
  const bool is_unusual = by->is_unusual, is_wide = by->bytes > 1;
  for (int64_t c = 0; c < columns; c += LANES) {
    const ints mantissa = load(by->mantissa + c), bias = load(by->bias + c), offset = load(by->offset + c);
    const ints exponent = load(by->exponent + c), right = max_ints(-1 - exponent, splat(0));
    const ints left = clamp(exponent + 1, splat(0), splat(30)), limit = splat(INT32_MAX) >> left;
    for (int64_t row = 0; row < rows; row++) {
      ints x = wrapping_add(load(sums + row * sums_step + c), bias);
      if (__builtin_expect(is_unusual, false)) x = (ints)((uints)limited(x, limit) << (uints)left);
      const ints codes = clamp(halve(high_product(x, mantissa) >> right) + offset, low, high);
      if (is_wide) {
        store_codes(y[row], 2, c, columns - c, codes);
      } else if (__builtin_expect(columns - c >= LANES, true)) {
        store_chars(y[row] + c, codes);
      } else {
        store_some_chars(y[row] + c, columns - c, codes);
      }
    }
  }
}

ALWAYS_INLINE void combine_vector(const nntc_code_arithmetic *c, size_t bytes, bool is_product, void *y, const void *a,
                                  const void *b, int64_t at, int64_t count) {
  const ints u = load_codes(a, bytes, at, count) - c->a_zero, v = load_codes(b, bytes, at, count) - c->b_zero;
  const ints sum = is_product ? u * v : shift_left(u, c->a_shift) + apply(c->of_b, v);
  const ints code = apply(c->result, sum) + c->output.zero_point;
  store_codes(y, bytes, at, count, clamp(code, splat(c->output.codes.min), splat(c->output.codes.max)));
}

static void combine(const nntc_code_arithmetic *how, void *y, const void *a, const void *b, int64_t count) {
  const nntc_code_arithmetic c = *how;
  int64_t at = 0;
  for (; c.bytes == 1 && !c.is_product && at + LANES <= count; at += LANES) {
    combine_vector(&c, 1, false, y, a, b, at, LANES);
  }
  for (; c.bytes == 1 && c.is_product && at + LANES <= count; at += LANES) {
    combine_vector(&c, 1, true, y, a, b, at, LANES);
  }
  for (; at < count; at += LANES) combine_vector(&c, c.bytes, c.is_product, y, a, b, at, count - at);
}

#endif

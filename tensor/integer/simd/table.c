/* The integer kernels, compiled once for each instruction set. */
#include "tensor/dtypes/half.h"
#include "tensor/integer/simd/winograd.h"

enum { ROWS = NNTC_CODE_TILE_ROWS, VECTORS = 2, COLUMNS = VECTORS * LANES };

#ifdef NNTC_ISA_NEON
/* With registers to spare, the two products of a lane meet only at the end, which halves the instructions. */
typedef struct {
  int32x4_t low, high;
} pair_sums;

ALWAYS_INLINE void add_products(pair_sums *total, ints a, ints b) {
  total->low = vmlal_s16(total->low, vget_low_s16((int16x8_t)a), vget_low_s16((int16x8_t)b));
  total->high = vmlal_high_s16(total->high, (int16x8_t)a, (int16x8_t)b);
}

ALWAYS_INLINE ints finished(pair_sums total) { return vpaddq_s32(total.low, total.high); }
#else
typedef ints pair_sums;

ALWAYS_INLINE void add_products(pair_sums *total, ints a, ints b) {
  *total = wrapping_add(*total, pair_products(a, b));
#ifdef NNTC_ISA_AVX2
  __asm__ volatile("" : "+x"(*total)); /* Else the products are all made first, and they spill. */
#endif
}

ALWAYS_INLINE ints finished(pair_sums total) { return total; }
#endif

static void multiply_pairs(const nntc_cell_walk *walk, const int32_t *const *rows, int32_t *sums) {
  pair_sums total[ROWS * VECTORS];
  UNROLLED for (int i = 0; i < ROWS * VECTORS; i++) total[i] = (pair_sums){0};
  const int32_t *panel = walk->panel;
  for (int64_t run = 0; run < walk->runs; run++) {
    int64_t at = walk->run_starts[run];
    for (const int64_t end = at + walk->run_cells; at < end; at++, panel += COLUMNS) {
      const ints right[VECTORS] = {load(panel), load(panel + LANES)};
      UNROLLED for (int i = 0; i < ROWS * VECTORS; i++) {
        add_products(&total[i], splat(rows[i / VECTORS][at]), right[i % VECTORS]);
      }
    }
  }
  UNROLLED for (int64_t i = 0; i < (int64_t)ROWS * VECTORS; i++) store(sums + i * LANES, finished(total[i]));
}

static void multiply_depthwise(const nntc_cell_walk *walk, const int32_t *const *rows, int32_t *sums) {
  pair_sums total[ROWS * VECTORS];
  UNROLLED for (int i = 0; i < ROWS * VECTORS; i++) total[i] = (pair_sums){0};
  const int32_t *panel = walk->panel;
  for (int64_t run = 0; run < walk->runs; run++, panel += COLUMNS) {
    const int64_t at = walk->run_starts[run];
    const ints right[VECTORS] = {load(panel), load(panel + LANES)};
    UNROLLED for (int i = 0; i < ROWS * VECTORS; i++) {
      add_products(&total[i], load_shorts(rows[i / VECTORS] + at + i % VECTORS * LANES / 2), right[i % VECTORS]);
    }
  }
  UNROLLED for (int64_t i = 0; i < (int64_t)ROWS * VECTORS; i++) store(sums + i * LANES, finished(total[i]));
}

/* Whole vectors of each row first, and then the few codes left over, a column at a time. */
ALWAYS_INLINE void copy_as(size_t to_bytes, size_t from_bytes, nntc_code_copy c, void *to, const void *from,
                           int64_t rows) {
  const bool widens = to_bytes > from_bytes;
  const int64_t step = widens ? 2 * LANES : LANES, whole = c.length / step * step;
  for (int64_t row = 0; whole && row < rows; row++) {
    for (int64_t i = 0, source = row * c.from_step, target = row * c.to_step; i < whole; i += step) {
      if (widens) {
        store((int16_t *)to + target + i,
              (ints)((pairs)load_char_pairs((const int8_t *)from + source + i) + (int16_t)c.add));
        continue;
      }
      const int wrap = to_bytes == 1 ? 24 : 0; /* An unsigned byte is stored as the signed one with its bits. */
      const ints codes = load_codes(from, from_bytes, source + i, LANES) + c.add;
      store_codes(to, to_bytes, target + i, LANES, shift_left(codes, wrap) >> wrap);
    }
  }
  for (int64_t i = whole; i < c.length; i++) {
    for (int64_t row = 0; row < rows; row++) {
      nntc_set_code(to, to_bytes, row * c.to_step + i, nntc_code_at(from, from_bytes, row * c.from_step + i) + c.add);
    }
  }
}

static void copy(const nntc_code_copy *how, void *to, const void *from, int64_t rows) {
  nntc_code_copy c = *how;
  if (c.length == c.to_step && c.length == c.from_step) {
    c.length *= rows;
    rows = 1;
  }
  if (c.to_bytes == 1) {
    copy_as(1, 1, c, to, from, rows);
  } else if (c.from_bytes == 1) {
    copy_as(2, 1, c, to, from, rows);
  } else {
    copy_as(2, 2, c, to, from, rows);
  }
}

ALWAYS_INLINE void pack_cells_of(int per_cell, nntc_filter_cells f, int32_t *panel, int32_t *column_sums) {
  const int width = 32 / per_cell;
  for (int64_t column = 0; column < f.columns; column += LANES) {
    ints sum = load(column_sums + column);
    for (int64_t row = 0; row < f.channels / per_cell; row++) {
      for (int64_t tap = 0; tap < f.taps; tap++) {
        ints cell = splat(0);
        UNROLLED for (int i = 0; i < per_cell; i++) {
          const int64_t k = (row * per_cell + i) * f.taps + tap;
          /* Loading a few bytes early brings the wanted one to the top of each lane. */
          const ints code = load((const char *)(f.cells + (k >> 2) * f.columns + column) + (k & 3) - 3) >> 24;
          sum += code;
          cell |= shift_left(code & ((1 << width) - 1), i * width);
        }
        store(panel + (tap * f.tap_step + row) * f.columns + column, cell);
      }
    }
    store(column_sums + column, sum);
  }
}

static void pack(const nntc_filter_cells *filter, int32_t *panel, int32_t *column_sums) {
  if (filter->codes_per_cell == 2) {
    pack_cells_of(2, *filter, panel, column_sums);
  } else {
    pack_cells_of(4, *filter, panel, column_sums);
  }
}

/* nntc_multiplier_apply, for results below 2^28. Larger ones stay that large, so they clamp to the same code. */
ALWAYS_INLINE ints halve(ints twice) { return (twice + 1) >> 1; }
ALWAYS_INLINE ints limited(ints x, ints limit) { return clamp(x, ~limit, limit); }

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
  const bool enlarges = by->enlarges;
  for (int64_t c = 0; c < columns; c += LANES) {
    const ints mantissa = load(by->mantissa + c), bias = load(by->bias + c), offset = load(by->offset + c);
    const ints exponent = load(by->exponent + c), right = greater(-1 - exponent, splat(0));
    const ints left = clamp(exponent + 1, splat(0), splat(30)), limit = splat(INT32_MAX) >> left;
    for (int64_t row = 0; row < rows; row++) {
      ints x = wrapping_add(load(sums + row * sums_step + c), bias);
      if (__builtin_expect(enlarges, false)) x = (ints)((bits)limited(x, limit) << (bits)left);
      const ints codes = clamp(halve(high_product(x, mantissa) >> right) + offset, low, high);
      if (__builtin_expect(columns - c >= LANES, true)) {
        store_chars(y[row] + c, codes);
      } else {
        store_some_chars(y[row] + c, columns - c, codes);
      }
    }
  }
}

static int32_t dot(const int16_t *x, const int8_t *weights, int64_t count) {
  const int64_t step = (int64_t)2 * LANES, whole = count / step * step;
  ints total = splat(0);
  for (int64_t i = 0; i < whole; i += step) total += pair_products(load(x + i), load_char_pairs(weights + i));
  int32_t sum = 0;
  for (int i = 0; i < LANES; i++) sum += total[i];
  for (int64_t i = 0; i < (count & (step - 1)); i++) sum += x[whole + i] * weights[whole + i];
  return sum;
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
  for (; c.bytes == 1 && !c.is_product && at + LANES <= count; at += LANES)
    combine_vector(&c, 1, false, y, a, b, at, LANES);
  for (; at < count; at += LANES) combine_vector(&c, c.bytes, c.is_product, y, a, b, at, count - at);
}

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
          best = greater(best, load_codes(image, bytes, at, total - at));
        }
      }
      store_codes(y, bytes, column * channels + c, channels - c, best);
    }
  }
}

static float block_dot(const float *x, const void *blocks, int64_t count, bool nibbles) {
  enum { BLOCK = 32, HALF = BLOCK / 2 };
  floats total = {0};
  for (const char *block = blocks; count > 0; count -= BLOCK, x += BLOCK, block += 2 + (nibbles ? HALF : BLOCK)) {
    floats sum = {0};
    UNROLLED for (int i = 0; i < HALF; i += LANES) {
      const ints first = load_chars(block + 2 + i);
      const ints low = nibbles ? (ints)((first & 15) - 8) : first;
      const ints high = nibbles ? (ints)((first >> 4 & 15) - 8) : load_chars(block + 2 + HALF + i);
      sum += __builtin_convertvector(low, floats) * *(const floats *)(x + i) +
             __builtin_convertvector(high, floats) * *(const floats *)(x + HALF + i);
    }
    uint16_t scale;
    memcpy(&scale, block, sizeof scale);
    total += sum * nntc_half_value(scale);
  }
  float sum = 0;
  for (int i = 0; i < LANES; i++) sum += total[i];
  return sum;
}

#define TILE(function) \
  { ISA_NAME, function, COLUMNS, .codes_per_cell = 2, .cells_at_once = 1, .kernels = &ISA_KERNELS }

const nntc_code_kernels ISA_KERNELS = {
    .pairs = TILE(multiply_pairs),
    .depthwise = TILE(multiply_depthwise),
    .copy = copy,
    .pack = pack,
    .requantize = requantize,
    .spread_image = spread_image,
    .spread_filter = spread_filter,
    .gather = gather,
    .dot = dot,
    .combine = combine,
    .max_pool = max_pool,
    .block_dot = block_dot,
};

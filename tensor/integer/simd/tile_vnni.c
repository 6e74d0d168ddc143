/* The tiles of AVX-512 VNNI and of AVX-VNNI, which requantize their sums while those are still in registers. */
#include "tensor/integer/simd/vnni.h"

enum { ROWS = NNTC_CODE_TILE_ROWS, COLUMNS = VECTORS * LANES };
enum { CELL = 4 }; /* The codes in a cell, and so the vectors of sums that pack into one vector of codes. */

/* For one vector of sums: code = ((sum * mantissa >> 32) + rounding >> shift) + offset. */
typedef struct {
  lanes mantissa, odd_mantissa, rounding, shift, offset;
} multipliers;

INLINE multipliers multipliers_of(lanes mantissa, lanes exponent, lanes offset) {
  const lanes shift = -1 - exponent;
  return (multipliers){mantissa, odd_lanes(mantissa), splat(1) << (shift - 1), shift, offset};
}

INLINE lanes apply(const multipliers *m, lanes sums) {
  return ((high_halves(sums, m->mantissa, m->odd_mantissa) + m->rounding) >> m->shift) + m->offset;
}

/* The codes have the order in which interleaving leaves sums: 16 bytes hold 4 lanes of each vector. */
INLINE vector clamped_codes(const lanes *codes, int vectors, vector low, vector high) {
  const vector first = X86(packs_epi32)((vector)codes[0], (vector)codes[vectors > 1]);
  const vector second = vectors > 2 ? X86(packs_epi32)((vector)codes[2], (vector)codes[vectors - 1]) : first;
  return X86(min_epi8)(X86(max_epi8)(X86(packs_epi16)(first, second), low), high);
}

INLINE void accumulate(lanes *sums, const nntc_cell_walk *walk, const int32_t *const *rows, int height, int vectors) {
  const int32_t *panel = walk->panel;
  for (int64_t run = 0; run < walk->runs; run++) {
    int64_t at = walk->run_starts[run];
    const int64_t end = at + walk->run_cells;
    do {
      lanes right[VECTORS];
      UNROLLED for (int64_t v = 0; v < vectors; v++) right[v] = load(panel + v * LANES);
      UNROLLED for (int row = 0; row < height; row++) {
        const lanes left = splat(rows[row][at]);
        UNROLLED for (int v = 0; v < vectors; v++) sums[row * vectors + v] =
            dot(sums[row * vectors + v], left, right[v]);
      }
      panel += COLUMNS;
    } while (++at < end);
  }
}

static void multiply(const nntc_cell_walk *walk, const int32_t *const *rows, int32_t *sums) {
  lanes total[ROWS * VECTORS];
  UNROLLED for (int i = 0; i < ROWS * VECTORS; i++) total[i] = splat(0);
  accumulate(total, walk, rows, ROWS, VECTORS);
  UNROLLED for (int64_t i = 0; i < (int64_t)ROWS * VECTORS; i++) memcpy(sums + i * LANES, &total[i], sizeof(lanes));
}

/* The multipliers wait in memory, since the sums need the registers. */
INLINE void rows_to_codes(const nntc_code_strip *strip, const multipliers *m, nntc_range rows, int height,
                          int vectors) {
  const nntc_code_strip s = *strip;
  const int32_t *bias = s.by->bias;
  const vector limits[] = {splat_byte(s.by->codes.min), splat_byte(s.by->codes.max)};
  nntc_panel_prefetch ahead = height > 1 ? nntc_next_panel(&s, COLUMNS, height) : (nntc_panel_prefetch){0};
  for (int64_t first = rows.begin; first < rows.end; first += height) {
    nntc_prefetch_panel_share(&ahead);
    UNROLLED for (int64_t row = 0; row < height; row++) nntc_prefetch_output(&s, first + row);
    lanes sums[ROWS * VECTORS];
    UNROLLED for (int i = 0; i < height * vectors; i++) sums[i] = load(bias + (int64_t)(i % vectors) * LANES);
    accumulate(sums, &s.walk, s.rows + first, height, vectors);
    __asm__ volatile("" : "+r"(m), "+r"(bias));
    UNROLLED for (int row = 0; row < height; row++) {
      lanes codes[VECTORS];
      if (first + row >= rows.end) break;
      UNROLLED for (int v = 0; v < vectors; v++) codes[v] = apply(&m[v], sums[row * vectors + v]);
      store_bytes(s.y + (first + row) * s.y_step, deinterleave(clamped_codes(codes, vectors, limits[0], limits[1])),
                  s.columns);
    }
  }
}

static void multiply_to_codes(const nntc_code_strip *s) {
  multipliers m[VECTORS];
  for (int64_t v = 0, at = 0; v < VECTORS; v++, at += LANES) {
    m[v] = multipliers_of(load(s->by->mantissa + at), load(s->by->exponent + at), load(s->by->offset + at));
  }
  const int64_t vectors = nntc_ceil_div(s->columns, LANES), left_over = s->count % ROWS;
  const nntc_range tiled = {0, 2 * left_over <= vectors ? s->count - left_over : s->count};
  if (vectors == VECTORS) {
    rows_to_codes(s, m, tiled, ROWS, VECTORS);
  } else if (VECTORS > 3 && vectors == 3) {
    rows_to_codes(s, m, tiled, ROWS, 3);
  } else if (VECTORS > 2 && vectors == 2) {
    rows_to_codes(s, m, tiled, ROWS, 2);
  } else {
    rows_to_codes(s, m, tiled, ROWS, 1);
  }
  rows_to_codes(s, m, (nntc_range){tiled.end, s->count}, 1, VECTORS);
}

/* Interleaving the bytes of four taps gives each channel a cell. Vector v then has channels 4v to 4v + 3 of every 16.
 */
INLINE void accumulate_taps(lanes *sums, const int32_t *pixel, const int64_t *starts, const int32_t *panel,
                            int64_t taps) {
  UNROLLED_THRICE for (int64_t tap = 0; tap < taps; tap += CELL, panel += (int64_t)CELL * LANES) {
    vector x[CELL];
    UNROLLED for (int i = 0; i < CELL; i++) x[i] = (vector)load(pixel + starts[tap + i < taps ? tap + i : tap]);
    const vector pairs[] = {X86(unpacklo_epi8)(x[0], x[1]), X86(unpacklo_epi8)(x[2], x[3]),
                            X86(unpackhi_epi8)(x[0], x[1]), X86(unpackhi_epi8)(x[2], x[3])};
    UNROLLED for (int64_t v = 0; v < CELL; v++) {
      const vector a = pairs[v & 2], b = pairs[v | 1];
      sums[v] =
          dot(sums[v], (lanes)(v % 2 ? X86(unpackhi_epi16)(a, b) : X86(unpacklo_epi16)(a, b)), load(panel + v * LANES));
    }
  }
}

static void multiply_depthwise(const nntc_cell_walk *walk, const int32_t *const *rows, int32_t *sums) {
  for (int row = 0; row < ROWS; row++, sums += (int64_t)CELL * LANES) {
    lanes total[CELL] = {0};
    accumulate_taps(total, rows[row] + walk->first_cell, walk->run_starts, walk->panel, walk->runs);
    for (int64_t i = 0; i < LANES; i++) memcpy(sums + i * CELL, (int32_t *)&total[i % CELL] + i / CELL * CELL, 16);
  }
}

static lanes load_interleaved(const int32_t *channels, int64_t v) { return gather_quarters(channels + v * CELL); }

INLINE void pixels_to_codes(const nntc_code_strip *strip, const lanes *bias, const multipliers *m,
                            const int64_t *starts, int64_t taps) {
  const nntc_code_strip s = *strip;
  const vector low = splat_byte(s.by->codes.min), high = splat_byte(s.by->codes.max);
  for (int64_t row = 0; row < s.count; row++) {
    nntc_prefetch_output(&s, row);
    lanes sums[CELL] = {bias[0], bias[1], bias[2], bias[3]};
    accumulate_taps(sums, s.rows[row] + s.walk.first_cell, starts, s.walk.panel, taps);
    UNROLLED for (int v = 0; v < CELL; v++) sums[v] = apply(&m[v], sums[v]);
    store_bytes(s.y + row * s.y_step, clamped_codes(sums, CELL, low, high), s.columns);
  }
}

static void depthwise_to_codes(const nntc_code_strip *s) {
  enum { USUAL_TAPS = 9 };
  lanes bias[CELL];
  multipliers m[CELL];
  UNROLLED for (int v = 0; v < CELL; v++) {
    bias[v] = load_interleaved(s->by->bias, v);
    m[v] = multipliers_of(load_interleaved(s->by->mantissa, v), load_interleaved(s->by->exponent, v),
                          load_interleaved(s->by->offset, v));
  }
  if (s->walk.runs != USUAL_TAPS) {
    pixels_to_codes(s, bias, m, s->walk.run_starts, s->walk.runs);
    return;
  }
  int64_t starts[USUAL_TAPS]; /* No store can change a copy, so it stays in registers. */
  memcpy(starts, s->walk.run_starts, sizeof starts);
  pixels_to_codes(s, bias, m, starts, USUAL_TAPS);
}

#define TILE(sums, codes, width)                                                                                  \
  .name = ISA_NAME, .multiply = (sums), .multiply_to_codes = (codes), .columns = (width), .codes_per_cell = CELL, \
  .cells_at_once = 1, .left_offset = 128, .kernels = &nntc_code_kernels_avx2

static const nntc_integer_tile depthwise = {TILE(multiply_depthwise, depthwise_to_codes, (int64_t)CELL *LANES),
                                            .interleaves_taps = true};

const nntc_integer_tile VNNI_TILE = {TILE(multiply, multiply_to_codes, COLUMNS), .depthwise = &depthwise};

/* The tiles of AVX2 for 8-bit codes, which requantize their sums while those are still in registers. The codes are
 * widened to 16 bits, since VPMADDUBSW, which would take bytes, saturates. */
#include "tensor/integer/simd/lanes.h"

enum { ROWS = NNTC_CODE_TILE_ROWS, VECTORS = 2, COLUMNS = VECTORS * LANES, DEPTHWISE_ROWS = 4 };

/* Merging the products of the even and the odd lanes swaps the middle two of every four. The shifts and the offsets
 * have that order, which the last shuffle undoes. */
enum {
  SWAP_MIDDLE = _MM_SHUFFLE(3, 1, 2, 0),
  ODD_LANES = _MM_SHUFFLE(3, 3, 1, 1),
  HIGH_HALVES = _MM_SHUFFLE(3, 1, 3, 1)
};

typedef struct {
  ints bias[VECTORS];
  __m256i mantissa[VECTORS], odd_mantissa[VECTORS], shift[VECTORS];
  __m256i offsets, low, high;
  __m256i order; /* Of the groups of four codes in two rows. */
} multipliers;

/* Interleaving two taps gives vector v the channels 4v to 4v + 3 of every 8. */
ALWAYS_INLINE __m256i load_terms(const int32_t *terms, int64_t v, bool is_interleaved) {
  if (!is_interleaved) return (__m256i)load(terms + v * LANES);
  return _mm256_loadu2_m128i((const void *)(terms + LANES + 4 * v), (const void *)(terms + 4 * v));
}

ALWAYS_INLINE void load_multipliers(multipliers *m, const nntc_requantizer *by, bool is_interleaved) {
  UNROLLED for (int v = 0; v < VECTORS; v++) {
    m->bias[v] = (ints)load_terms(by->bias, v, is_interleaved);
    m->mantissa[v] = load_terms(by->mantissa, v, is_interleaved);
    m->odd_mantissa[v] = _mm256_shuffle_epi32(m->mantissa[v], ODD_LANES);
    m->shift[v] = _mm256_shuffle_epi32((__m256i)(-2 - (ints)load_terms(by->exponent, v, is_interleaved)), SWAP_MIDDLE);
  }
  m->offsets = _mm256_packs_epi32(_mm256_shuffle_epi32(load_terms(by->offset, 0, is_interleaved), SWAP_MIDDLE),
                                  _mm256_shuffle_epi32(load_terms(by->offset, 1, is_interleaved), SWAP_MIDDLE));
  m->low = _mm256_set1_epi8((char)by->codes.min);
  m->high = _mm256_set1_epi8((char)by->codes.max);
  m->order = is_interleaved ? (__m256i)(ints){0, 1, 4, 5, 2, 3, 6, 7} : (__m256i)(ints){0, 4, 1, 5, 2, 6, 3, 7};
}

/* Twice the result, rounded down. */
ALWAYS_INLINE __m256i doubled_results(const multipliers *m, int v, ints sums) {
  const __m256i even = _mm256_mul_epi32((__m256i)sums, m->mantissa[v]);
  const __m256i odd = _mm256_mul_epi32(_mm256_shuffle_epi32((__m256i)sums, ODD_LANES), m->odd_mantissa[v]);
  return _mm256_srav_epi32((__m256i)_mm256_shuffle_ps((__m256)even, (__m256)odd, HIGH_HALVES), m->shift[v]);
}

/* What saturates at 16 bits is still far outside the codes once it is halved and offset. */
ALWAYS_INLINE __m256i row_codes(const multipliers *m, const ints *sums, int vectors) {
  const __m256i first = doubled_results(m, 0, sums[0]);
  const __m256i doubled = _mm256_packs_epi32(first, vectors > 1 ? doubled_results(m, 1, sums[1]) : first);
  return _mm256_add_epi16(_mm256_mulhrs_epi16(doubled, _mm256_set1_epi16(1 << 14)), m->offsets);
}

static __attribute__((noinline)) void store_part_of_row(int8_t *y, __m128i codes, int64_t columns) {
  memcpy(y, &codes, (size_t)columns);
}

ALWAYS_INLINE void store_row(int8_t *y, __m128i codes, int vectors) {
  if (vectors > 1) {
    _mm_storeu_si128((void *)y, codes);
  } else {
    _mm_storeu_si64(y, codes);
  }
}

/* Rows go in pairs, whose codes fill a vector. */
ALWAYS_INLINE void store_rows(const multipliers *m, const ints *sums, int8_t *y, int64_t y_step, int height,
                              int vectors) {
  const __m256i unswap =
      (__m256i)(ints){0x03010200, 0x07050604, 0x0b090a08, 0x0f0d0e0c, 0x03010200, 0x07050604, 0x0b090a08, 0x0f0d0e0c};
  UNROLLED for (int64_t row = 0; row < height; row += 2, y += 2 * y_step) {
    __m256i codes = _mm256_packs_epi16(row_codes(m, sums + row * vectors, vectors),
                                       row_codes(m, sums + (row + 1) * vectors, vectors));
    codes = _mm256_min_epi8(_mm256_max_epi8(codes, m->low), m->high);
    codes = _mm256_permutevar8x32_epi32(_mm256_shuffle_epi8(codes, unswap), m->order);
    store_row(y, _mm256_castsi256_si128(codes), vectors);
    store_row(y + y_step, _mm256_extracti128_si256(codes, 1), vectors);
  }
}

/* VBROADCASTSS takes only a load port, where VPBROADCASTD on AMD's CPUs takes an arithmetic one too. */
ALWAYS_INLINE ints broadcast_cell(const int32_t *cell) {
  ints v;
  __asm__("vbroadcastss %1, %0" : "=x"(v) : "m"(*cell));
  return v;
}

ALWAYS_INLINE void accumulate(ints *sums, const nntc_cell_walk *walk, const int32_t *const *rows, int height,
                              int vectors) {
  const int32_t *panel = walk->panel;
  for (int64_t run = 0; run < walk->runs; run++) {
    int64_t at = walk->run_starts[run];
    const int64_t end = at + walk->run_cells;
    do {
      const ints right[VECTORS] = {load(panel), load(panel + LANES)};
      UNROLLED for (int row = 0; row < height; row++) {
        const ints left = broadcast_cell(rows[row] + at);
        UNROLLED for (int v = 0; v < vectors; v++) add_products(&sums[row * vectors + v], left, right[v]);
      }
      panel += COLUMNS;
    } while (++at < end);
  }
}

/* A lone last tap is paired with itself, and a weight of 0. */
ALWAYS_INLINE void accumulate_taps(ints *sums, const nntc_cell_walk *walk, const int32_t *const *pixels, int height) {
  const int32_t *panel = walk->panel;
  for (int64_t tap = 0; tap < walk->runs; tap += 2, panel += COLUMNS) {
    const int64_t first = walk->first_cell + walk->run_starts[tap];
    const int64_t second = walk->first_cell + walk->run_starts[tap + (tap + 1 < walk->runs)];
    const ints weights[VECTORS] = {load(panel), load(panel + LANES)};
    UNROLLED for (int64_t row = 0; row < height; row++) {
      __m256i a = (__m256i)load(pixels[row] + first), b = (__m256i)load(pixels[row] + second);
      __asm__("" : "+x"(a), "+x"(b)); /* Else each is loaded twice. */
      add_products(&sums[2 * row], (ints)_mm256_unpacklo_epi16(a, b), weights[0]);
      add_products(&sums[2 * row + 1], (ints)_mm256_unpackhi_epi16(a, b), weights[1]);
    }
  }
}

/* A tile that the output has no room for goes by way of the stack. */
ALWAYS_INLINE void rows_to_codes(const nntc_code_strip *s, const multipliers *m, nntc_range rows, bool is_depthwise,
                                 int height, int vectors) {
  nntc_panel_prefetch ahead = height > 2 ? nntc_next_panel(s, COLUMNS, height) : (nntc_panel_prefetch){0};
  for (int64_t first = rows.begin; first < rows.end; first += height) {
    nntc_prefetch_panel_share(&ahead);
    UNROLLED for (int64_t row = 0; row < height; row++) nntc_prefetch_output(s, first + row);
    ints sums[ROWS * VECTORS];
    UNROLLED for (int i = 0; i < height * vectors; i++) sums[i] = m->bias[i % vectors];
    if (is_depthwise) {
      accumulate_taps(sums, &s->walk, s->rows + first, height);
    } else {
      accumulate(sums, &s->walk, s->rows + first, height, vectors);
    }
    __asm__ volatile("" : "+r"(m)); /* The multipliers wait in memory, since the sums need the registers. */
    __m128i spare[ROWS];
    const bool fits = first + height <= rows.end && s->columns == (int64_t)vectors * LANES;
    store_rows(m, sums, fits ? s->y + first * s->y_step : (int8_t *)spare, fits ? s->y_step : COLUMNS, height, vectors);
    for (int64_t row = first; !fits && row < nntc_min(first + height, rows.end); row++) {
      store_part_of_row(s->y + row * s->y_step, spare[row - first], s->columns);
    }
  }
}

static void multiply_to_codes(const nntc_code_strip *strip) {
  const nntc_code_strip s = *strip;
  multipliers m;
  load_multipliers(&m, s.by, false);
  if (s.columns <= LANES) {
    rows_to_codes(&s, &m, (nntc_range){0, s.count}, false, ROWS, 1);
    return;
  }
  const int64_t left_over = s.count % ROWS, tiled = left_over == ROWS - 1 ? s.count : s.count - left_over;
  rows_to_codes(&s, &m, (nntc_range){0, tiled}, false, ROWS, VECTORS);
  rows_to_codes(&s, &m, (nntc_range){tiled, s.count}, false, 2, VECTORS);
}

static void depthwise_to_codes(const nntc_code_strip *strip) {
  const nntc_code_strip s = *strip;
  multipliers m;
  load_multipliers(&m, s.by, true);
  rows_to_codes(&s, &m, (nntc_range){0, s.count}, true, DEPTHWISE_ROWS, VECTORS);
}

ALWAYS_INLINE void multiply_rows(const nntc_cell_walk *walk, const int32_t *const *rows, int32_t *sums, int height) {
  ints total[ROWS * VECTORS];
  UNROLLED for (int i = 0; i < height * VECTORS; i++) total[i] = splat(0);
  accumulate(total, walk, rows, height, VECTORS);
  UNROLLED for (int64_t i = 0; i < (int64_t)height * VECTORS; i++) store(sums + i * LANES, total[i]);
}

static void multiply(const nntc_cell_walk *walk, const int32_t *const *rows, int32_t *sums) {
  multiply_rows(walk, rows, sums, ROWS);
}

static void multiply_few(const nntc_cell_walk *walk, const int32_t *const *rows, int32_t *sums) {
  multiply_rows(walk, rows, sums, NNTC_FEW_CODE_ROWS);
}

static void multiply_depthwise(const nntc_cell_walk *walk, const int32_t *const *rows, int32_t *sums) {
  for (int row = 0; row < ROWS; row++, sums += COLUMNS) {
    ints total[VECTORS] = {0};
    accumulate_taps(total, walk, rows + row, 1);
    store(sums, (ints)_mm256_permute2x128_si256((__m256i)total[0], (__m256i)total[1], 0x20));
    store(sums + LANES, (ints)_mm256_permute2x128_si256((__m256i)total[0], (__m256i)total[1], 0x31));
  }
}

#define TILE(sums, codes)                                                                                    \
  .name = "avx2", .multiply = (sums), .multiply_to_codes = (codes), .columns = COLUMNS, .codes_per_cell = 2, \
  .cells_at_once = 1, .kernels = &nntc_code_kernels_avx2

static const nntc_integer_tile depthwise = {TILE(multiply_depthwise, depthwise_to_codes), .interleaves_taps = true};

const nntc_integer_tile nntc_tile_avx2 = {TILE(multiply, multiply_to_codes), .multiply_few = multiply_few,
                                          .depthwise = &depthwise};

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
  __m256i offsets; /* Doubled, and with the 1 that rounds. */
  __m256i low, high;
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
  m->offsets = (__m256i)(2 * (pairs)m->offsets + 1);
  m->low = _mm256_set1_epi8((char)by->codes.min);
  m->high = _mm256_set1_epi8((char)by->codes.max);
}

/* Twice the result, rounded down. */
ALWAYS_INLINE __m256i doubled_results(const multipliers *m, int v, ints sums) {
  const __m256i even = _mm256_mul_epi32((__m256i)sums, m->mantissa[v]);
  const __m256i odd = _mm256_mul_epi32(_mm256_shuffle_epi32((__m256i)sums, ODD_LANES), m->odd_mantissa[v]);
  return _mm256_srav_epi32((__m256i)_mm256_shuffle_ps((__m256)even, (__m256)odd, HIGH_HALVES), m->shift[v]);
}

/* What saturates at 16 bits is still far outside the codes once it is offset and halved. */
ALWAYS_INLINE __m256i row_codes(const multipliers *m, const ints *sums, int vectors) {
  const __m256i first = doubled_results(m, 0, sums[0]);
  const __m256i doubled = _mm256_packs_epi32(first, vectors > 1 ? doubled_results(m, 1, sums[1]) : first);
  return _mm256_srai_epi16(_mm256_adds_epi16(doubled, m->offsets), 1);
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

typedef struct {
  __m128i first, second;
} row_pair;

/* Rows go in pairs, whose codes fill a vector. */
ALWAYS_INLINE row_pair codes_of_two_rows(const multipliers *m, const ints *sums, int vectors, bool is_interleaved) {
  const __m256i unswap =
      (__m256i)(ints){0x03010200, 0x07050604, 0x0b090a08, 0x0f0d0e0c, 0x03010200, 0x07050604, 0x0b090a08, 0x0f0d0e0c};
  __m256i codes = _mm256_packs_epi16(row_codes(m, sums, vectors), row_codes(m, sums + vectors, vectors));
  codes = _mm256_shuffle_epi8(_mm256_min_epi8(_mm256_max_epi8(codes, m->low), m->high), unswap);
  const __m128i low = _mm256_castsi256_si128(codes), high = _mm256_extracti128_si256(codes, 1);
  if (is_interleaved) return (row_pair){_mm_unpacklo_epi64(low, high), _mm_unpackhi_epi64(low, high)};
  return (row_pair){_mm_unpacklo_epi32(low, high), _mm_unpackhi_epi32(low, high)};
}

ALWAYS_INLINE void store_rows(const multipliers *m, const ints *sums, int8_t *y, int64_t y_step, int height,
                              int vectors, bool is_interleaved) {
  UNROLLED for (int64_t row = 0; row < height; row += 2, y += 2 * y_step) {
    const row_pair codes = codes_of_two_rows(m, sums + row * vectors, vectors, is_interleaved);
    store_row(y, codes.first, vectors);
    store_row(y + y_step, codes.second, vectors);
  }
}

/* VBROADCASTSS takes only a load port, where VPBROADCASTD on AMD's CPUs takes an arithmetic one too. */
ALWAYS_INLINE ints broadcast_cell(const int32_t *cell) {
  ints v;
  __asm__ volatile("vbroadcastss %1, %0" : "=x"(v) : "m"(*cell));
  return v;
}

/* One cell of each row, against one row of the panel. The order of the instructions is worth 4% on AMD's CPUs. */
ALWAYS_INLINE void add_cells(ints *sums, const int32_t *const *rows, int64_t at, const int32_t *panel, int height,
                             int vectors) {
  const ints first = load(panel), second = load(panel + LANES);
  UNROLLED for (int row = 0; row < height; row++, sums += vectors) {
    ints left = broadcast_cell(rows[row] + at), products;
    if (vectors == 1) {
      add_products(sums, left, first);
      continue;
    }
    __asm__ volatile(
        "vpmaddwd %[first], %[left], %[products]\n\tvpmaddwd %[second], %[left], %[left]\n\t"
        "vpaddd %[products], %[a], %[a]\n\tvpaddd %[left], %[b], %[b]"
        : [a] "+x"(sums[0]), [b] "+x"(sums[1]), [left] "+&x"(left), [products] "=&x"(products)
        : [first] "x"(first), [second] "x"(second));
  }
}

ALWAYS_INLINE void accumulate(ints *sums, const nntc_cell_walk *walk, const int32_t *const *rows, int height,
                              int vectors) {
  const int32_t *panel = walk->panel;
  for (int64_t run = 0; run < walk->runs; run++) {
    int64_t at = walk->run_starts[run];
    const int64_t end = at + walk->run_cells;
    do {
      add_cells(sums, rows, at, panel, height, vectors);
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
    store_rows(m, sums, fits ? s->y + first * s->y_step : (int8_t *)spare, fits ? s->y_step : COLUMNS, height, vectors,
               is_depthwise);
    for (int64_t row = first; !fits && row < nntc_min(first + height, rows.end); row++) {
      store_part_of_row(s->y + row * s->y_step, spare[row - first], s->columns);
    }
  }
}

/* Most tiles are whole, and their rows are one run of an even length. In a function of their own they keep their state
 * in registers. */
static __attribute__((noinline)) void multiply_whole_tiles(const nntc_code_strip *s, const multipliers *m,
                                                           int64_t count) {
  nntc_panel_prefetch ahead = nntc_next_panel(s, COLUMNS, ROWS);
  const int64_t y_step = s->y_step, start = s->walk.run_starts[0], end = start + s->walk.run_cells;
  int8_t *y = s->y;
  for (const int32_t *const *rows = s->rows, *const *last = rows + count; rows < last; rows += ROWS) {
    nntc_prefetch_panel_share(&ahead);
    ints sums[ROWS * VECTORS];
    UNROLLED for (int i = 0; i < ROWS * VECTORS; i++) sums[i] = m->bias[i % VECTORS];
    const int32_t *panel = s->walk.panel;
    int64_t at = start;
    do {
      __asm__("" : "+r"(at)); /* One index serves all rows. */
      add_cells(sums, rows, at, panel, ROWS, VECTORS);
      add_cells(sums, rows, at + 1, panel + COLUMNS, ROWS, VECTORS);
      panel += (int64_t)2 * COLUMNS;
    } while ((at += 2) < end);
    __asm__ volatile("" : "+r"(m));
    UNROLLED for (int row = 0; row < ROWS; row += 2, y += 2 * y_step) {
      __asm__("" : "+r"(y));
      nntc_prefetch_code(y, s->output_ahead);
      nntc_prefetch_code(y + y_step, s->output_ahead);
      store_rows(m, sums + (int64_t)row * VECTORS, y, y_step, 2, VECTORS, false);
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
  const int64_t whole = s.columns == COLUMNS && s.walk.runs == 1 && s.walk.run_cells % 2 == 0 ? s.count - left_over : 0;
  if (whole) multiply_whole_tiles(strip, &m, whole);
  if (whole < tiled) rows_to_codes(&s, &m, (nntc_range){whole, tiled}, false, ROWS, VECTORS);
  rows_to_codes(&s, &m, (nntc_range){tiled, s.count}, false, 2, VECTORS);
}

static void depthwise_to_codes(const nntc_code_strip *strip) {
  const nntc_code_strip s = *strip;
  multipliers m;
  load_multipliers(&m, s.by, true);
  rows_to_codes(&s, &m, (nntc_range){0, s.count}, true, DEPTHWISE_ROWS, VECTORS);
}

/* A 3 by 3 window slides along a row, two columns at a time, so that each code is widened and interleaved once. In
 * these cells, the upper two rows are paired within each column, and the bottom row across the columns. */
typedef struct {
  ints upper[2][VECTORS], bottom[VECTORS];
} column_pair;

/* A pixel's window starts at the first or at the second column of a pair, and ends in the next pair. */
typedef struct {
  ints upper[3][VECTORS], bottom[2][2][VECTORS]; /* The latter by that start, then by the pair. */
  multipliers multipliers;
  int8_t padding[COLUMNS];
} sliding_filter;

typedef struct {
  const int8_t *rows[3];
  int64_t steps[3]; /* 0 for a row of padding. */
  int64_t column, width;
} row_reader;

/* Returns one tap in the low half of each cell. */
ALWAYS_INLINE ints tap_of(const int32_t *panel, int64_t tap, int64_t v) {
  const ints cells = load(panel + tap / 2 * COLUMNS + v * LANES);
  return cells >> (int)(tap % 2 * 16) & 0xffff;
}

ALWAYS_INLINE void load_filter(sliding_filter *f, const nntc_code_rows *job) {
  for (int v = 0; v < VECTORS; v++) {
    ints taps[9];
    UNROLLED for (int tap = 0; tap < 9; tap++) taps[tap] = tap_of(job->panel, tap, v);
    UNROLLED for (int i = 0; i < 3; i++) f->upper[i][v] = taps[i] | shift_left(taps[3 + i], 16);
    f->bottom[0][0][v] = taps[6] | shift_left(taps[7], 16);
    f->bottom[0][1][v] = taps[8];
    f->bottom[1][0][v] = shift_left(taps[6], 16);
    f->bottom[1][1][v] = taps[7] | shift_left(taps[8], 16);
  }
  load_multipliers(&f->multipliers, job->by, true);
  memset(f->padding, job->zero_point, sizeof f->padding);
}

ALWAYS_INLINE void interleave(ints *cells, ints a, ints b) {
  cells[0] = (ints)_mm256_unpacklo_epi16((__m256i)a, (__m256i)b);
  cells[1] = (ints)_mm256_unpackhi_epi16((__m256i)a, (__m256i)b);
}

ALWAYS_INLINE column_pair read_columns(row_reader *r, const sliding_filter *f) {
  column_pair pair;
  ints bottom[2];
  UNROLLED for (int i = 0; i < 2; i++, r->column++) {
    ints codes[3];
    __asm__("" : "+r"(r->column)); /* Else each load gets a pointer of its own, and those spill. */
    if (__builtin_expect((uint64_t)r->column < (uint64_t)r->width, true)) {
      UNROLLED for (int row = 0; row < 3; row++) codes[row] = load_char_pairs(r->rows[row] + r->column * r->steps[row]);
    } else {
      codes[0] = codes[1] = codes[2] = load_char_pairs(f->padding);
    }
    interleave(pair.upper[i], codes[0], codes[1]);
    bottom[i] = codes[2];
  }
  interleave(pair.bottom, bottom[0], bottom[1]);
  return pair;
}

ALWAYS_INLINE void sum_window(ints *sums, const sliding_filter *f, const column_pair *left, const column_pair *right,
                              int start) {
  UNROLLED for (int v = 0; v < VECTORS; v++) {
    sums[v] = f->multipliers.bias[v];
    add_products(&sums[v], left->bottom[v], f->bottom[start][0][v]);
    UNROLLED for (int i = start; i < start + 3; i++) {
      add_products(&sums[v], (i < 2 ? left : right)->upper[i % 2][v], f->upper[i - start][v]);
    }
    add_products(&sums[v], right->bottom[v], f->bottom[start][1][v]);
  }
}

ALWAYS_INLINE void slide_along_row(const sliding_filter *f, row_reader r, int8_t *y, int64_t step, int64_t pixels,
                                   int64_t ahead, int stride) {
  column_pair left = read_columns(&r, f);
  for (;; pixels -= 2, y += 2 * step) {
    __asm__ volatile("" : "+r"(f)); /* The filter waits in memory, since the cells need the registers. */
    nntc_prefetch_code(y, ahead);
    ints sums[2 * VECTORS];
    column_pair right = read_columns(&r, f);
    sum_window(sums, f, &left, &right, stride - 1);
    if (stride > 1) {
      left = right;
      right = read_columns(&r, f);
    }
    __asm__ volatile("" : "+r"(f));
    sum_window(sums + VECTORS, f, &left, &right, 1);
    left = right;
    const row_pair codes = codes_of_two_rows(&f->multipliers, sums, VECTORS, true);
    store_row(y, codes.first, VECTORS);
    if (pixels == 1) return;
    nntc_prefetch_code(y, step + ahead);
    store_row(y + step, codes.second, VECTORS);
    if (pixels == 2) return;
  }
}

static void depthwise_3x3(const nntc_code_rows *job) {
  const nntc_window_axis *y = &job->window->y, *x = &job->window->x;
  const int64_t step = job->channels;
  sliding_filter f;
  load_filter(&f, job);
  for (int64_t row = job->rows.begin; row < job->rows.end; row++) {
    row_reader r = {.column = 1 - x->stride - x->before, .width = x->in};
    UNROLLED for (int tap = 0; tap < 3; tap++) {
      const int64_t line = nntc_window_source(y, row, tap);
      const bool is_inside = line >= 0 && line < y->in;
      r.rows[tap] = is_inside ? job->x + line * x->in * step : f.padding;
      r.steps[tap] = is_inside ? step : 0;
    }
    const int64_t ahead = row + 1 < job->rows.end || job->output_ahead <= step ? job->output_ahead : 0;
    if (x->stride == 1) {
      slide_along_row(&f, r, job->y + row * x->out * step, step, x->out, ahead, 1);
    } else {
      slide_along_row(&f, r, job->y + row * x->out * step, step, x->out, ahead, 2);
    }
  }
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

static const nntc_integer_tile depthwise = {TILE(multiply_depthwise, depthwise_to_codes),
                                            .depthwise_3x3 = depthwise_3x3, .interleaves_taps = true};

const nntc_integer_tile nntc_tile_avx2 = {TILE(multiply, multiply_to_codes), .multiply_few = multiply_few,
                                          .depthwise = &depthwise};

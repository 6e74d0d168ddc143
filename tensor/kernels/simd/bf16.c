/* bf16 products on AVX-512 BF16 or Arm's BFDOT. Each 32-bit lane holds a pair of values that are neighbours along the
 * depth, so a tile is shaped as the float one is and takes half as many steps. In converted panels, row i holds the
 * pairs of rows 2i and 2i + 1. */
#include "tensor/kernels/bf16.h"

#include "tensor/kernels/simd/prefetch.h"

#ifndef BF16_KERNELS /* Tests build a second copy that runs on any AVX2 machine. */
#define BF16_KERNELS nntc_bf16_native
#endif

#ifdef NNTC_ISA_AVX512

INLINE vfloat vdot(vuint a, vuint b, vfloat sums) { return _mm512_dpbf16_ps(sums, (__m512bh)a, (__m512bh)b); }

/* Rounds two vectors into one: the values of the first, and then those of the second. */
INLINE vuint vconcatenate(vfloat first, vfloat second) { return (vuint)_mm512_cvtne2ps_pbh(second, first); }

/* Rounds two vectors into one, whose lanes each hold a value of both. */
INLINE vuint vinterleave(vfloat even, vfloat odd) {
  const vint order = vlane_numbers() * 0x10001 + (LANES << 16);
  return (vuint)_mm512_permutexvar_epi16((__m512i)order, (__m512i)vconcatenate(even, odd));
}

#else

INLINE vfloat vdot(vuint a, vuint b, vfloat sums) {
  return vbfdotq_f32(sums, vreinterpretq_bf16_u32(a), vreinterpretq_bf16_u32(b));
}

INLINE vuint vconcatenate(vfloat first, vfloat second) {
  return vreinterpretq_u32_bf16(vcvtq_high_bf16_f32(vcvtq_low_bf16_f32(first), second));
}

INLINE vuint vinterleave(vfloat even, vfloat odd) {
  const uint16x8_t low = vreinterpretq_u16_bf16(vcvtq_low_bf16_f32(even));
  return vreinterpretq_u32_u16(vzip1q_u16(low, vreinterpretq_u16_bf16(vcvtq_low_bf16_f32(odd))));
}

#endif

enum { ROWS = NNTC_TILE_ROWS, FEW_ROWS = 3, PANEL_WIDTH = TILE_VECTORS * LANES, PAIR_LANES = 2 * LANES };

/* The converted part of a, which lies on the stack. A transposed a is converted for two tiles at once. */
enum { STRIP_DEPTH = 640, STRIP_STEP = STRIP_DEPTH + 2 * PAIR_LANES, MAX_SEGMENTS = 16 };
enum { TRANSPOSED_ROWS = 2 * ROWS, TRANSPOSED_STEP = 16, TRANSPOSED_DEPTH = 384 };

/* Writes whole vectors. `to` may be `from`. */
INLINE void interleave_rows(float *to, int64_t to_step, const float *from, int64_t from_step, int64_t rows,
                            int64_t columns) {
  for (; rows > 0; rows -= 2, to += to_step, from += 2 * from_step) {
    for (int64_t i = 0; i < columns; i += LANES) {
      const vfloat odd = rows > 1 ? vload_n(from + from_step + i, columns - i) : VZERO;
      vstore(to + i, (vfloat)vinterleave(vload_n(from + i, columns - i), odd));
    }
  }
}

static void convert(const nntc_panels *panels, float *to, int64_t panel_step) {
  const int64_t width = panels->width;
  for (int64_t column = 0; column < panels->columns; column += width, to += panel_step) {
    const float *panel = panels->data + column * panels->depth;
    const int64_t count = nntc_min(width, panels->columns - column);
    if (count == PANEL_WIDTH) {
      interleave_rows(to, width, panel, width, panels->depth, PANEL_WIDTH);
    } else {
      interleave_rows(to, width, panel, width, panels->depth, count);
    }
  }
}

/* Consecutive rows of converted panels. */
typedef struct {
  int64_t first, count;
} segment;

/* The product of a strip of pairs with some segments of b. The segments' pairs follow each other in the strip. */
typedef struct {
  const float *b, *bias;
  int64_t columns, b_step, panel_step;
  bool accumulate, relu;
  const char *a;
  int64_t row_bytes, pair_bytes;
  int segment_count;
  segment segments[MAX_SEGMENTS];
  prefetcher prefetchers[3]; /* Two for what the caller wants next, and one for the next strip of a. */
} strip_product;

INLINE vuint vsplat_pair(const char *from) {
  uint32_t pair;
  memcpy(&pair, from, sizeof pair);
  return (vuint){0} + pair;
}

/* `rows` and `vectors` are constants wherever this is inlined, so the sums stay in registers. */
INLINE void multiply_panel(const strip_product *p, const float *panel, float *const *c, int64_t column, int rows,
                           int vectors) {
  const int64_t row_bytes = p->row_bytes, pair_bytes = p->pair_bytes, b_step = p->b_step, left = p->columns - column;
  vfloat sums[ROWS][TILE_VECTORS];
  UNROLL for (int64_t v = 0; v < vectors; v++) {
    const vfloat bias = p->bias ? vload_n(p->bias + column + v * LANES, left - v * LANES) : VZERO;
    UNROLL for (int r = 0; r < rows; r++) sums[r][v] = bias;
  }
  UNROLL for (int r = 0; r < rows; r++) {
    UNROLL for (int i = 0; i < vectors * LANES; i += NNTC_FLOATS_PER_LINE) __builtin_prefetch(c[r] + i, 1);
  }
  const char *a = p->a;
  for (int i = 0; i < p->segment_count; i++) {
    const float *b = panel + p->segments[i].first * b_step;
    for (int64_t pairs = p->segments[i].count; pairs > 0; pairs--, a += pair_bytes, b += b_step) {
      vuint right[TILE_VECTORS];
      UNROLL for (int64_t v = 0; v < vectors; v++) right[v] = (vuint)vload(b + v * LANES);
      UNROLL for (int r = 0; r < rows; r++) {
        const vuint pair = vsplat_pair(a + r * row_bytes);
        UNROLL for (int v = 0; v < vectors; v++) sums[r][v] = vdot(pair, right[v], sums[r][v]);
      }
    }
  }
  const vfloat floor = vsplat(p->relu ? 0 : -__builtin_inff());
  const bool accumulates = p->accumulate;
  UNROLL for (int r = 0; r < rows; r++) {
    float *to = c[r];
    if (accumulates) {
      UNROLL for (int64_t v = 0; v < vectors; v++) sums[r][v] += vload(to + v * LANES);
    }
    UNROLL for (int64_t v = 0; v < vectors; v++) vstore(to + v * LANES, vmax(floor, sums[r][v]));
  }
}

INLINE void multiply_any_panel(const strip_product *p, const float *panel, float *const *c, int64_t column, int rows) {
  const int64_t left = p->columns - column;
  if (left > (int64_t)3 * LANES) {
    multiply_panel(p, panel, c, column, rows, 4);
  } else if (left > (int64_t)2 * LANES) {
    multiply_panel(p, panel, c, column, rows, 3);
  } else if (left > LANES) {
    multiply_panel(p, panel, c, column, rows, 2);
  } else {
    multiply_panel(p, panel, c, column, rows, 1);
  }
}

/* Tiles have two heights and whole vectors. What they compute beyond the result goes to a spare tile. */
static void multiply_strip(strip_product *p, float *const *c, int64_t rows) {
  _Alignas(vfloat) float spare[ROWS][PANEL_WIDTH];
  const float *panel = p->b;
  for (int64_t column = 0; column < p->columns; column += PANEL_WIDTH, panel += p->panel_step) {
    const int64_t count = nntc_min(p->columns - column, PANEL_WIDTH), whole_rows = count % LANES ? 0 : rows;
    float *places[ROWS];
    UNROLL for (int r = 0; r < ROWS; r++) places[r] = r < whole_rows ? c[r] + column : spare[r];
    for (int64_t r = whole_rows; p->accumulate && r < ROWS; r++) {
      memset(spare[r], 0, sizeof *spare);
      if (r < rows) memcpy(spare[r], c[r] + column, (size_t)count * sizeof(float));
    }
    UNROLL for (size_t i = 0; i < NNTC_COUNT(p->prefetchers); i++) prefetch_share(&p->prefetchers[i], 1);
    if (rows > FEW_ROWS) {
      multiply_any_panel(p, panel, places, column, ROWS);
    } else {
      multiply_any_panel(p, panel, places, column, FEW_ROWS);
    }
    for (int64_t r = whole_rows; r < rows; r++) memcpy(c[r] + column, spare[r], (size_t)count * sizeof(float));
  }
}

/* Converts a run of each row. It fills the rest of the last vector with zeros. */
INLINE void convert_run(uint16_t *to, const float *const *a, int64_t at, int64_t count) {
  const int64_t whole = count / PAIR_LANES * PAIR_LANES, left = count - whole;
  for (int64_t i = 0; i < whole; i += PAIR_LANES) {
    UNROLL for (int64_t r = 0; r < ROWS; r++) {
      const vuint pairs = vconcatenate(vload(a[r] + at + i), vload(a[r] + at + i + LANES));
      memcpy(to + r * STRIP_STEP + i, &pairs, sizeof pairs);
    }
  }
  for (int64_t r = 0; left && r < ROWS; r++) {
    const float *from = a[r] + at + whole;
    const vuint pairs =
        vconcatenate(vload_n(from, left), left > LANES ? vload_part(from + LANES, left - LANES) : VZERO);
    memcpy(to + r * STRIP_STEP + whole, &pairs, sizeof pairs);
  }
}

/* Gathers runs of some rows of a into a strip, and multiplies whenever that is full. */
typedef struct {
  _Alignas(vfloat) uint16_t values[ROWS * STRIP_STEP];
  const float *a[ROWS];
  float *const *c;
  int64_t rows;
  int64_t filled, next_row; /* The values in each row of the strip, and the row of b that would extend them. */
  strip_product *product;
} gatherer;

/* A segment that starts or ends inside a pair has a zero for the other half. */
INLINE void append_zero(gatherer *g) {
  UNROLL for (int64_t r = 0; r < ROWS; r++) g->values[r * STRIP_STEP + g->filled] = 0;
  g->filled++;
}

static void flush(gatherer *g, bool relu) {
  strip_product *p = g->product;
  if (g->filled % 2) append_zero(g);
  p->a = (const char *)g->values;
  p->row_bytes = STRIP_STEP * sizeof *g->values;
  p->pair_bytes = sizeof(uint32_t);
  p->relu = relu;
  multiply_strip(p, g->c, g->rows);
  p->bias = NULL;
  p->accumulate = true;
  p->segment_count = 0;
  g->filled = 0;
}

INLINE void gather(gatherer *g, int64_t at, int64_t b_row, int64_t depth) {
  strip_product *p = g->product;
  for (int64_t count; depth > 0; depth -= count, at += count, b_row += count) {
    count = nntc_min(depth, STRIP_DEPTH);
    if (g->filled + count > STRIP_DEPTH || p->segment_count == MAX_SEGMENTS) flush(g, false);
    if (!p->segment_count || b_row != g->next_row) {
      if (g->filled % 2) append_zero(g);
      if (b_row % 2) append_zero(g);
      p->segments[p->segment_count++].first = b_row / 2;
    }
    convert_run(g->values + g->filled, g->a, at, count);
    g->filled += count;
    g->next_row = b_row + count;
    segment *last = &p->segments[p->segment_count - 1];
    last->count = (g->next_row + 1) / 2 - last->first;
  }
}

/* The rows that a low tile lacks repeat its last. */
INLINE void start_gathering(gatherer *g, strip_product *p, const float *const *a, float *const *c, int64_t rows) {
  UNROLL for (int64_t r = 0; r < ROWS; r++) g->a[r] = a[nntc_min(r, rows - 1)];
  g->c = c;
  g->rows = rows;
  g->filled = g->next_row = 0;
  g->product = p;
}

/* An initializer would also clear the segments, which takes as long as a small tile. */
INLINE void start_product(strip_product *p, const float *bias, bool accumulate) {
  p->bias = bias;
  p->accumulate = accumulate;
  p->segment_count = 0;
}

static void tile(const nntc_kernels *kernels, const nntc_tile_job *job, int64_t first_row, const float *const *a,
                 float *const *c, int64_t rows) {
  const int64_t outer_rows = job->outer.b_step / job->b.width, inner_rows = job->inner.b_step / job->b.width;
  strip_product p;
  gatherer g;
  p.b = job->b.data;
  p.columns = job->b.columns;
  p.b_step = job->b.width;
  p.panel_step = job->b.width * job->b.depth;
  UNROLL for (size_t i = 0; i < NNTC_COUNT(p.prefetchers); i++) p.prefetchers[i].lines_each = 0;
  start_product(&p, job->bias, job->accumulate);
  start_gathering(&g, &p, a, c, rows);
  for (int64_t outer = 0; outer < job->outer.count; outer++) {
    for (int64_t inner = 0; inner < job->inner.count; inner++) {
      const int64_t at = outer * job->outer.a_step + inner * job->inner.a_step;
      for (int64_t i = 0; job->a_ahead && i < job->depth; i += NNTC_FLOATS_PER_LINE) {
        UNROLL for (int r = 0; r < ROWS; r++) prefetch(g.a[r], at + job->a_ahead + i);
      }
      gather(&g, at, first_row + outer * outer_rows + inner * inner_rows, job->depth);
    }
  }
  flush(&g, job->relu);
}

INLINE void point_at_rows(const nntc_product *whole, int64_t row, int64_t rows, const float **a, float **c) {
  for (int64_t r = 0; r < rows; r++) {
    a[r] = whole->a.data + (row + r) * whole->a.row_step;
    c[r] = whole->c + (row + r) * whole->c_step;
  }
}

/* Smaller operands are in a near cache already. */
INLINE void prefetch_during(const nntc_product *whole, strip_product *p, nntc_prefetch_range next, int64_t tiles) {
  enum { MIN_PREFETCHED_FLOATS = 16384 };
  if (whole->rows * whole->depth < MIN_PREFETCHED_FLOATS) return;
  p->prefetchers[2] = prefetcher_for(next, tiles * nntc_ceil_div(whole->columns, PANEL_WIDTH));
}

static void multiply_rows(const nntc_product *whole, strip_product *p) {
  for (int64_t row = 0; row < whole->rows; row += ROWS) {
    const int64_t rows = nntc_min(whole->rows - row, ROWS);
    const float *a[ROWS];
    float *c[ROWS];
    gatherer g;
    point_at_rows(whole, row, rows, a, c);
    if (whole->rows - row > ROWS) {
      const int64_t step = whole->a.row_step, next_rows = nntc_min(whole->rows - row - ROWS, ROWS);
      prefetch_during(whole, p, (nntc_prefetch_range){a[0] + ROWS * step, next_rows, whole->depth, step}, 1);
    }
    start_product(p, whole->bias, whole->accumulate);
    start_gathering(&g, p, a, c, rows);
    gather(&g, 0, 0, whole->depth);
    flush(&g, whole->relu);
  }
}

static void multiply_transposed_rows(const nntc_product *whole, strip_product *p) {
  _Alignas(vfloat) float strip[TRANSPOSED_DEPTH / 2 * TRANSPOSED_STEP];
  const int64_t step = whole->a.column_step;
  p->row_bytes = sizeof(uint32_t);
  p->pair_bytes = TRANSPOSED_STEP * sizeof(uint32_t);
  for (int64_t done = 0; done < whole->depth; done += TRANSPOSED_DEPTH) {
    const int64_t depth = nntc_min(whole->depth - done, TRANSPOSED_DEPTH);
    start_product(p, done ? NULL : whole->bias, whole->accumulate || done);
    p->relu = whole->relu && done + depth == whole->depth;
    p->segments[p->segment_count++] = (segment){done / 2, (depth + 1) / 2};
    for (int64_t row = 0; row < whole->rows; row += ROWS) {
      const int64_t rows = nntc_min(whole->rows - row, ROWS);
      const float *a[ROWS], *from = whole->a.data + done * step + row;
      float *c[ROWS];
      if (row % TRANSPOSED_ROWS == 0 && whole->rows - row >= TRANSPOSED_ROWS) {
        interleave_rows(strip, TRANSPOSED_STEP, from, step, depth, TRANSPOSED_ROWS);
      } else if (row % TRANSPOSED_ROWS == 0) {
        memset(strip, 0, (size_t)((depth + 1) / 2 * p->pair_bytes));
        interleave_rows(strip, TRANSPOSED_STEP, from, step, depth, whole->rows - row);
      }
      if (row % TRANSPOSED_ROWS == 0 && whole->rows - row > TRANSPOSED_ROWS) {
        const int64_t last = nntc_min(whole->rows - row, (int64_t)2 * TRANSPOSED_ROWS) - 1;
        prefetch_during(whole, p, (nntc_prefetch_range){from + last, depth, 1, step}, 2);
      }
      point_at_rows(whole, row, rows, a, c);
      p->a = (const char *)(strip + row % TRANSPOSED_ROWS);
      multiply_strip(p, c, rows);
    }
  }
}

static void product(const nntc_kernels *kernels, const nntc_product *whole) {
  const int64_t tiles = nntc_ceil_div(whole->rows, ROWS) * nntc_ceil_div(whole->columns, PANEL_WIDTH);
  strip_product p;
  p.b = whole->b;
  p.columns = whole->columns;
  p.b_step = whole->b_step;
  p.panel_step = whole->panel_step;
  p.prefetchers[0] = prefetcher_for(whole->ahead[0], tiles);
  p.prefetchers[1] = prefetcher_for(whole->ahead[1], tiles);
  p.prefetchers[2].lines_each = 0;
  if (whole->a.column_step == 1) {
    multiply_rows(whole, &p);
  } else {
    multiply_transposed_rows(whole, &p);
  }
}

const nntc_bf16_kernels BF16_KERNELS = {"native", 2, convert, product, tile};

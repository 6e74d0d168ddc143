/* The register tiles that do the multiplying for convolutions. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_TILE_H
#define NNTC_TENSOR_KERNELS_SIMD_TILE_H

#include "tensor/kernels/kernels.h"
#include "tensor/kernels/simd/prefetch.h"

enum { PANEL_WIDTH = TILE_VECTORS * LANES };

/* The functions below index the sums only by constants once they are inlined, so the sums stay in registers. */
typedef vfloat tile_sums[NNTC_TILE_ROWS][TILE_VECTORS];

/* With tiles 4 vectors wide, only the multiplying is specialized for each height. The heights share what comes before
 * and after, which tests `rows` as it runs. That nearly halves the code. Elsewhere `rows` is a constant throughout. */
#if defined(NNTC_ISA_AVX512) || (defined(NNTC_ISA_NEON) && defined(__aarch64__))
#define HEIGHTS_SHARE_CODE
#define FOR_ANY_HEIGHT __attribute__((noinline)) static
#define MOST_ROWS(rows) NNTC_TILE_ROWS
#define WITH_HEIGHT(rows, function, ...)                                                                            \
  do {                                                                                                              \
    if ((rows) == NNTC_TILE_ROWS)                                                                                   \
      function(NNTC_TILE_ROWS, __VA_ARGS__);                                                                        \
    else if ((rows) == 5)                                                                                           \
      function(5, __VA_ARGS__);                                                                                     \
    else if ((rows) == 4)                                                                                           \
      function(4, __VA_ARGS__);                                                                                     \
    else if ((rows) == 2)                                                                                           \
      function(2, __VA_ARGS__);                                                                                     \
    else                                                                                                            \
      function(1, __VA_ARGS__);                                                                                     \
    if (!__builtin_constant_p(rows)) __asm__("" : "+r"(rows)); /* Or the compiler copies what follows into each. */ \
  } while (0)
#else
#define FOR_ANY_HEIGHT INLINE
#define MOST_ROWS(rows) (rows)
#define WITH_HEIGHT(rows, function, ...) function(rows, __VA_ARGS__)
#endif

INLINE void start_sums(const nntc_tile_job *job, tile_sums sums, int64_t column, int rows, int vectors) {
  UNROLL for (int v = 0; v < vectors; v++, column += LANES) {
    const vfloat bias =
        job->bias ? vload_n(job->bias + column, v + 1 < vectors ? LANES : job->b.columns - column) : VZERO;
    UNROLL for (int r = 0; r < MOST_ROWS(rows); r++) sums[r][v] = bias;
  }
}

#ifdef HEIGHTS_SHARE_CODE
INLINE void store_sums(tile_sums sums, float *const *c, int64_t column, int64_t left, bool accumulate, bool relu,
                       int rows, int vectors) {
  const vfloat floor = vsplat(relu ? 0 : -__builtin_inff());
  const int64_t last = vectors - 1, last_left = left - last * LANES;
  UNROLL for (int r = 0; r < NNTC_TILE_ROWS; r++) {
    if (r && r >= rows) break;
    float *row = c[r] + column;
    if (accumulate) {
      sums[r][last] += vload_n(row + last * LANES, last_left);
      UNROLL for (int64_t v = 0; v < last; v++) sums[r][v] += vload(row + v * LANES);
    }
    UNROLL for (int64_t v = 0; v < last; v++) vstore(row + v * LANES, vmax(floor, sums[r][v]));
    vstore_n(row + last * LANES, vmax(floor, sums[r][last]), last_left);
  }
}
#else
INLINE void store_vector_of_rows(vfloat *values, float *const *c, int64_t column, int64_t left, bool accumulate,
                                 bool relu, int rows) {
  if (accumulate) {
    UNROLL for (int r = 0; r < rows; r++) values[r] += vload_n(c[r] + column, left);
  }
  if (relu) {
    UNROLL for (int r = 0; r < rows; r++) values[r] = vrelu(values[r]);
  }
  UNROLL for (int r = 0; r < rows; r++) vstore_n(c[r] + column, values[r], left);
}

/* Out of line, as a copy in each shape of tile would be a third of their code. */
__attribute__((noinline)) static void store_partial_vectors(vfloat *values, float *const *c, int64_t column,
                                                            int64_t left, bool accumulate, bool relu, int rows) {
  for (int r = 0; r < rows; r++) {
    store_vector_of_rows(values + r, c + r, column, left & (LANES - 1), accumulate, relu, 1);
  }
}

INLINE void store_sums(tile_sums sums, float *const *c, int64_t column, int64_t left, bool accumulate, bool relu,
                       int rows, int vectors) {
  UNROLL for (int v = 0; v < vectors; v++, column += LANES, left -= LANES) {
    if (v + 1 < vectors || left >= LANES) {
      vfloat values[NNTC_TILE_ROWS];
      UNROLL for (int r = 0; r < rows; r++) values[r] = sums[r][v];
      store_vector_of_rows(values, c, column, LANES, accumulate, relu, rows);
    } else {
      vfloat values[NNTC_TILE_ROWS];
      float *places[NNTC_TILE_ROWS]; /* Copies, so that the originals can stay in registers. */
      UNROLL for (int r = 0; r < rows; r++) {
        values[r] = sums[r][v];
        places[r] = c[r];
      }
      store_partial_vectors(values, places, column, left, accumulate, relu, rows);
    }
  }
}
#endif

INLINE void multiply_run(tile_sums sums, const float *const *a, int64_t at, int64_t a_step, const float *b,
                         int64_t b_step, int64_t depth, int rows, int vectors) {
  UNROLL_TWICE for (; depth > 0; depth--, b += b_step, at += a_step) {
    vfloat right[TILE_VECTORS];
    UNROLL for (int v = 0; v < vectors; v++) right[v] = vload(b + (ptrdiff_t)v * LANES);
    UNROLL for (int r = 0; r < rows; r++) {
      const vfloat left = vsplat(a[r][at]);
      UNROLL for (int v = 0; v < vectors; v++) sums[r][v] = vfma(left, right[v], sums[r][v]);
    }
  }
}

/* A tile one vector wide has too few sums to hide the latency of a multiply-add, so every other row goes to a second
 * set. */
INLINE void multiply_narrow_run(tile_sums sums, const float *const *a, int64_t at, int64_t a_step, const float *b,
                                int64_t b_step, int64_t depth, int rows) {
  for (; depth >= 2; depth -= 2, b += 2 * b_step, at += 2 * a_step) {
    const vfloat even = vload(b), odd = vload(b + b_step);
    UNROLL for (int r = 0; r < rows; r++) sums[r][0] = vfma(vsplat(a[r][at]), even, sums[r][0]);
    UNROLL for (int r = 0; r < rows; r++) sums[r][1] = vfma(vsplat(a[r][at + a_step]), odd, sums[r][1]);
  }
  if (!depth) return;
  UNROLL for (int r = 0; r < rows; r++) sums[r][0] = vfma(vsplat(a[r][at]), vload(b), sums[r][0]);
}

/* The panels share out the cache lines of a run. */
INLINE void prefetch_run(const nntc_tile_job *job, const float *const *a, int64_t at, int64_t column) {
  const int64_t step = nntc_ceil_div(job->b.columns, PANEL_WIDTH) * NNTC_FLOATS_PER_LINE;
  for (int64_t i = column / PANEL_WIDTH * NNTC_FLOATS_PER_LINE; i < job->depth; i += step) {
    UNROLL for (int r = 0; r < NNTC_TILE_ROWS; r++) prefetch(a[r], at + job->a_ahead + i);
  }
}

INLINE void prefetch_panel(const float *const *rows, int64_t at, int vectors) {
  UNROLL for (int r = 0; r < NNTC_TILE_ROWS; r++) {
    UNROLL for (int i = 0; i < vectors * LANES; i += NNTC_FLOATS_PER_LINE) prefetch_for_writing(rows[r], at + i);
  }
}

INLINE void multiply_tile(int rows, const nntc_tile_job *job, tile_sums sums, const float *const *a, int64_t column,
                          int vectors) {
  const int64_t width = job->b.width;
  const float *panel = job->b.data + column * job->b.depth;
  const bool prefetches = rows == NNTC_TILE_ROWS && job->a_ahead;
  const bool narrow = vectors == 1;
  UNROLL for (int r = 0; r < narrow * rows; r++) sums[r][1] = VZERO;
  for (int64_t outer = 0; outer < job->outer.count; outer++) {
    int64_t at = outer * job->outer.a_step, b_at = outer * job->outer.b_step;
    for (int64_t inner = 0; inner < job->inner.count; inner++, at += job->inner.a_step, b_at += job->inner.b_step) {
      if (narrow) {
        multiply_narrow_run(sums, a, at, job->a_step, panel + b_at, width, job->depth, rows);
      } else {
        if (prefetches) prefetch_run(job, a, at, column);
        multiply_run(sums, a, at, job->a_step, panel + b_at, width, job->depth, rows, vectors);
      }
    }
  }
  UNROLL for (int r = 0; r < narrow * rows; r++) sums[r][0] += sums[r][1];
}

INLINE void tile_panel(const nntc_tile_job *job, const float *const *a, float *const *c, int64_t column, int rows,
                       int vectors) {
  if (rows == NNTC_TILE_ROWS && job->c_ahead) prefetch_panel((const float *const *)c, job->c_ahead + column, vectors);
  tile_sums sums;
  start_sums(job, sums, column, rows, vectors);
  WITH_HEIGHT(rows, multiply_tile, job, sums, a, column, vectors);
  store_sums(sums, c, column, job->b.columns - column, job->accumulate, job->relu, rows, vectors);
}

FOR_ANY_HEIGHT void tile_panels(const nntc_tile_job *job, const float *const *a, float *const *c, int rows) {
  for (int64_t column = 0; column < job->b.columns; column += PANEL_WIDTH) {
    const int64_t left = job->b.columns - column;
    if (left > PANEL_WIDTH - LANES) {
      tile_panel(job, a, c, column, rows, TILE_VECTORS);
    } else if (TILE_VECTORS > 3 && left > (int64_t)2 * LANES) {
      tile_panel(job, a, c, column, rows, 3);
    } else if (TILE_VECTORS > 2 && left > LANES) {
      tile_panel(job, a, c, column, rows, 2);
    } else {
      tile_panel(job, a, c, column, rows, 1);
    }
  }
}

/* Other heights are made of these, which keeps the code small. */
static void tile(const nntc_tile_job *job, const float *const *a, float *const *c, int64_t rows) {
  if (rows == NNTC_TILE_ROWS) {
    tile_panels(job, a, c, NNTC_TILE_ROWS);
    return;
  }
  if (rows == 5) {
    tile_panels(job, a, c, 5);
    return;
  }
  if (rows & 4) tile_panels(job, a, c, 4);
  if (rows & 2) tile_panels(job, a, c, 2);
  if (rows & 1) tile_panels(job, a + rows - 1, c + rows - 1, 1);
}

#endif

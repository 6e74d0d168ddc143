/* A block of a matrix product, by register tiles. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_PRODUCT_H
#define NNTC_TENSOR_KERNELS_SIMD_PRODUCT_H

#include "tensor/kernels/simd/tile.h"

INLINE void finish_sums(const nntc_product *p, tile_sums sums, float *c, int64_t column, int rows, int vectors) {
  const nntc_epilogue *by = p->epilogue;
  const int64_t c_step = p->c_step;
  if (p->accumulate) {
    UNROLL for (int64_t r = 0; r < MOST_ROWS(rows); r++) {
      if (r && r >= rows) break;
      UNROLL for (int64_t v = 0; v < vectors; v++) sums[r][v] += vload(c + r * c_step + v * LANES);
    }
  }
  if (by->mean) {
    UNROLL for (int64_t v = 0; v < vectors; v++) {
      const int64_t at = p->first_column + column + v * LANES;
      const vfloat mean = vload(by->mean + at), scale = vload(by->scale + at), shift = vload(by->shift + at);
      UNROLL for (int r = 0; r < MOST_ROWS(rows); r++) sums[r][v] = vfma(sums[r][v] - mean, scale, shift);
    }
  }
  if (by->residual) {
    const float *residual = by->residual + (c - by->result);
    UNROLL for (int64_t r = 0; r < MOST_ROWS(rows); r++) {
      if (r && r >= rows) break;
      UNROLL for (int64_t v = 0; v < vectors; v++) sums[r][v] += vload(residual + r * c_step + v * LANES);
    }
  }
  const vfloat low = vsplat(by->low), high = vsplat(by->high);
  UNROLL for (int64_t r = 0; r < MOST_ROWS(rows); r++) {
    if (r && r >= rows) break;
    UNROLL for (int64_t v = 0; v < vectors; v++) vstore(c + r * c_step + v * LANES, vmax(low, vmin(high, sums[r][v])));
  }
}

INLINE void multiply_depth(int rows, const nntc_product *p, tile_sums sums, const float *a, const float *b,
                           int vectors) {
  const int64_t a_row = p->a.row_step, a_step = p->a.column_step, b_step = p->b_step;
  int64_t depth = p->depth;
  UNROLL_TWICE do {
    vfloat right[TILE_VECTORS];
    UNROLL for (int64_t v = 0; v < vectors; v++) right[v] = vload(b + v * LANES);
    UNROLL for (int r = 0; r < rows; r++) {
      const vfloat x = vsplat(a[r * a_row]);
      UNROLL for (int v = 0; v < vectors; v++) sums[r][v] = vfma(x, right[v], sums[r][v]);
    }
    a += a_step;
    b += b_step;
  }
  while (--depth)
    ;
}

/* `left` counts the columns from this one on, or just the tile's if it has them all. */
INLINE void product_tile(const nntc_product *p, const float *a, const float *b, float *c, int64_t column, int64_t left,
                         int rows, int vectors) {
  const int64_t c_step = p->c_step;
  tile_sums sums;
  UNROLL for (int64_t v = 0; v < vectors; v++) {
    const vfloat bias =
        p->bias ? vload_n(p->bias + column + v * LANES, v + 1 < vectors ? LANES : left - v * LANES) : VZERO;
    UNROLL for (int r = 0; r < MOST_ROWS(rows); r++) sums[r][v] = bias;
  }
  WITH_HEIGHT(rows, multiply_depth, p, sums, a, b, vectors);
  if (p->epilogue) {
    finish_sums(p, sums, c, column, rows, vectors);
    return;
  }
  float *c_rows[NNTC_TILE_ROWS];
  UNROLL for (int r = 0; r < MOST_ROWS(rows); r++) c_rows[r] = c + r * c_step;
  store_sums(sums, c_rows, 0, left, p->accumulate, p->relu, rows, vectors);
}

/* One or two rows take several whole panels at once, in place of the rows that they lack. */
INLINE void product_wide_tile(const nntc_product *p, const float *a, const float *b, float *c, int64_t column, int rows,
                              int panels) {
  const int64_t a_row = p->a.row_step, a_step = p->a.column_step, b_step = p->b_step, panel_step = p->panel_step;
  tile_sums sums;
  float *c_rows[NNTC_TILE_ROWS];
  UNROLL for (int64_t i = 0; i < (int64_t)rows * panels; i++) {
    c_rows[i] = c + i % rows * p->c_step + i / rows * PANEL_WIDTH;
    UNROLL for (int64_t v = 0; v < TILE_VECTORS; v++) sums[i][v] =
        p->bias ? vload(p->bias + column + i / rows * PANEL_WIDTH + v * LANES) : VZERO;
  }
  for (int64_t depth = p->depth; depth > 0; depth--, a += a_step, b += b_step) {
    UNROLL for (int64_t i = 0; i < (int64_t)rows * panels; i++) {
      UNROLL for (int64_t v = 0; v < TILE_VECTORS; v++) {
        sums[i][v] = vfma(vsplat(a[i % rows * a_row]), vload(b + i / rows * panel_step + v * LANES), sums[i][v]);
      }
    }
  }
  store_sums(sums, c_rows, 0, PANEL_WIDTH, p->accumulate, p->relu, rows * panels, TILE_VECTORS);
}

/* Nearly all tiles are whole. In a function of their own they keep their state in registers, and test for no edge.
 * Each prefetches its part of c, which has arrived by the time that the sums are complete. */
__attribute__((noinline)) static void product_whole_tiles(const nntc_product *p, prefetcher *prefetchers,
                                                          const float *a, float *c, int64_t columns) {
  const float *b = p->b;
  for (int64_t column = 0; column < columns; column += PANEL_WIDTH, b += p->panel_step) {
    prefetch_share(&prefetchers[0], 1);
    prefetch_share(&prefetchers[1], 1);
    UNROLL for (int r = 0; r < NNTC_TILE_ROWS; r++) {
      UNROLL for (int i = 0; i < PANEL_WIDTH; i += NNTC_FLOATS_PER_LINE) {
        prefetch_for_writing(c + column, r * p->c_step + i);
      }
    }
    product_tile(p, a, b, c + column, column, PANEL_WIDTH, NNTC_TILE_ROWS, TILE_VECTORS);
  }
}

FOR_ANY_HEIGHT void product_panels(const nntc_product *p, prefetcher *prefetchers, const float *a, const float *b,
                                   float *c, int64_t column, int rows) {
  for (; column < p->columns; column += PANEL_WIDTH, b += p->panel_step, c += PANEL_WIDTH) {
    const int64_t left = p->columns - column;
    prefetch_shares(prefetchers, 1);
    if (left > PANEL_WIDTH - LANES) {
      product_tile(p, a, b, c, column, left, rows, TILE_VECTORS);
    } else if (TILE_VECTORS > 3 && left > (int64_t)2 * LANES) {
      product_tile(p, a, b, c, column, left, rows, 3);
    } else if (TILE_VECTORS > 2 && left > LANES) {
      product_tile(p, a, b, c, column, left, rows, 2);
    } else {
      product_tile(p, a, b, c, column, left, rows, 1);
    }
  }
}

INLINE void product_rows(const nntc_product *p, prefetcher *prefetchers, int64_t row, int rows) {
  const float *a = p->a.data + row * p->a.row_step, *b = p->b;
  float *c = p->c + row * p->c_step;
  const int panels = 8 / (rows * TILE_VECTORS); /* Eight sums keep the multipliers busy. */
  const int64_t wide = (int64_t)panels * PANEL_WIDTH;
  int64_t column = 0;
  if (rows == NNTC_TILE_ROWS && p->columns >= PANEL_WIDTH) {
    column = p->columns / PANEL_WIDTH * PANEL_WIDTH;
    product_whole_tiles(p, prefetchers, a, c, column);
    if (column == p->columns) return;
    b += column / PANEL_WIDTH * p->panel_step;
    c += column;
  }
  for (; panels > 1 && !p->epilogue && column + wide <= p->columns;
       column += wide, b += panels * p->panel_step, c += wide) {
    prefetch_shares(prefetchers, panels);
    product_wide_tile(p, a, b, c, column, rows, panels);
  }
  product_panels(p, prefetchers, a, b, c, column, rows);
}

/* A low tile has too few sums to hide the latency of a multiply-add, so the rows are shared out evenly: into sixes
 * only while fives would need a tile more, and 8 rows as 4 and 4. */
static void product(const nntc_product *p) {
  const int64_t all_tiles = nntc_ceil_div(p->rows, NNTC_TILE_ROWS) * nntc_ceil_div(p->columns, PANEL_WIDTH);
  prefetcher prefetchers[] = {prefetcher_for(p->ahead[0], all_tiles), prefetcher_for(p->ahead[1], all_tiles)};
  int64_t row = 0;
  for (int64_t tiles = nntc_ceil_div(p->rows, NNTC_TILE_ROWS); p->rows - row > 5 * tiles; tiles--, row += 6) {
    product_rows(p, prefetchers, row, 6);
  }
  for (; p->rows - row >= 5 && p->rows - row != 8; row += 5) product_rows(p, prefetchers, row, 5);
  for (; p->rows - row >= 4; row += 4) product_rows(p, prefetchers, row, 4);
  for (; p->rows - row >= 2; row += 2) product_rows(p, prefetchers, row, 2);
  if (row < p->rows) product_rows(p, prefetchers, row, 1);
}

#endif

/* A block of a matrix product, by register tiles. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_PRODUCT_H
#define NNTC_TENSOR_KERNELS_SIMD_PRODUCT_H

#include "tensor/kernels/simd/tile.h"

INLINE void product_tile(const nntc_product *p, const float *a, const float *b, float *c, int64_t column, int rows,
                         int vectors) {
  const int64_t a_row = p->a.row_step, a_step = p->a.column_step, b_step = p->b_step, c_step = p->c_step;
  const int64_t left = p->columns - column;
  tile_sums sums;
  UNROLL for (int64_t v = 0; v < vectors; v++) {
    const vfloat bias = p->bias ? vload_n(p->bias + column + v * LANES, left - v * LANES) : VZERO;
    UNROLL for (int r = 0; r < rows; r++) sums[r][v] = bias;
  }

  int64_t depth = p->depth;
  _Pragma("GCC unroll 2") do {
    vfloat right[TILE_VECTORS];
    UNROLL for (int64_t v = 0; v < vectors; v++) right[v] = vload(b + v * LANES);
    UNROLL for (int r = 0; r < rows; r++) {
      const vfloat x = vsplat(a[r * a_row]);
      UNROLL for (int v = 0; v < vectors; v++) sums[r][v] = vfma(x, right[v], sums[r][v]);
    }
    a += a_step, b += b_step;
  }
  while (--depth)
    ;

  float *c_rows[NNTC_TILE_ROWS];
  UNROLL for (int r = 0; r < rows; r++) c_rows[r] = c + r * c_step;
  store_sums(sums, c_rows, 0, left, p->accumulate, p->relu, rows, vectors);
}

/* A few runs before each row of tiles, since a burst of them would wait for memory just as reading does. */
INLINE void fetch_ahead(const nntc_product *p, int64_t row, int64_t rows) {
  const int64_t end = p->ahead.count * (row + rows) / p->rows;
  for (int64_t run = p->ahead.count * row / p->rows; run < end; run++) {
    const float *start = p->ahead.data + run * p->ahead.step;
    for (int64_t at = 0; at < p->ahead.floats; at += FLOATS_PER_LINE) fetch(start, at);
  }
}

INLINE void product_rows(const nntc_product *p, int64_t row, int rows) {
  if (p->ahead.count) fetch_ahead(p, row, rows);
  const float *a = p->a.data + row * p->a.row_step, *b = p->b;
  float *c = p->c + row * p->c_step;
  for (int64_t column = 0; column < p->columns; column += PANEL_WIDTH, b += p->panel_step, c += PANEL_WIDTH) {
    const int64_t left = p->columns - column;
    if (left > PANEL_WIDTH - LANES) {
      product_tile(p, a, b, c, column, rows, TILE_VECTORS);
    } else if (TILE_VECTORS > 3 && left > (int64_t)2 * LANES) {
      product_tile(p, a, b, c, column, rows, 3);
    } else if (TILE_VECTORS > 2 && left > LANES) {
      product_tile(p, a, b, c, column, rows, 2);
    } else {
      product_tile(p, a, b, c, column, rows, 1);
    }
  }
}

/* A low tile has too few sums to hide the latency of a multiply-add, so the rows are shared out evenly. */
static void product(const nntc_product *p) {
  int64_t row = 0;
  for (int64_t tiles = nntc_ceil_div(p->rows, NNTC_TILE_ROWS); p->rows - row > 5 * tiles; tiles--, row += 6)
    product_rows(p, row, 6);
  for (; p->rows - row >= 5 && p->rows - row != 8; row += 5) product_rows(p, row, 5);
  for (; p->rows - row >= 4; row += 4) product_rows(p, row, 4);
  for (; p->rows - row >= 2; row += 2) product_rows(p, row, 2);
  if (row < p->rows) product_rows(p, row, 1);
}

#endif

/* A product of operands in the cache that meanwhile fetches about as much again from memory. Between tiles that would
 * be a burst of more cache misses than a core can have in flight, so the inner loop prefetches instead. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_PREFETCHING_PRODUCT_H
#define NNTC_TENSOR_KERNELS_SIMD_PREFETCHING_PRODUCT_H

#include "tensor/kernels/simd/product.h"

/* Its place and its step are in bytes. */
typedef struct {
  uintptr_t at, step;
} prefetch_cursor;

INLINE void prefetching_tile(const nntc_product *p, prefetch_cursor *cursors, int64_t row, int64_t column, int rows,
                             int vectors) {
  const int64_t a_row = p->a.row_step, a_step = p->a.column_step, b_step = p->b_step, c_step = p->c_step;
  const float *a = p->a.data + row * a_row, *b = p->b + column / PANEL_WIDTH * p->panel_step;
  float *c = p->c + row * c_step + column;
  tile_sums sums;
  UNROLL for (int64_t v = 0; v < vectors; v++) {
    const vfloat bias = p->bias ? vload(p->bias + column + v * LANES) : VZERO;
    UNROLL for (int r = 0; r < rows; r++) sums[r][v] = bias;
  }
  for (int64_t pairs = p->depth / 2; pairs; pairs--) {
    UNROLL for (int i = 0; i < 2; i++, a += a_step, b += b_step) {
      __builtin_prefetch((const void *)cursors[i].at, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
      cursors[i].at += cursors[i].step;
      vfloat right[TILE_VECTORS];
      UNROLL for (int64_t v = 0; v < vectors; v++) right[v] = vload(b + v * LANES);
      UNROLL for (int r = 0; r < rows; r++) {
        const vfloat x = vsplat(a[r * a_row]);
        UNROLL for (int v = 0; v < vectors; v++) sums[r][v] = vfma(x, right[v], sums[r][v]);
      }
    }
  }
  const bool accumulate = p->accumulate;
  UNROLL for (int r = 0; r < rows; r++, c += c_step) {
    UNROLL for (int64_t v = 0; v < vectors; v++)
        vstore(c + v * LANES, accumulate ? sums[r][v] + vload(c + v * LANES) : sums[r][v]);
  }
}

/* The edges are left to the plain product, as is an odd depth. */
static void prefetching_product(const nntc_product *shared) {
  nntc_product p = *shared;
  const int64_t tiles = nntc_ceil_div(p.rows, NNTC_TILE_ROWS), fives = tiles * NNTC_TILE_ROWS - p.rows,
                columns = p.columns / PANEL_WIDTH * PANEL_WIDTH;
  if (!columns || p.depth % 2 || fives > tiles) {
    product(shared);
    return;
  }
  const int64_t steps = tiles * (columns / PANEL_WIDTH) * (p.depth / 2);
  prefetch_cursor cursors[2];
  UNROLL for (int i = 0; i < 2; i++) {
    const int64_t bytes = nntc_ceil_div(p.ahead[i].floats * (int64_t)sizeof(float), steps);
    cursors[i] = (prefetch_cursor){(uintptr_t)(p.ahead[i].data ? p.ahead[i].data : p.b),
                                   (uintptr_t)nntc_min(bytes, NNTC_VECTOR_ALIGNMENT)};
  }
  int64_t row = 0;
  for (; row < p.rows - 5 * fives; row += NNTC_TILE_ROWS) {
    for (int64_t column = 0; column < columns; column += PANEL_WIDTH)
      prefetching_tile(&p, cursors, row, column, NNTC_TILE_ROWS, TILE_VECTORS);
  }
  for (; row < p.rows; row += 5) {
    for (int64_t column = 0; column < columns; column += PANEL_WIDTH)
      prefetching_tile(&p, cursors, row, column, 5, TILE_VECTORS);
  }
  if (columns == p.columns) return;
  nntc_product rest = *shared;
  rest.columns -= columns;
  rest.b += columns / PANEL_WIDTH * p.panel_step;
  rest.c += columns;
  if (rest.bias) rest.bias += columns;
  rest.ahead[0] = rest.ahead[1] = (nntc_prefetch_range){0};
  product(&rest);
}

#endif

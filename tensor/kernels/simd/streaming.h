/* A product of few rows whose packed right operand comes from beyond the near caches. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_STREAMING_H
#define NNTC_TENSOR_KERNELS_SIMD_STREAMING_H

#include "tensor/kernels/simd/product.h"

/* Each step prefetches a little of `ahead`, since with so few rows a burst between tiles would not be hidden. */
INLINE void streaming_tile(const nntc_product *p, int64_t row, int64_t column, const float *ahead, int64_t ahead_step,
                           int rows) {
  const int64_t a_row = p->a.row_step;
  const float *a = p->a.data + row * a_row, *b = p->b + column / PANEL_WIDTH * p->panel_step;
  tile_sums sums;
  UNROLL for (int64_t v = 0; v < TILE_VECTORS; v++) {
    const vfloat bias = p->bias ? vload(p->bias + column + v * LANES) : VZERO;
    UNROLL for (int r = 0; r < rows; r++) sums[r][v] = bias;
  }
  for (const float *end = a + p->depth; a < end; a++, b += PANEL_WIDTH, ahead += ahead_step) {
    UNROLL for (int i = 0; i < PANEL_WIDTH; i += 2 * NNTC_FLOATS_PER_LINE) prefetch(ahead, i);
    vfloat right[TILE_VECTORS];
    UNROLL for (int64_t v = 0; v < TILE_VECTORS; v++) right[v] = vload(b + v * LANES);
    UNROLL for (int r = 0; r < rows; r++) {
      const vfloat x = vsplat(a[r * a_row]);
      UNROLL for (int v = 0; v < TILE_VECTORS; v++) sums[r][v] = vfma(x, right[v], sums[r][v]);
    }
  }
  float *c_rows[NNTC_TILE_ROWS];
  UNROLL for (int r = 0; r < rows; r++) c_rows[r] = p->c + (row + r) * p->c_step + column;
  store_sums(sums, c_rows, 0, PANEL_WIDTH, p->accumulate, false, rows, TILE_VECTORS);
}

/* All rows pass one panel before the next, and share out its prefetching. A single tile of rows gains nothing from
 * that, so it is left to the plain product, as is a last panel that is not whole. */
static void streaming_product(const nntc_product *p, bool descending) {
  const int64_t tiles = nntc_ceil_div(p->rows, NNTC_TILE_ROWS), low = p->rows / tiles, higher = p->rows % tiles;
  const int64_t panels = tiles > 1 && low >= 4 ? p->columns / PANEL_WIDTH : 0, step = PANEL_WIDTH / tiles;
  for (int64_t i = 0; i < panels; i++) {
    const int64_t panel = descending ? panels - 1 - i : i, column = panel * PANEL_WIDTH;
    const float *ahead = p->b + nntc_clamp(descending ? panel - 1 : panel + 1, 0, panels - 1) * p->panel_step;
    for (int64_t tile = 0, row = 0, rows; tile < tiles; tile++, row += rows, ahead += step * p->depth) {
      rows = low + (tile < higher);
      if (rows == 6) {
        streaming_tile(p, row, column, ahead, step, 6);
      } else if (rows == 5) {
        streaming_tile(p, row, column, ahead, step, 5);
      } else {
        streaming_tile(p, row, column, ahead, step, 4);
      }
    }
  }
  const int64_t done = panels * PANEL_WIDTH;
  if (done == p->columns) return;
  nntc_product rest = *p;
  rest.columns -= done;
  rest.b += panels * p->panel_step;
  rest.c += done;
  if (rest.bias) rest.bias += done;
  product(&rest);
}

#endif

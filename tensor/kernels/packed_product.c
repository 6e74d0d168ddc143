#include "tensor/kernels/packed_product.h"

enum { BLOCK_FLOATS = 32768 }; /* Of b, which stays in the second-level cache while all rows pass it. */

nntc_panels nntc_pack_matrix(const nntc_kernels *kernels, float *memory, nntc_matrix b, int64_t depth,
                             int64_t columns) {
  const nntc_panels panels = nntc_panels_for(kernels, memory, depth, columns);
  kernels->pack(&panels, 0, depth, b);
  return panels;
}

void nntc_multiply_packed(const nntc_kernels *kernels, nntc_packed_product product) {
  const nntc_panels *b = &product.b;
  const int64_t block = b->depth * b->columns <= BLOCK_FLOATS
                            ? b->columns
                            : nntc_even_block(b->columns, BLOCK_FLOATS / b->depth, b->width);
  for (int64_t column = 0; column < b->columns; column += block) {
    const nntc_tile_job job = {
        .b = {b->data + column * b->depth, b->depth, nntc_min(block, b->columns - column), b->width},
        .outer = {.count = 1},
        .inner = {.count = 1},
        .depth = b->depth,
        .a_step = product.a.column_step,
        .bias = product.bias ? product.bias + column : NULL,
        .accumulate = product.accumulate};
    for (int64_t row = 0; row < product.rows; row += NNTC_TILE_ROWS) {
      const int64_t count = nntc_min(NNTC_TILE_ROWS, product.rows - row);
      const float *a[NNTC_TILE_ROWS];
      float *c[NNTC_TILE_ROWS];
      for (int64_t r = 0; r < count; r++) {
        a[r] = product.a.data + (row + r) * product.a.row_step;
        c[r] = product.c + (row + r) * product.c_row_step + column;
      }
      kernels->tile(&job, a, c, count);
    }
  }
}

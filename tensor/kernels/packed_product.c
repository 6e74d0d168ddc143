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
    nntc_product part = {.rows = product.rows,
                         .columns = nntc_min(block, b->columns - column),
                         .depth = product.depth ? product.depth : b->depth,
                         .a = product.a,
                         .b = b->data + column * b->depth,
                         .b_step = b->width,
                         .panel_step = b->width * b->depth,
                         .c = product.c + column,
                         .c_step = product.c_row_step,
                         .bias = product.bias ? product.bias + column : NULL,
                         .accumulate = product.accumulate};
    if (!column) {
      part.ahead[0] = product.ahead[0];
      part.ahead[1] = product.ahead[1];
    }
    nntc_run_product(kernels, product.bf16, &part);
  }
}

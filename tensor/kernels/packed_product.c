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
    kernels->product(&(nntc_product){
        product.rows, nntc_min(block, b->columns - column), b->depth, product.a, b->data + column * b->depth, b->width,
        b->width * b->depth, product.c + column, product.c_row_step, product.bias ? product.bias + column : NULL,
        product.accumulate,
        .ahead = {column ? (nntc_runs){0} : product.ahead[0], column ? (nntc_runs){0} : product.ahead[1]}});
  }
}

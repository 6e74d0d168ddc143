/* A product on one thread whose right operand is packed once and used many times, as in attention and recurrence. */
#ifndef NNTC_TENSOR_KERNELS_PACKED_PRODUCT_H
#define NNTC_TENSOR_KERNELS_PACKED_PRODUCT_H

#include "tensor/kernels/gemm.h"

/* Packs b into `memory`, which must hold nntc_panels_floats(kernels, depth, columns) floats. */
nntc_panels nntc_pack_matrix(const nntc_kernels *kernels, float *memory, nntc_matrix b, int64_t depth, int64_t columns);

/* c = a * b + bias, or c += that. */
typedef struct {
  int64_t rows;
  nntc_matrix a;
  nntc_panels b;
  float *c;
  int64_t c_row_step;
  const float *bias; /* May be null. */
  bool accumulate;
  nntc_prefetch_range ahead[2];  /* Prefetched meanwhile. */
  int64_t depth;                 /* Unless it is 0, only so many rows of b take part. */
  const nntc_bf16_kernels *bf16; /* Unless it is null, these multiply, and b is in the form that they convert to. */
} nntc_packed_product;

void nntc_multiply_packed(const nntc_kernels *kernels, nntc_packed_product product);

#endif

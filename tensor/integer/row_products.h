/* Products of a few rows of floats with a matrix in a binary code, straight from its bytes. */
#ifndef NNTC_TENSOR_INTEGER_ROW_PRODUCTS_H
#define NNTC_TENSOR_INTEGER_ROW_PRODUCTS_H

#include "tensor/kernels/gemm.h"
#include "tensor/tensor.h"

/* The weight is [columns, depth], and stands for gemm->b. With more rows, it is faster to decode it once. */
bool nntc_row_products_suit(const nntc_gemm *gemm, const nntc_tensor *weight);

void nntc_row_products_run(const nntc_device *device, const nntc_gemm *gemm, const nntc_tensor *weight);

#endif

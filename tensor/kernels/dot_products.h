/* Products of a few rows of floats with a matrix, straight from its bytes. With more rows, it is faster to decode and
 * pack the matrix once. The weight is [columns, depth], and stands for gemm->b. */
#ifndef NNTC_TENSOR_KERNELS_DOT_PRODUCTS_H
#define NNTC_TENSOR_KERNELS_DOT_PRODUCTS_H

#include "tensor/kernels/gemm.h"
#include "tensor/tensor.h"

/* Whether a kernel reads the weight in place. Any other is decoded as it goes, once for each row. */
bool nntc_has_dot_kernel(const nntc_tensor *weight);

size_t nntc_dot_products_scratch_bytes(const nntc_tensor *weight, int64_t rows);

/* gemm->a is row-major. */
void nntc_dot_products_run(const nntc_device *device, const nntc_gemm *gemm, const nntc_tensor *weight, void *scratch);

#endif

/* OpenBLAS starts threads and reserves memory as it loads, so it is not linked but opened on first use. */
#ifndef NNTC_TENSOR_KERNELS_OPENBLAS_H
#define NNTC_TENSOR_KERNELS_OPENBLAS_H

#include "base/error.h"
#include "tensor/kernels/kernels.h"

typedef struct nntc_openblas nntc_openblas;

/* It stays loaded for the life of the process. */
nntc_status nntc_openblas_load(const nntc_openblas **blas);

/* True if the application had loaded it first. Its thread count is then left alone, and one call at a time is made. */
bool nntc_openblas_has_own_threads(const nntc_openblas *blas);

/* c = a * b, or c += a * b. All sizes and steps fit an int. */
void nntc_openblas_multiply(const nntc_openblas *blas, int64_t rows, int64_t columns, int64_t depth, nntc_matrix a,
                            nntc_matrix b, float *c, int64_t c_step, bool accumulate);

#endif

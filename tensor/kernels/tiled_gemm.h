/* A matrix product whose result is handed over a tile at a time, while that is in the cache, and is never whole. */
#ifndef NNTC_TENSOR_KERNELS_TILED_GEMM_H
#define NNTC_TENSOR_KERNELS_TILED_GEMM_H

#include "tensor/kernels/gemm.h"

enum { NNTC_TILED_GEMM_UNIT = 128 }; /* Tiles start at multiples of this many columns. */

/* Takes part of one row of the result, whose first element has that index in the whole. Threads call it at once. */
typedef void nntc_result_fn(const void *context, int64_t index, const float *values, int64_t count);

/* The product has plain operands, and no c or bias. */
size_t nntc_tiled_gemm_scratch_bytes(const nntc_device *device, const nntc_gemm *gemm);
void nntc_tiled_gemm_run(const nntc_device *device, const nntc_gemm *gemm, void *scratch, nntc_result_fn *take,
                         const void *context);

#endif

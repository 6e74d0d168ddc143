/* Tensors that share one block of memory: those that are never alive together reuse each other's bytes, whatever their
 * dtypes. Request them all, plan, then allocate. */
#ifndef NNTC_TENSOR_POOL_H
#define NNTC_TENSOR_POOL_H

#include "nntc/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nntc_tensor_pool nntc_tensor_pool;

NNTC_API nntc_status nntc_tensor_pool_create(const nntc_context *context, nntc_tensor_pool **pool);

/* The block lasts until its tensors are destroyed too. */
NNTC_API void nntc_tensor_pool_destroy(nntc_tensor_pool *pool);

/* The tensor is alive from step `first` through step `last`, counted from 0, and holds nothing useful until it is
 * written. The caller destroys it. Its scales, if any, are kept outside the block. */
NNTC_API nntc_status nntc_tensor_pool_request(nntc_tensor_pool *pool, const char *dtype, const nntc_shape *shape,
                                              nntc_layout layout, int32_t first, int32_t last, nntc_tensor **tensor);

/* The size of the block for the requests so far. */
NNTC_API nntc_status nntc_tensor_pool_plan(nntc_tensor_pool *pool, size_t *bytes);

/* Gives the tensors their memory. No request may follow. */
NNTC_API nntc_status nntc_tensor_pool_allocate(nntc_tensor_pool *pool);

#ifdef __cplusplus
}
#endif
#endif

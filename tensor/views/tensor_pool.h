/* Public tensors placed by the planner. nntc/tensor_pool.h says what each function does. */
#ifndef NNTC_TENSOR_VIEWS_TENSOR_POOL_H
#define NNTC_TENSOR_VIEWS_TENSOR_POOL_H

#include "memory/planner.h"
#include "nntc/tensor_pool.h"
#include "tensor/views/handle.h"

/* Start one with {.region.context = context}. */
struct nntc_tensor_pool {
  nntc_region region;
  NNTC_LIST(nntc_request) requests;
  NNTC_LIST(nntc_handle *) members; /* Shares of its own, so that the caller may destroy a tensor at any time. */
  size_t *offsets;                  /* Null until planned, and again after a request. */
  size_t bytes;
  bool is_allocated;
};

nntc_status nntc_pool_add_tensor(nntc_tensor_pool *pool, const nntc_tensor *raw, int32_t first, int32_t last,
                                 nntc_handle **tensor);
nntc_status nntc_pool_place_tensors(nntc_tensor_pool *pool);
nntc_status nntc_pool_allocate_tensors(nntc_tensor_pool *pool);
void nntc_pool_release_tensors(nntc_tensor_pool *pool);

#endif

#include "tensor/views/tensor_pool.h"

enum { LAST_STEP = 1 << 20 }; /* The planner keeps a number for each step. */

nntc_status nntc_pool_add_tensor(nntc_tensor_pool *pool, const nntc_tensor *raw, int32_t first, int32_t last,
                                 nntc_handle **tensor) {
  if (pool->is_allocated) return NNTC_FAIL(NNTC_BAD_CALL, "the pool is already allocated");
  if (first < 0 || last < first || last > LAST_STEP) {
    return NNTC_FAIL(NNTC_BAD_CALL, "steps %d through %d are no lifespan: they must ascend, within 0 to %d", first,
                     last, LAST_STEP);
  }
  const size_t bytes = nntc_tensor_bytes(raw), count = pool->members.count;
  const nntc_request request = {bytes, nntc_alignment_for(bytes, raw->dtype->alignment), first, last};
  nntc_handle *member;
  NNTC_TRY(nntc_handle_adopt(pool->region.context, raw, &member));
  pool->offsets = NULL;
  nntc_status status = NNTC_APPEND(&pool->region, &pool->requests, request);
  if (status != NNTC_OK) goto fail;
  status = NNTC_APPEND(&pool->region, &pool->members, member);
  if (status != NNTC_OK) goto fail;
  *tensor = nntc_handle_retain(member->storage);
  return NNTC_OK;
fail:
  pool->requests.count = pool->members.count = count;
  nntc_handle_destroy(member);
  return status;
}

nntc_status nntc_pool_place_tensors(nntc_tensor_pool *pool) {
  if (pool->offsets) return NNTC_OK;
  size_t *offsets = NNTC_NEW(&pool->region, size_t, pool->requests.count);
  if (!offsets) return NNTC_NO_MEMORY;
  nntc_placement placement;
  NNTC_TRY(nntc_plan_offsets(&nntc_planner_search, pool->region.context, pool->requests.items, pool->requests.count,
                             offsets, &placement));
  pool->offsets = offsets;
  pool->bytes = placement.bytes;
  return NNTC_OK;
}

nntc_status nntc_pool_allocate_tensors(nntc_tensor_pool *pool) {
  if (pool->is_allocated) return NNTC_OK;
  NNTC_TRY(nntc_pool_place_tensors(pool));
  const nntc_tensor bytes = {.shape = NNTC_SHAPE((int64_t)pool->bytes), .dtype = &nntc_dtype_bool};
  nntc_handle *block;
  NNTC_TRY(nntc_handle_create(pool->region.context, &bytes, &block));
  for (size_t i = 0; i < pool->members.count; i++) {
    nntc_handle *member = pool->members.items[i];
    member->storage->pool_block = nntc_handle_retain(block->storage);
    member->tensor.data = (char *)block->tensor.data + pool->offsets[i];
  }
  nntc_handle_destroy(block);
  pool->is_allocated = true;
  return NNTC_OK;
}

void nntc_pool_release_tensors(nntc_tensor_pool *pool) {
  for (size_t i = 0; i < pool->members.count; i++) nntc_handle_destroy(pool->members.items[i]);
  nntc_region_release(&pool->region);
}

#include "tensor/views/tensor_pool.h"

#include "api/handles.h"

nntc_status nntc_tensor_pool_create(const nntc_context *context, nntc_tensor_pool **pool) {
  NNTC_REQUIRE_PLACE_FOR(pool);
  context = nntc_context_or_default(context);
  *pool = nntc_allocate(context, sizeof **pool);
  if (!*pool) return NNTC_NO_MEMORY;
  **pool = (nntc_tensor_pool){.region.context = context};
  return NNTC_OK;
}

void nntc_tensor_pool_destroy(nntc_tensor_pool *pool) {
  if (!pool) return;
  nntc_pool_release_tensors(pool);
  nntc_release(pool->region.context, pool);
}

nntc_status nntc_tensor_pool_request(nntc_tensor_pool *pool, const char *dtype, const nntc_shape *shape,
                                     nntc_layout layout, int32_t first, int32_t last, nntc_tensor **tensor) {
  NNTC_REQUIRE_PLACE_FOR(tensor);
  NNTC_REQUIRE(pool && dtype && shape, "the pool, the dtype or the shape is null");
  nntc_tensor raw;
  NNTC_TRY(nntc_describe_raw(pool->region.context, dtype, shape, layout, &raw));
  nntc_handle *handle = NULL;
  NNTC_TRY(nntc_pool_add_tensor(pool, &raw, first, last, &handle));
  *tensor = nntc_handle_tensor(handle);
  return NNTC_OK;
}

nntc_status nntc_tensor_pool_plan(nntc_tensor_pool *pool, size_t *bytes) {
  NNTC_REQUIRE_GIVEN(pool);
  NNTC_REQUIRE_GIVEN(bytes);
  NNTC_TRY(nntc_pool_place_tensors(pool));
  *bytes = pool->bytes;
  return NNTC_OK;
}

nntc_status nntc_tensor_pool_allocate(nntc_tensor_pool *pool) {
  NNTC_REQUIRE_GIVEN(pool);
  return nntc_pool_allocate_tensors(pool);
}

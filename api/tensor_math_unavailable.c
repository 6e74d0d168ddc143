/* The calls of nntc/tensor_math.h and nntc/tensor_pool.h in a build without -Dtensor_math. */
#include "base/error.h"
#include "nntc/tensor_math.h"
#include "nntc/tensor_pool.h"

static nntc_status refuse(void) {
  return NNTC_FAIL(NNTC_BAD_CALL, "this build has no tensor arithmetic or pools; build with -Dtensor_math=enabled");
}

nntc_status nntc_tensor_combine(nntc_tensor *result, const nntc_tensor *a, nntc_operator op, const nntc_tensor *b) {
  return refuse();
}

nntc_status nntc_tensor_reduce(nntc_tensor *result, nntc_reducer reducer, const nntc_tensor *x) { return refuse(); }

nntc_status nntc_tensor_argmax(const nntc_tensor *x, int32_t axis, int64_t *indices, size_t count) { return refuse(); }

nntc_status nntc_tensor_matmul(nntc_tensor *result, const nntc_tensor *a, const nntc_tensor *b) { return refuse(); }

nntc_status nntc_tensor_fill_uniform(nntc_tensor *tensor, float low, float high, uint64_t seed) { return refuse(); }

nntc_status nntc_tensor_fill_normal(nntc_tensor *tensor, float mean, float deviation, uint64_t seed) {
  return refuse();
}

nntc_status nntc_tensor_pool_create(const nntc_context *context, nntc_tensor_pool **pool) {
  if (pool) *pool = NULL;
  return refuse();
}

void nntc_tensor_pool_destroy(nntc_tensor_pool *pool) {}

nntc_status nntc_tensor_pool_request(nntc_tensor_pool *pool, const char *dtype, const nntc_shape *shape,
                                     nntc_layout layout, int32_t first, int32_t last, nntc_tensor **tensor) {
  if (tensor) *tensor = NULL;
  return refuse();
}

nntc_status nntc_tensor_pool_plan(nntc_tensor_pool *pool, size_t *bytes) { return refuse(); }

nntc_status nntc_tensor_pool_allocate(nntc_tensor_pool *pool) { return refuse(); }

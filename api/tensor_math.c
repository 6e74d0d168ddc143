#include <math.h>

#include "api/handles.h"
#include "base/random.h"
#include "tensor/views/arithmetic.h"

#define REQUIRE_FLOATS(tensor)                                                                         \
  do {                                                                                                 \
    NNTC_REQUIRE_MEMORY(tensor);                                                                       \
    NNTC_REQUIRE(nntc_dtype_is_float((tensor)->dtype), #tensor " is quantized or integer, not float"); \
  } while (0)

nntc_status nntc_tensor_combine(nntc_tensor *result, const nntc_tensor *a, nntc_operator op, const nntc_tensor *b) {
  REQUIRE_FLOATS(result);
  REQUIRE_FLOATS(a);
  REQUIRE_FLOATS(b);
  NNTC_REQUIRE((unsigned)op <= NNTC_DIVIDE, "there is no such operator");
  return nntc_combine(nntc_handle_of(result), *nntc_view_of(a), op, *nntc_view_of(b));
}

nntc_status nntc_tensor_reduce(nntc_tensor *result, nntc_reducer reducer, const nntc_tensor *x) {
  REQUIRE_FLOATS(result);
  REQUIRE_FLOATS(x);
  NNTC_REQUIRE((unsigned)reducer <= NNTC_MAX, "there is no such reducer");
  return nntc_reduce(nntc_handle_of(result), reducer, *nntc_view_of(x));
}

nntc_status nntc_tensor_argmax(const nntc_tensor *x, int32_t axis, int64_t *indices, size_t count) {
  REQUIRE_FLOATS(x);
  NNTC_REQUIRE_GIVEN(indices);
  return nntc_argmax(*nntc_view_of(x), axis, indices, count);
}

nntc_status nntc_tensor_matmul(nntc_tensor *result, const nntc_tensor *a, const nntc_tensor *b) {
  REQUIRE_FLOATS(result);
  REQUIRE_FLOATS(a);
  REQUIRE_FLOATS(b);
  return nntc_matmul(nntc_handle_of(result), *nntc_view_of(a), *nntc_view_of(b));
}

nntc_status nntc_tensor_fill_uniform(nntc_tensor *tensor, float low, float high, uint64_t seed) {
  REQUIRE_FLOATS(tensor);
  NNTC_REQUIRE(isfinite(low) && isfinite(high) && low <= high, "the limits must be finite and ascend");
  nntc_fill_random(nntc_view_of(tensor), nntc_random_uniform, low, (double)high - low, seed);
  return NNTC_OK;
}

nntc_status nntc_tensor_fill_normal(nntc_tensor *tensor, float mean, float deviation, uint64_t seed) {
  REQUIRE_FLOATS(tensor);
  NNTC_REQUIRE(isfinite(mean) && isfinite(deviation) && deviation >= 0,
               "both must be finite, and the deviation at least 0");
  nntc_fill_random(nntc_view_of(tensor), nntc_random_normal, mean, deviation, seed);
  return NNTC_OK;
}

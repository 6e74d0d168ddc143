#include <math.h>

#include "api/handles.h"
#include "tensor/integer/fixed_point.h"

nntc_status nntc_activation_code_range(float scale, int32_t zero_point, float real_min, float real_max,
                                       nntc_code_range limits, nntc_code_range *range) {
  NNTC_REQUIRE_GIVEN(range);
  NNTC_REQUIRE(scale > 0 && isfinite(scale), "the scale must be finite and above zero");
  NNTC_REQUIRE(real_min <= real_max && limits.min <= limits.max, "a minimum is NaN, or above its maximum");
  *range = nntc_clamped_codes(scale, zero_point, (nntc_interval){real_min, real_max}, limits);
  return NNTC_OK;
}

nntc_status nntc_affine_from_range(float min, float max, nntc_code_range limits, bool symmetric, nntc_affine *affine) {
  NNTC_REQUIRE_GIVEN(affine);
  NNTC_REQUIRE(isfinite(min) && isfinite(max) && min <= max, "the range must be finite, with its minimum first");
  NNTC_REQUIRE(limits.min < limits.max, "the limits must hold at least two codes");
  NNTC_REQUIRE(!symmetric || (limits.min < 0 && limits.max > 0), "symmetric codes need both signs");
  *affine = nntc_fit_affine((nntc_interval){min, max}, limits, symmetric);
  return NNTC_OK;
}

/* The arithmetic of integer inference, in which a real value is scale * (code - zero_point). */
#ifndef NNTC_FIXED_POINT_H
#define NNTC_FIXED_POINT_H

#include <stdbool.h>
#include <stdint.h>

#include "nntc/status.h"

#ifdef __cplusplus
extern "C" {
#endif

/* mantissa * 2^(exponent - 31). Either both are 0, or the mantissa's magnitude is at least 2^30 and the exponent lies
 * in -31..30. */
typedef struct nntc_multiplier {
  int32_t mantissa, exponent;
} nntc_multiplier;

/* The nearest multiplier. NaN and what needs an exponent below -31 give 0; magnitudes from 2^30 give the largest. */
NNTC_API nntc_multiplier nntc_multiplier_from_real(double real);

/* The same, but anything below 1e-6 gives 0, as in TensorFlow Lite's converter. No kernel uses it. */
NNTC_API nntc_multiplier nntc_multiplier_from_real_flushed(double real);

/* The exact product, rounded once with ties upward, as every kernel does. It saturates. */
NNTC_API int32_t nntc_multiplier_apply(nntc_multiplier multiplier, int64_t x);

typedef struct nntc_code_range {
  int32_t min, max;
} nntc_code_range;

/* The codes within a type's limits that a clamp to real_min..real_max leaves. An infinite bound is none. */
NNTC_API nntc_status nntc_activation_code_range(float scale, int32_t zero_point, float real_min, float real_max,
                                                nntc_code_range limits, nntc_code_range *range);

typedef struct nntc_affine {
  float scale;
  int32_t zero_point;
  float min, max; /* The range, nudged so that zero falls on a code. */
} nntc_affine;

/* Parameters for values in min..max, widened to hold zero, and a type whose codes have those limits. Symmetric ones
 * have the zero point 0 and a scale of at least 1e-8; the others a scale of at least 1e-5. */
NNTC_API nntc_status nntc_affine_from_range(float min, float max, nntc_code_range limits, bool symmetric,
                                            nntc_affine *affine);

#ifdef __cplusplus
}
#endif
#endif

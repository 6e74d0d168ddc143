/* Optimizer steps: clipping, decay, moments and the weight itself in one pass. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_UPDATE_H
#define NNTC_TENSOR_KERNELS_SIMD_UPDATE_H

#include <float.h>

#include "tensor/kernels/kernels.h"
#include "tensor/kernels/simd/vector.h"

INLINE vfloat effective_gradient(const nntc_update_step *step, vfloat gradient, vfloat weight) {
  return vfma(weight, vsplat(step->decay), gradient * step->clip);
}

INLINE bool all_lanes(vint mask) { return vsum(vkeep(~mask, vsplat(1))) == 0; }

static bool sgd(const nntc_update_step *step, float *weight, float *velocity, const float *gradient, int64_t count) {
  const nntc_update_step s = *step;
  vint all_finite = VZERO == 0;
  for (int64_t i = 0; i < count; i += LANES) {
    const int64_t left = count - i;
    const vfloat w = vload_n(weight + i, left), old_velocity = velocity ? vload_n(velocity + i, left) : VZERO;
    vfloat g = effective_gradient(&s, vload_n(gradient + i, left), w);
    if (velocity) g = vfma(old_velocity, vsplat(s.momentum), g);
    const vfloat updated = vfma(g, vsplat(-s.learning_rate), w);
    const vint finite = vabs(updated) <= FLT_MAX; /* Then so is g. */
    all_finite &= finite;
    if (velocity) vstore_n(velocity + i, vselect(finite, g, old_velocity), left);
    vstore_n(weight + i, vselect(finite, updated, w), left);
  }
  return all_lanes(all_finite);
}

static bool adam(const nntc_update_step *step, float *weight, float *first, float *second, const float *gradient,
                 int64_t count) {
  const float largest_moment = 0x1p126f; /* Every moment_dtype holds it. The first moment is far smaller. */
  const nntc_update_step s = *step;
  vint all_finite = VZERO == 0;
  for (int64_t i = 0; i < count; i += LANES) {
    const int64_t left = count - i;
    const vfloat w = vload_n(weight + i, left), g = effective_gradient(&s, vload_n(gradient + i, left), w);
    const vfloat old_m = vload_n(first + i, left), old_v = vload_n(second + i, left);
    const vfloat m = vfma(old_m, vsplat(s.momentum), g * s.first_gain);
    const vfloat v = vfma(old_v, vsplat(s.beta2), g * s.second_gain * g);
    const vfloat updated = vfma(m / (vsqrt(v) + s.epsilon), vsplat(-s.learning_rate), w * s.shrink);
    const vint finite = (vabs(updated) <= FLT_MAX) & (v <= largest_moment);
    all_finite &= finite;
    vstore_n(first + i, vselect(finite, m, old_m), left);
    vstore_n(second + i, vselect(finite, v, old_v), left);
    vstore_n(weight + i, vselect(finite, updated, w), left);
  }
  return all_lanes(all_finite);
}

#endif

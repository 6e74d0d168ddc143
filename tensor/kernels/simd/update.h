/* Optimizer steps: clipping, decay, moments and the weight itself in one pass. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_UPDATE_H
#define NNTC_TENSOR_KERNELS_SIMD_UPDATE_H

#include "tensor/kernels/kernels.h"
#include "tensor/kernels/simd/vector.h"

INLINE vfloat effective_gradient(const nntc_update_step *step, vfloat gradient, vfloat weight) {
  return vfma(weight, vsplat(step->decay), gradient * step->clip);
}

static void sgd(const nntc_update_step *step, float *weight, float *velocity, const float *gradient, int64_t count) {
  const nntc_update_step s = *step;
  for (int64_t i = 0; i < count; i += LANES) {
    const int64_t left = count - i;
    const vfloat w = vload_n(weight + i, left);
    vfloat g = effective_gradient(&s, vload_n(gradient + i, left), w);
    if (velocity) {
      g = vfma(vload_n(velocity + i, left), vsplat(s.momentum), g);
      vstore_n(velocity + i, g, left);
    }
    vstore_n(weight + i, vfma(g, vsplat(-s.learning_rate), w), left);
  }
}

static void adam(const nntc_update_step *step, float *weight, float *first, float *second, const float *gradient,
                 int64_t count) {
  const nntc_update_step s = *step;
  for (int64_t i = 0; i < count; i += LANES) {
    const int64_t left = count - i;
    const vfloat w = vload_n(weight + i, left), g = effective_gradient(&s, vload_n(gradient + i, left), w);
    const vfloat m = vfma(vload_n(first + i, left), vsplat(s.momentum), g * s.first_gain);
    const vfloat v = vfma(vload_n(second + i, left), vsplat(s.beta2), g * s.second_gain * g);
    vstore_n(first + i, m, left);
    vstore_n(second + i, v, left);
    vstore_n(weight + i, vfma(m / (vsqrt(v) + s.epsilon), vsplat(-s.learning_rate), w * s.shrink), left);
  }
}

#endif

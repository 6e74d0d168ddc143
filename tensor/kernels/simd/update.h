/* Optimizer steps: clipping, decay, moments and the weight itself in one pass. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_UPDATE_H
#define NNTC_TENSOR_KERNELS_SIMD_UPDATE_H

#include "tensor/kernels/kernels.h"
#include "tensor/kernels/simd/vector.h"

INLINE vfloat effective_gradient(const nntc_update_step *step, vfloat gradient, vfloat weight) {
  return vfma(weight, vsplat(step->decay), gradient * step->clip);
}

INLINE bool overflows(vfloat v) { return __builtin_expect(vany_nan(v * 0), 0); }

INLINE bool sgd_vector(const nntc_update_step *s, float *weight, float *velocity, const float *gradient, int64_t at,
                       int64_t left) {
  const vfloat w = vload_n(weight + at, left);
  vfloat g = effective_gradient(s, vload_n(gradient + at, left), w);
  if (velocity) g = vfma(vload_n(velocity + at, left), vsplat(s->momentum), g);
  const vfloat updated = vfma(g, vsplat(-s->learning_rate), w);
  if (overflows(updated)) return false; /* It does whenever g does. */
  if (velocity) vstore_n(velocity + at, g, left);
  vstore_n(weight + at, updated, left);
  return true;
}

/* Keeping the tail out of the loops pays for their test of overflow. */
static bool sgd(const nntc_update_step *step, float *weight, float *velocity, const float *gradient, int64_t count) {
  const nntc_update_step s = *step;
  const int64_t whole = count - count % LANES;
  for (int64_t i = 0; !velocity && i < whole; i += LANES) {
    if (!sgd_vector(&s, weight, NULL, gradient, i, LANES)) return false;
  }
  for (int64_t i = 0; velocity && i < whole; i += LANES) {
    if (!sgd_vector(&s, weight, velocity, gradient, i, LANES)) return false;
  }
  return whole == count || sgd_vector(&s, weight, velocity, gradient, whole, count % LANES);
}

INLINE bool adam_vector(const nntc_update_step *s, float *weight, float *first, float *second, const float *gradient,
                        int64_t left) {
  const vfloat w = vload_n(weight, left), g = effective_gradient(s, vload_n(gradient, left), w);
  const vfloat m = vfma(vload_n(first, left), vsplat(s->momentum), g * s->first_gain);
  const vfloat v = vfma(vload_n(second, left), vsplat(s->beta2), g * s->second_gain * g);
  const vfloat updated = vfma(m / (vsqrt(v) + s->epsilon), vsplat(-s->learning_rate), w * s->decay_factor);
  /* The factor keeps v below 2^126, which every moment_dtype holds. m is then far smaller. */
  if (overflows(vfma(v, vsplat(4), updated))) return false;
  vstore_n(first, m, left);
  vstore_n(second, v, left);
  vstore_n(weight, updated, left);
  return true;
}

static bool adam(const nntc_update_step *step, float *weight, float *first, float *second, const float *gradient,
                 int64_t count) {
  const nntc_update_step s = *step;
  int64_t i = 0;
  for (; i < count - count % LANES; i += LANES) {
    if (!adam_vector(&s, weight + i, first + i, second + i, gradient + i, LANES)) return false;
  }
  return i == count || adam_vector(&s, weight + i, first + i, second + i, gradient + i, count % LANES);
}

#endif

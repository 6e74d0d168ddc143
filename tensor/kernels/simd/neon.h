/* NEON's intrinsics. On 32-bit Arm it adds those of AArch64 that the kernels use, so that one source serves both. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_NEON_H
#define NNTC_TENSOR_KERNELS_SIMD_NEON_H

#include <arm_neon.h>

#ifndef __aarch64__
#define NEON_INLINE static inline __attribute__((always_inline))

NEON_INLINE float32x4_t vzip1q_f32(float32x4_t a, float32x4_t b) { return vzipq_f32(a, b).val[0]; }
NEON_INLINE float32x4_t vzip2q_f32(float32x4_t a, float32x4_t b) { return vzipq_f32(a, b).val[1]; }

/* NEON has only estimates of roots here, so these go through the scalar unit. */
NEON_INLINE float32x4_t vsqrtq_f32(float32x4_t v) {
  return (float32x4_t){__builtin_sqrtf(v[0]), __builtin_sqrtf(v[1]), __builtin_sqrtf(v[2]), __builtin_sqrtf(v[3])};
}

NEON_INLINE float vmaxvq_f32(float32x4_t v) {
  const float32x2_t pair = vpmax_f32(vget_low_f32(v), vget_high_f32(v));
  return vget_lane_f32(vpmax_f32(pair, pair), 0);
}

NEON_INLINE int32x4_t vpaddq_s32(int32x4_t a, int32x4_t b) {
  return vcombine_s32(vpadd_s32(vget_low_s32(a), vget_high_s32(a)), vpadd_s32(vget_low_s32(b), vget_high_s32(b)));
}

NEON_INLINE int32x4_t vmull_high_s16(int16x8_t a, int16x8_t b) { return vmull_s16(vget_high_s16(a), vget_high_s16(b)); }

#endif
#endif

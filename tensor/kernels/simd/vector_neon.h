/* NEON: AArch64's 32 registers hold a tile of 6 by 4 vectors, and the 16 of 32-bit Arm one of 6 by 2. See vector.h. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_VECTOR_NEON_H
#define NNTC_TENSOR_KERNELS_SIMD_VECTOR_NEON_H

#include "tensor/kernels/simd/neon.h"

#define ISA_NAME "neon"
#define ISA_KERNELS nntc_kernels_neon
#ifdef __aarch64__
enum { LANES = 4, TILE_VECTORS = 4, SQUARE = 4 };
#else
enum { LANES = 4, TILE_VECTORS = 2, SQUARE = 4 };
#endif

typedef float vfloat __attribute__((vector_size(16)));
typedef int32_t vint __attribute__((vector_size(16)));

#ifdef __aarch64__
/* Given a splat, compilers multiply by a lane of the scalar's own register. */
INLINE vfloat vfma(vfloat a, vfloat b, vfloat c) { return vfmaq_f32(c, a, b); }
#else
/* It rounds the product, as the portable table does. Cortex-A8 and A9 have no fused form. */
INLINE vfloat vfma(vfloat a, vfloat b, vfloat c) { return vmlaq_f32(c, a, b); }
#endif

INLINE vfloat vmax(vfloat a, vfloat b) { return vmaxq_f32(a, b); }
INLINE vfloat vmin(vfloat a, vfloat b) { return vminq_f32(a, b); }
INLINE vfloat vsqrt(vfloat v) { return vsqrtq_f32(v); }
INLINE bool vany_nan(vfloat v) { return __builtin_isnan(vmaxvq_f32(v)); } /* FMAXV keeps a NaN. */

/* Tails would be a sixth of the table. GCC knows which registers a call spoils, so there they cost no spills. */
#ifdef __clang__
#define FOR_TAILS INLINE
#else
#define FOR_TAILS static __attribute__((noinline))
#endif

FOR_TAILS vfloat vload_part(const float *from, int64_t count) {
  if (count < 2) return vld1q_lane_f32(from, vdupq_n_f32(0), 0);
  const float32x4_t pair = vcombine_f32(vld1_f32(from), vdup_n_f32(0));
  return count > 2 ? vld1q_lane_f32(from + 2, pair, 2) : pair;
}

FOR_TAILS void vstore_part(float *to, vfloat v, int64_t count) {
  if (count & 2) {
    vst1_f32(to, vget_low_f32(v));
    if (count & 1) vst1q_lane_f32(to + 2, v, 2);
  } else {
    vst1q_lane_f32(to, v, 0);
  }
}

INLINE vint vload_bytes(const uint8_t *from) {
  uint32_t four;
  memcpy(&four, from, sizeof four);
  return (vint)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(four))));
}

INLINE void vstore_bytes(uint8_t *to, vint v) {
  const uint16x4_t words = vmovn_u32((uint32x4_t)v);
  const uint32_t four = vget_lane_u32(vreinterpret_u32_u8(vmovn_u16(vcombine_u16(words, words))), 0);
  memcpy(to, &four, sizeof four);
}

INLINE void transpose_square(float *to, int64_t to_step, const float *from, int64_t from_step) {
  const float32x4x2_t even = vzipq_f32(vld1q_f32(from), vld1q_f32(from + 2 * from_step));
  const float32x4x2_t odd = vzipq_f32(vld1q_f32(from + from_step), vld1q_f32(from + 3 * from_step));
  UNROLL for (int half = 0; half < 2; half++, to += 2 * to_step) {
    vst1q_f32(to, vzip1q_f32(even.val[half], odd.val[half]));
    vst1q_f32(to + to_step, vzip2q_f32(even.val[half], odd.val[half]));
  }
}

#endif

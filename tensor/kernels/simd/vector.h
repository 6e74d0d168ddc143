/* The one small vector type that float kernels are written against. Arithmetic and comparisons are the compiler's
 * vector operators; an instruction set supplies only its sizes and what has no operator:
 *
 *   vfma(a, b, c)        a * b + c
 *   vmax, vmin           keep a NaN of the second operand, as in vmax(limit, x); one of the first may stay or go
 *   vsqrt, vany_nan
 *   vload_part, vstore_part, vload_bytes, vstore_bytes, transpose_square */
#ifndef NNTC_TENSOR_KERNELS_SIMD_VECTOR_H
#define NNTC_TENSOR_KERNELS_SIMD_VECTOR_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#ifdef NNTC_COMPACT_KERNELS /* For a table that no CPU picks unless told to. */
#define INLINE static inline
#define UNROLL
#define UNROLL_FULLY
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 8")
#define UNROLL_FULLY _Pragma("GCC unroll 16")
#endif

/* Unrolls a tile's inner loop. On Arm that would grow the kernels by an eighth, to save one branch in 48
 * multiply-adds. */
#if defined(NNTC_ISA_NEON) || defined(NNTC_COMPACT_KERNELS)
#define UNROLL_TWICE
#else
#define UNROLL_TWICE _Pragma("GCC unroll 2")
#endif

#if defined(NNTC_ISA_AVX512)
#include "tensor/kernels/simd/vector_avx512.h"
#elif defined(NNTC_ISA_AVX2)
#include "tensor/kernels/simd/vector_avx2.h"
#elif defined(NNTC_ISA_NEON)
#include "tensor/kernels/simd/vector_neon.h"
#else
#include "tensor/kernels/simd/vector_portable.h"
#endif

typedef uint32_t vuint __attribute__((vector_size(sizeof(vfloat))));

typedef float four_floats __attribute__((vector_size(16)));

#define VZERO ((vfloat){0})

INLINE vfloat vsplat(float value) { return value - VZERO; }

INLINE vfloat vload(const float *from) {
  vfloat v;
  memcpy(&v, from, sizeof v);
  return v;
}

INLINE void vstore(float *to, vfloat v) { memcpy(to, &v, sizeof v); }

/* These touch at most `left` floats, so that one loop body serves the whole vectors and the tail.
 * The lanes past the tail load as zero. */
INLINE vfloat vload_n(const float *from, int64_t left) {
  return __builtin_expect(left >= LANES, 1) ? vload(from) : vload_part(from, left);
}

INLINE void vstore_n(float *to, vfloat v, int64_t left) {
  if (__builtin_expect(left >= LANES, 1)) {
    vstore(to, v);
  } else {
    vstore_part(to, v, left);
  }
}

/* 0, 1, 2, ... */
INLINE vint vlane_numbers(void) {
  static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  vint v;
  memcpy(&v, numbers, sizeof v);
  return v;
}

/* Masks are what comparisons give: all ones or all zeros in each lane. */
INLINE vint vfirst_lanes(int64_t left) { return vlane_numbers() < (int32_t)(left < LANES ? left : LANES); }
INLINE vfloat vkeep(vint mask, vfloat v) { return (vfloat)(mask & (vint)v); }
INLINE vfloat vselect(vint mask, vfloat yes, vfloat no) { return (vfloat)((mask & (vint)yes) | (~mask & (vint)no)); }
INLINE vfloat vabs(vfloat v) { return (vfloat)((vint)v & INT32_MAX); }
INLINE vfloat vrelu(vfloat v) { return vmax(VZERO, v); }

/* These give the second operand if the first is NaN, which the others do everywhere but on Arm. */
#ifdef NNTC_ISA_NEON
INLINE vfloat vmax_skipping_nan(vfloat x, vfloat other) { return vselect(x > other, x, other); }
INLINE vfloat vmin_skipping_nan(vfloat x, vfloat other) { return vselect(x < other, x, other); }
#else
INLINE vfloat vmax_skipping_nan(vfloat x, vfloat other) { return vmax(x, other); }
INLINE vfloat vmin_skipping_nan(vfloat x, vfloat other) { return vmin(x, other); }
#endif

/* Both work in quarters, so that no lane waits for all those before it. */
INLINE float vsum(vfloat v) {
  four_floats quarters[LANES / 4];
  memcpy(quarters, &v, sizeof v);
  UNROLL for (int i = 1; i < LANES / 4; i++) quarters[0] += quarters[i];
  return (quarters[0][0] + quarters[0][2]) + (quarters[0][1] + quarters[0][3]);
}

INLINE float larger(float a, float b) { return a > b ? a : b; }

INLINE float vlargest(vfloat v) {
  float lanes[4];
  UNROLL for (int i = 0; i < 4; i++) {
    lanes[i] = v[i];
    UNROLL for (int lane = i + 4; lane < LANES; lane += 4) lanes[i] = larger(v[lane], lanes[i]);
  }
  return larger(larger(lanes[3], lanes[1]), larger(lanes[2], lanes[0]));
}

#endif

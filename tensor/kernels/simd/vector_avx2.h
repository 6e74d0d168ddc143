/* AVX2 with FMA: 16 registers hold a tile of 6 by 2 vectors. See vector.h. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_VECTOR_AVX2_H
#define NNTC_TENSOR_KERNELS_SIMD_VECTOR_AVX2_H

#include <immintrin.h>

#include "tensor/kernels/simd/transpose_avx.h"

#define ISA_NAME "avx2"
#define ISA_KERNELS nntc_kernels_avx2
enum { LANES = 8, TILE_VECTORS = 2 };

typedef float vfloat __attribute__((vector_size(32)));
typedef int32_t vint __attribute__((vector_size(32)));

INLINE vfloat vfma(vfloat a, vfloat b, vfloat c) { return _mm256_fmadd_ps(a, b, c); }
INLINE vfloat vmax(vfloat a, vfloat b) { return _mm256_max_ps(a, b); }
INLINE vfloat vmin(vfloat a, vfloat b) { return _mm256_min_ps(a, b); }
INLINE vfloat vsqrt(vfloat v) { return _mm256_sqrt_ps(v); }
INLINE bool vany_nan(vfloat v) { return _mm256_movemask_ps(_mm256_cmp_ps(v, v, _CMP_UNORD_Q)) != 0; }

INLINE vfloat vload_part(const float *from, int64_t count) {
  return _mm256_maskload_ps(from, (__m256i)((vint){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count));
}

/* In pieces, because AMD CPUs run the masked store from microcode. */
INLINE void vstore_part(float *to, vfloat v, int64_t count) {
  __m128 rest = _mm256_castps256_ps128(v);
  if (count & 4) {
    _mm_storeu_ps(to, rest);
    rest = _mm256_extractf128_ps(v, 1);
    to += 4;
  }
  if (count & 2) {
    _mm_storeu_si64(to, _mm_castps_si128(rest));
    rest = _mm_movehl_ps(rest, rest);
    to += 2;
  }
  if (count & 1) _mm_store_ss(to, rest);
}

INLINE vint vload_bytes(const uint8_t *from) { return (vint)_mm256_cvtepu8_epi32(_mm_loadu_si64(from)); }

INLINE void vstore_bytes(uint8_t *to, vint v) {
  const __m128i words = _mm_packus_epi32(_mm256_castsi256_si128((__m256i)v), _mm256_extracti128_si256((__m256i)v, 1));
  _mm_storeu_si64(to, _mm_packus_epi16(words, words));
}

#endif

/* AVX-512: 32 registers hold a tile of 6 by 4 vectors. See vector.h. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_VECTOR_AVX512_H
#define NNTC_TENSOR_KERNELS_SIMD_VECTOR_AVX512_H

#include <immintrin.h>

#include "tensor/kernels/simd/transpose_avx.h"

#define ISA_NAME "avx512"
#ifndef ISA_KERNELS /* Tests build a second copy that runs on any AVX2 machine. */
#define ISA_KERNELS nntc_kernels_avx512
#endif
enum { LANES = 16, TILE_VECTORS = 4 };

typedef float vfloat __attribute__((vector_size(64)));
typedef int32_t vint __attribute__((vector_size(64)));

INLINE vfloat vfma(vfloat a, vfloat b, vfloat c) { return _mm512_fmadd_ps(a, b, c); }
INLINE vfloat vmax(vfloat a, vfloat b) { return _mm512_max_ps(a, b); }
INLINE vfloat vmin(vfloat a, vfloat b) { return _mm512_min_ps(a, b); }
INLINE vfloat vsqrt(vfloat v) { return _mm512_sqrt_ps(v); }
INLINE bool vany_nan(vfloat v) { return _mm512_cmpunord_ps_mask(v, v) != 0; }

INLINE __mmask16 first_bits(int64_t count) { return (__mmask16)((1U << count) - 1); }
INLINE vfloat vload_part(const float *from, int64_t count) { return _mm512_maskz_loadu_ps(first_bits(count), from); }
INLINE void vstore_part(float *to, vfloat v, int64_t count) { _mm512_mask_storeu_ps(to, first_bits(count), v); }

INLINE vint vload_bytes(const uint8_t *from) { return (vint)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from)); }
INLINE void vstore_bytes(uint8_t *to, vint v) { _mm_storeu_si128((void *)to, _mm512_cvtepi32_epi8((__m512i)v)); }

#endif

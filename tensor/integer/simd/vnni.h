/* The vectors of AVX-512 VNNI and of AVX-VNNI, and the steps that the two spell differently. */
#ifndef NNTC_TENSOR_INTEGER_SIMD_VNNI_H
#define NNTC_TENSOR_INTEGER_SIMD_VNNI_H

#include <immintrin.h>
#include <string.h>

#include "tensor/integer/kernels.h"

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 24")
#define UNROLLED_THRICE _Pragma("GCC unroll 3")

#ifdef NNTC_ISA_AVX2
#define ISA_NAME "avx_vnni"
#define OWN_TILE nntc_tile_avx_vnni
#define X86(name) _mm256_##name
enum { LANES = 8, VECTORS = 2 };
typedef __m256i vector;
#else
#define ISA_NAME "avx512_vnni"
#define OWN_TILE nntc_tile_avx512_vnni
#define X86(name) _mm512_##name
enum { LANES = 16, VECTORS = 4 };
typedef __m512i vector;
#endif

#ifndef VNNI_TILE /* Tests build second copies that run on any AVX2 machine. */
#define VNNI_TILE OWN_TILE
#endif

/* Sums have the instruction's own lane type, or GCC copies each of them twice at every step. */
typedef int32_t lanes __attribute__((vector_size(sizeof(vector))));
typedef uint64_t wide_lanes __attribute__((vector_size(sizeof(vector))));
typedef int8_t byte_lanes __attribute__((vector_size(sizeof(vector))));

INLINE lanes splat(int32_t x) { return (lanes){0} + x; }
INLINE vector splat_byte(int32_t x) { return (vector)((byte_lanes){0} + (int8_t)x); }
INLINE lanes odd_lanes(lanes v) { return (lanes)((wide_lanes)v >> 32); }

INLINE lanes load(const int32_t *from) {
  lanes v;
  memcpy(&v, from, sizeof v);
  return v;
}

/*   dot              VPDPBUSD: adds four products of unsigned and signed bytes to each lane, and nothing saturates
 *   merge_high       the high halves of the products of the even and of the odd lanes
 *   deinterleave     puts the codes of each vector of sums together, after packing
 *   gather_quarters  the first 4 of every 16 numbers
 *   store_bytes      stores the first `count` bytes */
#ifdef NNTC_ISA_AVX2

INLINE lanes dot(lanes sums, lanes a, lanes b) {
  return (lanes)_mm256_dpbusd_avx_epi32((vector)sums, (vector)a, (vector)b);
}
INLINE lanes merge_high(vector even, vector odd) {
  return (lanes)_mm256_blend_epi32((vector)odd_lanes((lanes)even), odd, 0xaa);
}
INLINE vector deinterleave(vector v) { return _mm256_permutevar8x32_epi32(v, (vector)(lanes){0, 4, 1, 5, 2, 6, 3, 7}); }

INLINE lanes gather_quarters(const int32_t *from) {
  return (lanes)_mm256_loadu2_m128i((const void *)(from + 16), (const void *)from);
}

INLINE void store_bytes(int8_t *to, vector v, int64_t count) {
  if (count == 32) {
    _mm256_storeu_si256((void *)to, v);
  } else if (count == 16) {
    _mm_storeu_si128((void *)to, _mm256_castsi256_si128(v));
  } else if (count == 8) {
    _mm_storeu_si64(to, _mm256_castsi256_si128(v));
  } else {
    const vector copy = v;
    memcpy(to, &copy, (size_t)count);
  }
}

#else

INLINE lanes dot(lanes sums, lanes a, lanes b) {
  return (lanes)_mm512_dpbusd_epi32((vector)sums, (vector)a, (vector)b);
}
INLINE lanes merge_high(vector even, vector odd) {
  return (lanes)_mm512_mask_shuffle_epi32(odd, 0x5555, even, _MM_PERM_DDBB);
}

INLINE vector deinterleave(vector v) {
  return _mm512_permutexvar_epi32((vector)(lanes){0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15}, v);
}

INLINE lanes gather_quarters(const int32_t *from) {
  const __m256i low = _mm256_loadu2_m128i((const void *)(from + 16), (const void *)from);
  const __m256i high = _mm256_loadu2_m128i((const void *)(from + 48), (const void *)(from + 32));
  return (lanes)_mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
}

INLINE void store_bytes(int8_t *to, vector v, int64_t count) {
  _mm512_mask_storeu_epi8(to, UINT64_MAX >> (64 - count), v);
}

#endif

/* a * b / 2^32, rounded down, given b's odd lanes too. */
INLINE lanes high_halves(lanes a, lanes b, lanes odd_b) {
  return merge_high(X86(mul_epi32)((vector)a, (vector)b), X86(mul_epi32)((vector)odd_lanes(a), (vector)odd_b));
}

#endif

/* Stands in for <immintrin.h> so that the AVX-512 kernels, with their own lane count, tiles and masks, can be tested on
 * any AVX2 machine. The compiler splits the 64-byte vectors; the few intrinsics are written out from Intel's manual. */
#ifndef NNTC_TEST_AVX512_EMULATION_H
#define NNTC_TEST_AVX512_EMULATION_H

#pragma GCC system_header
#include_next <immintrin.h>
#include <stdint.h>

#define EACH_LANE for (int i = 0; i < 16; i++)

static inline __m512 emulated_fmadd(__m512 a, __m512 b, __m512 c) {
  EACH_LANE c[i] = __builtin_fmaf(a[i], b[i], c[i]);
  return c;
}

/* The odd pair is added first. Unlike the instruction, this flushes denormals only if the thread does. */
static __attribute__((noinline, unused)) __m512 emulated_dpbf16(__m512 sums, __m512bh a, __m512bh b) {
  sums = emulated_fmadd((__m512)((__v16su)a & 0xffff0000), (__m512)((__v16su)b & 0xffff0000), sums);
  return emulated_fmadd((__m512)((__v16su)a << 16), (__m512)((__v16su)b << 16), sums);
}

static __attribute__((noinline, unused)) __v32hu emulated_round_to_bf16(__m512 high, __m512 low) {
  __v32hu rounded = {0};
  for (int i = 0; i < 32; i++) {
    const uint32_t bits = ((__v16su)(i < 16 ? low : high))[i % 16];
    const int is_nan = (bits & 0x7fffffff) > 0x7f800000;
    rounded[i] = (uint16_t)(is_nan ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
  }
  return rounded;
}

static __attribute__((noinline, unused)) __m512i emulated_permute_words(__m512i order, __m512i words) {
  __v32hu permuted = {0};
  for (int i = 0; i < 32; i++) permuted[i] = ((__v32hu)words)[((__v32hu)order)[i] % 32];
  return (__m512i)permuted;
}

static inline __m512 emulated_max(__m512 a, __m512 b) {
  EACH_LANE b[i] = a[i] > b[i] ? a[i] : b[i];
  return b;
}

static inline __m512 emulated_min(__m512 a, __m512 b) {
  EACH_LANE b[i] = a[i] < b[i] ? a[i] : b[i];
  return b;
}

static inline __m512 emulated_sqrt(__m512 a) {
  EACH_LANE a[i] = __builtin_sqrtf(a[i]);
  return a;
}

static inline uint16_t emulated_unordered(__m512 a, __m512 b) {
  uint16_t mask = 0;
  EACH_LANE mask |= (uint16_t)(__builtin_isunordered(a[i], b[i]) << i);
  return mask;
}

static inline __m512 emulated_masked_load(uint16_t mask, const float *from) {
  __m512 v = {0};
  EACH_LANE if (mask >> i & 1) v[i] = from[i];
  return v;
}

static inline void emulated_masked_store(float *to, uint16_t mask, __m512 v) {
  EACH_LANE if (mask >> i & 1) to[i] = v[i];
}

static inline __m512i emulated_widen(__m128i bytes) {
  __v16si wide = {0};
  EACH_LANE wide[i] = ((__v16qu)bytes)[i];
  return (__m512i)wide;
}

static inline __m512i emulated_repeat_quarter(__m128i quarter) {
  __v16si v = {0};
  EACH_LANE v[i] = ((__v4si)quarter)[i % 4];
  return (__m512i)v;
}

static inline __m512i emulated_repeat_half(__m256i half) {
  __v16si v = {0};
  EACH_LANE v[i] = ((__v8si)half)[i % 8];
  return (__m512i)v;
}

static inline __m512i emulated_widen_signed(__m128i bytes) {
  __v16si wide = {0};
  EACH_LANE wide[i] = (int8_t)((__v16qu)bytes)[i];
  return (__m512i)wide;
}

static inline __m512i emulated_widen_words(__m256i words) {
  __v16si wide = {0};
  EACH_LANE wide[i] = ((__v16hu)words)[i];
  return (__m512i)wide;
}

static __attribute__((noinline, unused, target("f16c"))) __m512 emulated_from_halves(__m256i halves) {
  __m512 v = {0};
  EACH_LANE v[i] = _cvtsh_ss(((__v16hu)halves)[i]);
  return v;
}

static inline __m128i emulated_narrow(__m512i wide) {
  __v16qu bytes = {0};
  EACH_LANE bytes[i] = (uint8_t)((__v16si)wide)[i];
  return (__m128i)bytes;
}

static __attribute__((noinline, unused)) __m512i emulated_dpbusd(__m512i sums, __m512i a, __m512i b) {
  __v16su total = (__v16su)sums;
  for (int i = 0; i < 64; i++) total[i / 4] += (uint32_t)(((__v64qu)a)[i] * (int8_t)((__v64qu)b)[i]);
  return (__m512i)total;
}

typedef union {
  __m512i whole;
  __m256i halves[2];
} emulated_vector;

/* These work within each 128 bits, so AVX2 can take half at a time. */
#define BY_HALVES(name)                                                                    \
  static __attribute__((noinline, unused)) __m512i emulated_##name(__m512i a, __m512i b) { \
    emulated_vector x = {a}, y = {b};                                                      \
    for (int i = 0; i < 2; i++) x.halves[i] = _mm256_##name(x.halves[i], y.halves[i]);     \
    return x.whole;                                                                        \
  }

BY_HALVES(mul_epi32)
BY_HALVES(packs_epi32)
BY_HALVES(packs_epi16)
BY_HALVES(min_epi8)
BY_HALVES(max_epi8)
BY_HALVES(unpacklo_epi8)
BY_HALVES(unpackhi_epi8)
BY_HALVES(unpacklo_epi16)
BY_HALVES(unpackhi_epi16)

static __attribute__((noinline, unused)) __m512i emulated_masked_shuffle(__m512i rest, uint16_t mask, __m512i a,
                                                                         int order) {
  __v16si v = (__v16si)rest;
  EACH_LANE if (mask >> i & 1) v[i] = ((__v16si)a)[i / 4 * 4 + (order >> i % 4 * 2 & 3)];
  return (__m512i)v;
}

static __attribute__((noinline, unused)) __m512i emulated_permute(__m512i order, __m512i a) {
  __v16si v = {0};
  EACH_LANE v[i] = ((__v16si)a)[((__v16si)order)[i] & 15];
  return (__m512i)v;
}

static inline __m512i emulated_insert(__m512i a, __m256i half, int place) {
  emulated_vector v = {a};
  v.halves[place] = half;
  return v.whole;
}

static __attribute__((noinline, unused)) void emulated_masked_byte_store(int8_t *to, uint64_t mask, __m512i v) {
  for (int i = 0; i < 64; i++) {
    if (mask >> i & 1) to[i] = (int8_t)((__v64qu)v)[i];
  }
}

static inline __m256i emulated_avx_dpbusd(__m256i sums, __m256i a, __m256i b) {
  const emulated_vector s = {.halves = {sums}}, x = {.halves = {a}}, y = {.halves = {b}};
  return (emulated_vector){emulated_dpbusd(s.whole, x.whole, y.whole)}.halves[0];
}

#define _mm256_dpbusd_avx_epi32 emulated_avx_dpbusd
#define _mm512_mul_epi32 emulated_mul_epi32
#define _mm512_packs_epi32 emulated_packs_epi32
#define _mm512_packs_epi16 emulated_packs_epi16
#define _mm512_min_epi8 emulated_min_epi8
#define _mm512_max_epi8 emulated_max_epi8
#define _mm512_unpacklo_epi8 emulated_unpacklo_epi8
#define _mm512_unpackhi_epi8 emulated_unpackhi_epi8
#define _mm512_unpacklo_epi16 emulated_unpacklo_epi16
#define _mm512_unpackhi_epi16 emulated_unpackhi_epi16
#undef _mm512_mask_shuffle_epi32
#define _mm512_mask_shuffle_epi32 emulated_masked_shuffle
#define _mm512_permutexvar_epi32 emulated_permute
#undef _mm512_inserti64x4
#define _mm512_inserti64x4 emulated_insert
#define _mm512_castsi256_si512(half) emulated_insert((__m512i){0}, half, 0)
#define _mm512_mask_storeu_epi8 emulated_masked_byte_store
#define _mm512_dpbusd_epi32 emulated_dpbusd
#define _mm512_fmadd_ps emulated_fmadd
#define _mm512_dpbf16_ps emulated_dpbf16
#define _mm512_cvtne2ps_pbh emulated_round_to_bf16
#define _mm512_permutexvar_epi16 emulated_permute_words
#define _mm512_max_ps emulated_max
#define _mm512_min_ps emulated_min
#define _mm512_sqrt_ps emulated_sqrt
#undef _mm512_cmpunord_ps_mask
#define _mm512_cmpunord_ps_mask emulated_unordered
#define _mm512_maskz_loadu_ps emulated_masked_load
#define _mm512_mask_storeu_ps emulated_masked_store
#define _mm512_cvtepu8_epi32 emulated_widen
#define _mm512_cvtepi8_epi32 emulated_widen_signed
#define _mm512_cvtepu16_epi32 emulated_widen_words
#undef _mm512_cvtph_ps
#define _mm512_cvtph_ps emulated_from_halves
#define _mm512_broadcast_i32x4 emulated_repeat_quarter
#define _mm512_broadcast_i64x4 emulated_repeat_half
#define _mm512_cvtepi32_epi8 emulated_narrow

#endif

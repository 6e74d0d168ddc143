/* Vectors of 32-bit integers, and the few steps on them that each instruction set spells in its own way. */
#ifndef NNTC_TENSOR_INTEGER_SIMD_LANES_H
#define NNTC_TENSOR_INTEGER_SIMD_LANES_H

#include <string.h>

#include "tensor/integer/kernels.h"

#ifdef NNTC_ISA_AVX2
#include <immintrin.h>
#define ISA_NAME "avx2"
#define ISA_KERNELS nntc_code_kernels_avx2
enum { LANES = 8 };
#elif defined(NNTC_ISA_NEON)
#include "tensor/kernels/simd/neon.h"
#define ISA_NAME "neon"
#define ISA_KERNELS nntc_code_kernels_neon
enum { LANES = 4 };
#else
#define ISA_NAME "portable"
#define ISA_KERNELS nntc_code_kernels_portable
enum { LANES = 4 };
#endif

#define VECTOR_OF(type) type __attribute__((vector_size(LANES * sizeof(type)), aligned(1), may_alias))
typedef VECTOR_OF(int32_t) ints;
typedef VECTOR_OF(uint32_t) uints; /* For sums and shifts that may wrap. */
typedef VECTOR_OF(int16_t) shorts;
typedef VECTOR_OF(int8_t) chars;
typedef int16_t pairs __attribute__((vector_size(sizeof(ints)), aligned(1), may_alias)); /* Two to a lane. */

#ifdef NNTC_COMPACT_KERNELS /* For a table that no CPU picks unless told to. */
#define UNROLLED
#define ALWAYS_INLINE static inline
#else
#define UNROLLED _Pragma("GCC unroll 16")
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#endif

ALWAYS_INLINE ints splat(int32_t x) { return (ints){0} + x; }
ALWAYS_INLINE ints load(const void *from) { return *(const ints *)from; }
ALWAYS_INLINE void store(void *to, ints v) { *(ints *)to = v; }
ALWAYS_INLINE ints wrapping_add(ints a, ints b) { return (ints)((uints)a + (uints)b); }
ALWAYS_INLINE ints shift_left(ints a, int count) { return (ints)((uints)a << count); }

#ifdef NNTC_ISA_AVX2

ALWAYS_INLINE ints min_ints(ints a, ints b) { return (ints)_mm256_min_epi32((__m256i)a, (__m256i)b); }
ALWAYS_INLINE ints max_ints(ints a, ints b) { return (ints)_mm256_max_epi32((__m256i)a, (__m256i)b); }

/* VPMADDUBSW would take bytes as they are, but its sums saturate at 16 bits. */
ALWAYS_INLINE ints pair_products(ints a, ints b) { return (ints)_mm256_madd_epi16((__m256i)a, (__m256i)b); }

ALWAYS_INLINE ints high_product(ints a, ints b) {
  const __m256i even = _mm256_mul_epi32((__m256i)a, (__m256i)b);
  const __m256i odd = _mm256_mul_epi32(_mm256_srli_epi64((__m256i)a, 32), _mm256_srli_epi64((__m256i)b, 32));
  return (ints)_mm256_blend_epi32(_mm256_srli_epi64(even, 31), _mm256_add_epi64(odd, odd), 0xaa);
}

ALWAYS_INLINE ints load_chars(const void *from) { return (ints)_mm256_cvtepi8_epi32(_mm_loadu_si64(from)); }
ALWAYS_INLINE ints load_shorts(const void *from) { return (ints)_mm256_cvtepi16_epi32(_mm_loadu_si128(from)); }
ALWAYS_INLINE ints load_char_pairs(const void *from) { return (ints)_mm256_cvtepi8_epi16(_mm_loadu_si128(from)); }

ALWAYS_INLINE shorts to_shorts(ints v) {
  return (shorts)_mm_packs_epi32(_mm256_castsi256_si128((__m256i)v), _mm256_extracti128_si256((__m256i)v, 1));
}

ALWAYS_INLINE void store_chars(void *to, ints v) {
  const __m128i narrow = (__m128i)to_shorts(v);
  _mm_storeu_si64(to, _mm_packs_epi16(narrow, narrow));
}

#elif defined(NNTC_ISA_NEON)

ALWAYS_INLINE ints min_ints(ints a, ints b) { return vminq_s32(a, b); }
ALWAYS_INLINE ints max_ints(ints a, ints b) { return vmaxq_s32(a, b); }

ALWAYS_INLINE ints pair_products(ints a, ints b) {
  const int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
  return vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
}

/* It saturates only for two factors of -2^31, which no mantissa is. */
ALWAYS_INLINE ints high_product(ints a, ints b) { return vqdmulhq_s32(a, b); }

ALWAYS_INLINE ints load_chars(const void *from) {
  uint32_t four;
  memcpy(&four, from, sizeof four);
  return vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(four))));
}

ALWAYS_INLINE ints load_shorts(const void *from) { return vmovl_s16(vreinterpret_s16_s8(vld1_s8(from))); }
ALWAYS_INLINE ints load_char_pairs(const void *from) { return (ints)vmovl_s8(vld1_s8(from)); }
ALWAYS_INLINE shorts to_shorts(ints v) { return vmovn_s32(v); }

ALWAYS_INLINE void store_chars(void *to, ints v) {
  const int16x4_t narrow = vmovn_s32(v);
  const int32_t four = vget_lane_s32(vreinterpret_s32_s8(vmovn_s16(vcombine_s16(narrow, narrow))), 0);
  memcpy(to, &four, sizeof four);
}

#else

ALWAYS_INLINE ints min_ints(ints a, ints b) { return (a & (a < b)) | (b & ~(a < b)); }
ALWAYS_INLINE ints max_ints(ints a, ints b) { return (a & (a > b)) | (b & ~(a > b)); }

/* Each lane holds two 16-bit numbers. */
ALWAYS_INLINE ints pair_products(ints a, ints b) {
  return wrapping_add((shift_left(a, 16) >> 16) * (shift_left(b, 16) >> 16), (a >> 16) * (b >> 16));
}

/* a * b / 2^31, rounded down. */
ALWAYS_INLINE ints high_product(ints a, ints b) {
  for (int i = 0; i < LANES; i++) a[i] = (int32_t)((int64_t)a[i] * b[i] >> 31);
  return a;
}

ALWAYS_INLINE ints load_chars(const void *from) { return __builtin_convertvector(*(const chars *)from, ints); }
ALWAYS_INLINE ints load_shorts(const void *from) { return __builtin_convertvector(*(const shorts *)from, ints); }

ALWAYS_INLINE ints load_char_pairs(const void *from) {
  const ints two = load_shorts(from);
  return ((shift_left(two, 24) >> 24) & 0xffff) | shift_left(two >> 8, 16);
}

ALWAYS_INLINE shorts to_shorts(ints v) { return __builtin_convertvector(v, shorts); }
ALWAYS_INLINE void store_chars(void *to, ints v) { *(chars *)to = __builtin_convertvector(v, chars); }

#endif

/* Running sums of pair_products. */
#if defined(NNTC_ISA_NEON) && defined(__aarch64__)
/* With registers to spare, the two products of a lane meet only at the end, which halves the instructions. */
typedef struct {
  int32x4_t low, high;
} pair_sums;

ALWAYS_INLINE void add_products(pair_sums *total, ints a, ints b) {
  total->low = vmlal_s16(total->low, vget_low_s16((int16x8_t)a), vget_low_s16((int16x8_t)b));
  total->high = vmlal_high_s16(total->high, (int16x8_t)a, (int16x8_t)b);
}

ALWAYS_INLINE ints reduce_pair_sums(pair_sums total) { return vpaddq_s32(total.low, total.high); }
#else
typedef ints pair_sums;

ALWAYS_INLINE void add_products(pair_sums *total, ints a, ints b) {
  *total = wrapping_add(*total, pair_products(a, b));
#ifdef NNTC_ISA_AVX2
  __asm__ volatile("" : "+x"(*total)); /* Else the products are all made first, and they spill. */
#endif
}

ALWAYS_INLINE ints reduce_pair_sums(pair_sums total) { return total; }
#endif

ALWAYS_INLINE ints clamp(ints x, ints low, ints high) { return min_ints(max_ints(x, low), high); }

/* These touch no more than `count` codes. What is stored must fit. */
ALWAYS_INLINE ints load_codes(const void *codes, size_t bytes, int64_t at, int64_t count) {
  const char *from = (const char *)codes + at * (int64_t)bytes;
  if (count >= LANES) return bytes == 1 ? load_chars(from) : load_shorts(from);
  int32_t few[LANES] = {0};
  for (int64_t i = 0; i < (count & (LANES - 1)); i++) few[i] = nntc_code_at(from, bytes, i);
  return load(few);
}

static __attribute__((noinline)) void store_few_codes(void *to, size_t bytes, int64_t count, ints v) {
  for (int64_t i = 0; i < (count & (LANES - 1)); i++) nntc_set_code(to, bytes, i, v[i]);
}

ALWAYS_INLINE void store_codes(void *codes, size_t bytes, int64_t at, int64_t count, ints v) {
  char *to = (char *)codes + at * (int64_t)bytes;
  if (count < LANES) {
    store_few_codes(to, bytes, count, v);
  } else if (bytes == 1) {
    store_chars(to, v);
  } else {
    *(shorts *)to = to_shorts(v);
  }
}

#endif

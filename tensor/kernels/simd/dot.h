/* Matrix-vector products that decode their weights in registers. Activations stay in fp32, so the results are exact to
 * rounding. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_DOT_H
#define NNTC_TENSOR_KERNELS_SIMD_DOT_H

#include "tensor/kernels/dot_formats.h"
#include "tensor/kernels/simd/prefetch.h"

#ifdef NNTC_ISA_NEON
enum { DOT_ROWS = 2 };
#else
enum { DOT_ROWS = LANES == 4 ? 1 : 4 };
#endif
enum { SUPER_BLOCK = 256, DOT_AHEAD_BYTES = 4096 };

#define NO_UNROLL _Pragma("GCC unroll 1")

typedef uint16_t vshorts __attribute__((vector_size(2 * LANES)));

INLINE uint16_t short_at(const uint8_t *from) {
  uint16_t word;
  memcpy(&word, from, sizeof word);
  return word;
}

INLINE vshorts vload_shorts(const uint8_t *from) {
  vshorts words;
  memcpy(&words, from, sizeof words);
  return words;
}

INLINE vfloat vfloats(vint v) { return __builtin_convertvector(v, vfloat); }

INLINE vfloat vfrom_halves(vshorts halves) {
#if defined(NNTC_ISA_AVX512)
  return _mm512_cvtph_ps((__m256i)halves);
#elif defined(NNTC_ISA_AVX2)
  return _mm256_cvtph_ps((__m128i)halves);
#elif defined(NNTC_ISA_NEON) && defined(__aarch64__)
  return vcvt_f32_f16(vreinterpret_f16_u16(halves));
#else
  const vuint bits = __builtin_convertvector(halves, vuint);
  const vint magnitude = (vint)(bits & 0x7fff);
  const vint normal = (magnitude << 13) + (0x70 << 23) + ((magnitude >= 0x7c00) & (0x70 << 23));
  const vfloat value = vselect(magnitude < 0x400, vfloats(magnitude) * 0x1p-24f, (vfloat)normal);
  return (vfloat)((vuint)value | (bits & 0x8000) << 16);
#endif
}

/* GCC would widen these two in pieces. */
INLINE vuint vwiden_shorts(vshorts words) {
#if defined(NNTC_ISA_AVX512)
  return (vuint)_mm512_cvtepu16_epi32((__m256i)words);
#elif defined(NNTC_ISA_AVX2)
  return (vuint)_mm256_cvtepu16_epi32((__m128i)words);
#else
  return __builtin_convertvector(words, vuint);
#endif
}

INLINE vint vload_signed_bytes(const uint8_t *from) {
#if defined(NNTC_ISA_AVX512)
  return (vint)_mm512_cvtepi8_epi32(_mm_loadu_si128((const void *)from));
#elif defined(NNTC_ISA_AVX2)
  return (vint)_mm256_cvtepi8_epi32(_mm_loadu_si64(from));
#else
  return (vint)((vuint)vload_bytes(from) << 24) >> 24;
#endif
}

INLINE vfloat vsplat_half(const uint8_t *from) { return vfrom_halves((vshorts){0} + short_at(from)); }

/* Returns the numbers from element i of a block of 32 on, without the block's scale. */
INLINE vfloat plain_numbers(nntc_dot_format format, const uint8_t *block, int64_t i) {
  if (format == NNTC_DOT_FP32) return vload((const float *)block + i);
  if (format == NNTC_DOT_FP16) return vfrom_halves(vload_shorts(block + 2 * i));
  if (format == NNTC_DOT_BF16) return (vfloat)(vwiden_shorts(vload_shorts(block + 2 * i)) << 16);
  return vfloats(vload_signed_bytes(block + 2 + i));
}

INLINE vfloat add_plain_block(nntc_dot_format format, vfloat total, const uint8_t *block, const float *x) {
  vfloat sum = plain_numbers(format, block, 0) * vload(x);
  UNROLL for (int64_t i = LANES; i < NNTC_DOT_BLOCK; i += LANES) {
    sum = vfma(plain_numbers(format, block, i), vload(x + i), sum);
  }
  return format == NNTC_DOT_Q8_0 ? vfma(sum, vsplat_half(block), total) : total + sum;
}

/* A block's 8 words of codes take two narrow vectors, which are its parts. A wide vector holds them twice. */
enum { CODE_PARTS = LANES == 4 ? 2 : 1 };

INLINE vuint vword_numbers(int64_t part) { return (vuint)(vlane_numbers() + (int32_t)part * LANES) % NNTC_DOT_WORDS; }

INLINE vuint vload_4_words(const uint8_t *from) {
#if defined(NNTC_ISA_AVX512)
  return (vuint)_mm512_broadcast_i32x4(_mm_loadu_si128((const void *)from));
#elif defined(NNTC_ISA_AVX2)
  return (vuint)_mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)from));
#else
  vuint words;
  memcpy(&words, from, sizeof words);
  return words;
#endif
}

INLINE vuint vload_8_words(const uint8_t *from, int64_t part) {
#if defined(NNTC_ISA_AVX512)
  return (vuint)_mm512_broadcast_i64x4(_mm256_loadu_si256((const void *)from));
#else
  vuint words;
  memcpy(&words, from + part * (int64_t)sizeof words, sizeof words);
  return words;
#endif
}

/* Adds the products of one part's codes with a block of interleaved x. A code is the bits of its byte in the mask. */
INLINE vfloat add_codes(vfloat sum, vuint words, uint32_t mask, int64_t part, const float *x) {
  UNROLL for (int64_t i = part * LANES; i < NNTC_DOT_BLOCK; i += (int64_t)CODE_PARTS * LANES) {
    const vuint bytes = (vuint)(vlane_numbers() + (int32_t)i) / NNTC_DOT_WORDS;
    sum = vfma(vfloats((vint)(words & ((vuint){0} + mask) << 8 * bytes)), vload(x + i), sum);
  }
  return sum;
}

/* Moves each of the 32 bits to bit 4 of its own byte. */
INLINE vuint vspread_fifth_bits(uint32_t bits, int64_t part) {
  const vuint all = (vuint){0} + bits;
#ifdef NNTC_ISA_AVX2
  const __m256i bytes = _mm256_shuffle_epi8((__m256i)all, (__m256i)(vword_numbers(part) / 2 * 0x01010101));
  const __m256i masks = _mm256_set1_epi64x((int64_t)0x8040201008040201);
  return (vuint)_mm256_cmpeq_epi8(bytes & masks, masks) & 0x10101010;
#else
  return (all >> 4 * vword_numbers(part) & 15) * 0x02040810 & 0x10101010;
#endif
}

/* A block has an fp16 scale, perhaps an fp16 minimum, perhaps a word of fifth bits, and 16 bytes whose low halves come
 * first. Without a minimum its codes are centered. Each lane takes an equal share of the term that is due to that. */
INLINE vfloat add_coded_block(nntc_dot_format format, vfloat total, const uint8_t *block, const float *x, float x_sum) {
  const bool has_minimum = format == NNTC_DOT_Q4_1 || format == NNTC_DOT_Q5_1, has_5_bits = format >= NNTC_DOT_Q5_0;
  const uint8_t *codes = block + (has_minimum ? 4 : 2);
  vfloat sum = has_minimum ? VZERO : vsplat(x_sum) * ((has_5_bits ? -16.f : -8.f) / LANES);
  UNROLL for (int64_t part = 0; part < CODE_PARTS; part++) {
    vuint words = vload_4_words(codes + (has_5_bits ? 4 : 0)) >> (vword_numbers(part) & 4);
    if (has_5_bits) {
      uint32_t bits;
      memcpy(&bits, codes, sizeof bits);
      words = (words & 0x0f0f0f0f) | vspread_fifth_bits(bits, part);
    }
    sum = add_codes(sum, words, has_5_bits ? 31 : 15, part, x);
  }
  if (has_minimum) total = vfma(vsplat(x_sum) * (1.f / LANES), vsplat_half(block + 2), total);
  return vfma(sum, vsplat_half(block), total);
}

/* The place may lie past the end of the weights, so its address is made as a number. */
INLINE void prefetch_bytes(const uint8_t *from, int64_t offset, int64_t count) {
  UNROLL for (int64_t at = 0; at < count; at += NNTC_VECTOR_ALIGNMENT) {
    const uintptr_t address = (uintptr_t)from + (uintptr_t)(offset + at + DOT_AHEAD_BYTES);
    __builtin_prefetch((const void *)address); /* NOLINT(performance-no-int-to-ptr) */
  }
}

/* Floats wait for memory, which serves several streams faster than one, so their rows are taken far apart. Where the
 * rows do not divide evenly, the last one is repeated. */
INLINE void dot_blocks(const nntc_dot_products *p, nntc_dot_format format, int64_t block_bytes) {
  const int64_t whole = p->depth / NNTC_DOT_BLOCK * NNTC_DOT_BLOCK;
  const bool is_float = format < NNTC_DOT_Q8_0;
  const int64_t groups = nntc_ceil_div(p->rows, DOT_ROWS), row_gap = is_float ? groups : 1;
  for (int64_t group = 0; group < groups; group++) {
    const int64_t first = is_float ? group : group * DOT_ROWS;
    const uint8_t *rows[DOT_ROWS];
    vfloat totals[DOT_ROWS];
    UNROLL for (int64_t r = 0; r < DOT_ROWS; r++) {
      rows[r] = p->weights + nntc_min(first + r * row_gap, p->rows - 1) * p->row_bytes;
      totals[r] = VZERO;
    }
    const float *x = p->x, *x_sums = p->x + p->depth;
    for (int64_t block = 0; block < whole / NNTC_DOT_BLOCK; block++, x += NNTC_DOT_BLOCK) {
      if (!is_float) prefetch_bytes(rows[0], block * DOT_ROWS * block_bytes, DOT_ROWS * block_bytes);
      UNROLL for (int r = 0; r < DOT_ROWS; r++) {
        const uint8_t *bytes = rows[r] + block * block_bytes;
        if (is_float) prefetch_bytes(bytes, 0, block_bytes);
        totals[r] = format < NNTC_DOT_Q4_0 ? add_plain_block(format, totals[r], bytes, x)
                                           : add_coded_block(format, totals[r], bytes, x, x_sums[block]);
      }
    }
    for (int64_t i = whole; format == NNTC_DOT_FP32 && i < p->depth; i += LANES) {
      const vfloat rest = vload_n(p->x + i, p->depth - i);
      UNROLL for (int r = 0; r < DOT_ROWS; r++) {
        totals[r] = vfma(vload_n((const float *)rows[r] + i, p->depth - i), rest, totals[r]);
      }
    }
    UNROLL for (int64_t r = 0; r < DOT_ROWS; r++) {
      p->y[nntc_min(first + r * row_gap, p->rows - 1)] = vsum(totals[r]);
    }
  }
}

/* q4_k and q5_k start with two fp16 factors, and then a scale and a minimum of 6 bits for each 32 weights. */
INLINE vfloat dot_affine_super_block(const uint8_t *block, const float *x, const float *x_sums, bool has_5_bits) {
  enum { BLOCKS = SUPER_BLOCK / NNTC_DOT_BLOCK };
  const uint8_t *fifth_bits = block + 16, *codes = block + (has_5_bits ? 48 : 16);
  uint32_t packed[3];
  uint8_t factors[2 * BLOCKS];
  memcpy(packed, block + 4, sizeof packed);
  const uint32_t unpacked[] = {packed[0] & 0x3f3f3f3f, (packed[2] & 0x0f0f0f0f) | (packed[0] >> 2 & 0x30303030),
                               packed[1] & 0x3f3f3f3f, (packed[2] >> 4 & 0x0f0f0f0f) | (packed[1] >> 2 & 0x30303030)};
  memcpy(factors, unpacked, sizeof factors);
  float scales[2 * BLOCKS]; /* The minimums follow them. */
  UNROLL for (int i = 0; i < 2 * BLOCKS; i += LANES) vstore(scales + i, vfloats(vload_bytes(factors + i)));
  vfloat minimums = VZERO, totals[2] = {{0}};
  UNROLL for (int i = 0; i < BLOCKS; i += LANES) {
    minimums = vfma(vload_n(scales + BLOCKS + i, BLOCKS), vload_n(x_sums + i, BLOCKS), minimums);
  }
  NO_UNROLL for (int64_t pair = 0; pair < BLOCKS; pair += 2, codes += NNTC_DOT_BLOCK) {
    UNROLL for (int64_t half = 0; half < 2; half++, x += NNTC_DOT_BLOCK) {
      vfloat sum = VZERO;
      UNROLL for (int64_t part = 0; part < CODE_PARTS; part++) {
        vuint words = vload_8_words(codes, part) >> (uint32_t)(4 * half);
        if (has_5_bits) {
          words = (words & 0x0f0f0f0f) |
                  (vload_8_words(fifth_bits, part) >> (uint32_t)pair << (uint32_t)(4 - half) & 0x10101010);
        }
        sum = add_codes(sum, words, has_5_bits ? 31 : 15, part, x);
      }
      totals[half] = vfma(sum, vsplat(scales[pair + half]), totals[half]);
    }
  }
  return (totals[0] + totals[1]) * vsplat_half(block) - minimums * vsplat_half(block + 2);
}

/* q6_k has 128 bytes of low bits, 64 of high bits, a signed scale for each 16 weights, and an fp16 factor. */
INLINE vfloat dot_q6_super_block(const uint8_t *block, const float *x, const float *x_sums) {
  float scales[16];
  vfloat centers = VZERO, totals[2] = {{0}};
  UNROLL for (int i = 0; i < 16; i += LANES) {
    vstore(scales + i, vfloats(vload_signed_bytes(block + 192 + i)));
    centers = vfma(vload(scales + i), vload(x_sums + i), centers);
  }
  NO_UNROLL for (int64_t half = 0; half < 2; half++) {
    UNROLL for (int64_t i = 0; i < 4; i++, x += NNTC_DOT_BLOCK) {
      UNROLL for (int64_t part = 0; part < CODE_PARTS; part++) {
        const vuint low = vload_8_words(block + 64 * half + i % 2 * 32, part) >> (uint32_t)(i / 2 * 4);
        const vuint high = vload_8_words(block + 128 + 32 * half, part);
        const vuint words = (low & 0x0f0f0f0f) | ((i < 3 ? high << (uint32_t)(4 - 2 * i) : high >> 2) & 0x30303030);
        const float *pair = scales + 8 * half + 2 * i;
        const vfloat scale = vselect(vword_numbers(part) < 4, vsplat(pair[0]), vsplat(pair[1]));
        totals[i % 2] = vfma(add_codes(VZERO, words, 63, part, x), scale, totals[i % 2]);
      }
    }
  }
  return vfma(centers, vsplat(-32), totals[0] + totals[1]) * vsplat_half(block + 208);
}

INLINE void dot_super_blocks(const nntc_dot_products *p, nntc_dot_format format, int64_t block_bytes) {
  for (int64_t row = 0; row < p->rows; row++) {
    const uint8_t *block = p->weights + row * p->row_bytes;
    const float *x_sums = p->x + p->depth;
    vfloat total = VZERO;
    for (const float *x = p->x; x < p->x + p->depth; x += SUPER_BLOCK, block += block_bytes) {
      prefetch_bytes(block, 0, block_bytes);
      total += format == NNTC_DOT_Q6_K ? dot_q6_super_block(block, x, x_sums)
                                       : dot_affine_super_block(block, x, x_sums, format == NNTC_DOT_Q5_K);
      x_sums += format == NNTC_DOT_Q6_K ? 16 : 8;
    }
    p->y[row] = vsum(total);
  }
}

static void dot_products(const nntc_dot_products *p) {
  switch (p->format) {
    case NNTC_DOT_FP16: dot_blocks(p, NNTC_DOT_FP16, 64); break;
    case NNTC_DOT_BF16: dot_blocks(p, NNTC_DOT_BF16, 64); break;
    case NNTC_DOT_Q8_0: dot_blocks(p, NNTC_DOT_Q8_0, 34); break;
    case NNTC_DOT_Q4_0: dot_blocks(p, NNTC_DOT_Q4_0, 18); break;
    case NNTC_DOT_Q4_1: dot_blocks(p, NNTC_DOT_Q4_1, 20); break;
    case NNTC_DOT_Q5_0: dot_blocks(p, NNTC_DOT_Q5_0, 22); break;
    case NNTC_DOT_Q5_1: dot_blocks(p, NNTC_DOT_Q5_1, 24); break;
    case NNTC_DOT_Q4_K: dot_super_blocks(p, NNTC_DOT_Q4_K, 144); break;
    case NNTC_DOT_Q5_K: dot_super_blocks(p, NNTC_DOT_Q5_K, 176); break;
    case NNTC_DOT_Q6_K: dot_super_blocks(p, NNTC_DOT_Q6_K, 210); break;
    default: dot_blocks(p, NNTC_DOT_FP32, 128); break;
  }
}

#endif

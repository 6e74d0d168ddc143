/* Matrix-vector products that decode their weights in registers. Activations stay in fp32, so the results are exact to
 * rounding. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_DOT_H
#define NNTC_TENSOR_KERNELS_SIMD_DOT_H

#include "tensor/kernels/dot_formats.h"
#include "tensor/kernels/simd/prefetch.h"

/* Narrow vectors find enough independent work within one row. */
enum { DOT_ROWS = LANES / 4, HALF_DOT_BLOCK = NNTC_DOT_BLOCK / 2, SUPER_BLOCK = 256 };
enum { DOT_AHEAD_BYTES = 4096 };

typedef uint16_t vwords __attribute__((vector_size(2 * LANES)));

INLINE uint16_t word_at(const uint8_t *from) {
  uint16_t word;
  memcpy(&word, from, sizeof word);
  return word;
}

INLINE vwords vload_words(const uint8_t *from) {
  vwords words;
  memcpy(&words, from, sizeof words);
  return words;
}

INLINE vfloat vfloats(vint v) { return __builtin_convertvector(v, vfloat); }

INLINE vfloat vfrom_halves(vwords halves) {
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
INLINE vuint vwiden_words(vwords words) {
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

INLINE vfloat vsplat_half(const uint8_t *from) { return vfrom_halves((vwords){0} + word_at(from)); }

/* Returns the low 4 bits of each lane, less 8. */
INLINE vfloat vcentered_nibbles(vint codes) {
#ifdef NNTC_ISA_AVX512
  return _mm512_permutexvar_ps((__m512i)codes, vfloats(vlane_numbers() - 8));
#else
  return vfloats((codes & 15) - 8);
#endif
}

/* Returns the numbers from element i of a block of 32 on, without the block's scale. */
INLINE vfloat block_numbers(nntc_dot_format format, const uint8_t *block, int64_t i) {
  if (format == NNTC_DOT_FP32) return vload((const float *)block + i);
  if (format == NNTC_DOT_FP16) return vfrom_halves(vload_words(block + 2 * i));
  if (format == NNTC_DOT_BF16) return (vfloat)(vwiden_words(vload_words(block + 2 * i)) << 16);
  if (format == NNTC_DOT_Q8_0) return vfloats(vload_signed_bytes(block + 2 + i));
  const vint pairs = vload_bytes(block + (format == NNTC_DOT_Q4_0 ? 2 : 6) + i % HALF_DOT_BLOCK);
  const vint nibbles = i < HALF_DOT_BLOCK ? pairs : pairs >> 4;
  if (format == NNTC_DOT_Q4_0) return vcentered_nibbles(nibbles);
  uint32_t fifth_bits;
  memcpy(&fifth_bits, block + 2, sizeof fifth_bits);
  const vuint masks = ((vuint){0} + 1) << (vuint)(vlane_numbers() + (int32_t)i);
  return vfloats((nibbles & 15) + (((masks & fifth_bits) == 0) & -16));
}

INLINE vfloat add_block(nntc_dot_format format, vfloat total, const uint8_t *block, const float *x) {
  vfloat sum = block_numbers(format, block, 0) * vload(x);
  UNROLL for (int64_t i = LANES; i < NNTC_DOT_BLOCK; i += LANES) {
    sum = vfma(block_numbers(format, block, i), vload(x + i), sum);
  }
  return format < NNTC_DOT_Q8_0 ? total + sum : vfma(sum, vsplat_half(block), total);
}

INLINE void prefetch_bytes(const uint8_t *from, int64_t count) {
  UNROLL for (int64_t at = 0; at < count; at += NNTC_VECTOR_ALIGNMENT) {
    __builtin_prefetch((const void *)((uintptr_t)from + DOT_AHEAD_BYTES + (uintptr_t)at)); /* NOLINT: it may be past. */
  }
}

/* The rows that are taken together are far apart, so that each is part of one long stream through memory. Where the
 * rows do not divide evenly, the last one is repeated. */
INLINE void dot_blocks(const nntc_dot_products *p, nntc_dot_format format, int64_t block_bytes) {
  const int64_t stream_rows = nntc_ceil_div(p->rows, DOT_ROWS), whole = p->depth / NNTC_DOT_BLOCK * NNTC_DOT_BLOCK;
  for (int64_t first = 0; first < stream_rows; first++) {
    const uint8_t *rows[DOT_ROWS];
    vfloat totals[DOT_ROWS];
    UNROLL for (int64_t r = 0; r < DOT_ROWS; r++) {
      rows[r] = p->weights + nntc_min(first + r * stream_rows, p->rows - 1) * p->row_bytes;
      totals[r] = VZERO;
    }
    for (int64_t i = 0, at = 0; i < whole; i += NNTC_DOT_BLOCK, at += block_bytes) {
      UNROLL for (int r = 0; r < DOT_ROWS; r++) {
        prefetch_bytes(rows[r] + at, block_bytes);
        totals[r] = add_block(format, totals[r], rows[r] + at, p->x + i);
      }
    }
    for (int64_t i = whole; format == NNTC_DOT_FP32 && i < p->depth; i += LANES) {
      const vfloat x = vload_n(p->x + i, p->depth - i);
      UNROLL for (int r = 0; r < DOT_ROWS; r++) {
        totals[r] = vfma(vload_n((const float *)rows[r] + i, p->depth - i), x, totals[r]);
      }
    }
    UNROLL for (int64_t r = 0; r < DOT_ROWS; r++) p->y[nntc_min(first + r * stream_rows, p->rows - 1)] =
        vsum(totals[r]);
  }
}

/* q4_k and q5_k start with two fp16 factors, and then a scale and a minimum of 6 bits for each 32 weights. */
INLINE vfloat dot_affine_super_block(const uint8_t *block, const float *x, bool has_fifth_bits) {
  const uint8_t *packed = block + 4, *fifth_bits = block + 16, *pairs = block + (has_fifth_bits ? 48 : 16);
  uint32_t words[3];
  uint8_t factors[16];
  memcpy(words, packed, sizeof words);
  const uint32_t unpacked[] = {words[0] & 0x3f3f3f3f, (words[2] & 0x0f0f0f0f) | (words[0] >> 2 & 0x30303030),
                               words[1] & 0x3f3f3f3f, (words[2] >> 4 & 0x0f0f0f0f) | (words[1] >> 2 & 0x30303030)};
  memcpy(factors, unpacked, sizeof factors);
  float terms[16];
  UNROLL for (int i = 0; i < 16; i += LANES) {
    vstore(terms + i, vfloats(vload_bytes(factors + i)) *
                          vselect(vlane_numbers() + i < 8, vsplat_half(block), -vsplat_half(block + 2)));
  }
  vfloat low = VZERO, high = VZERO;
  for (int64_t j = 0; j < 8; j += 2, x += (int64_t)2 * NNTC_DOT_BLOCK, pairs += NNTC_DOT_BLOCK) {
    UNROLL for (int64_t i = 0; i < NNTC_DOT_BLOCK; i += LANES) {
      const vint codes = vload_bytes(pairs + i),
                 bits = has_fifth_bits ? vload_bytes(fifth_bits + i) >> (int32_t)j : (vint){0};
      const vfloat first = vfloats((codes & 15) | (bits << 4 & 16)), second = vfloats(codes >> 4 | (bits << 3 & 16));
      low = vfma(vfma(first, vsplat(terms[j]), vsplat(terms[8 + j])), vload(x + i), low);
      high = vfma(vfma(second, vsplat(terms[j + 1]), vsplat(terms[9 + j])), vload(x + NNTC_DOT_BLOCK + i), high);
    }
  }
  return low + high;
}

/* q6_k has 128 bytes of low bits, 64 of high bits, a signed scale for each 16 weights, and an fp16 factor. */
INLINE vfloat dot_q6_super_block(const uint8_t *block, const float *x) {
  float scales[16];
  UNROLL for (int i = 0; i < 16; i += LANES) vstore(scales + i, vfloats(vload_signed_bytes(block + 192 + i)));
  vfloat sums[4] = {{0}};
  for (int64_t half = 0; half < 2; half++) {
    for (int64_t i = 0; i < 32; i += LANES) {
      const vint high = vload_bytes(block + 128 + 32 * half + i);
      UNROLL for (int64_t part = 0; part < 4; part++) {
        const vint low = vload_bytes(block + 64 * half + part % 2 * 32 + i) >> (int32_t)(part / 2 * 4);
        const vint codes = (low & 15) | (high << 4 >> (int32_t)(2 * part) & 48);
        const int64_t at = 128 * half + 32 * part + i;
        sums[part] = vfma(vfloats(codes - 32) * scales[(uint64_t)at / 16], vload(x + at), sums[part]);
      }
    }
  }
  return (sums[0] + sums[1] + (sums[2] + sums[3])) * vsplat_half(block + 208);
}

INLINE void dot_super_blocks(const nntc_dot_products *p, nntc_dot_format format, int64_t block_bytes) {
  for (int64_t row = 0; row < p->rows; row++) {
    const uint8_t *block = p->weights + row * p->row_bytes;
    vfloat total = VZERO;
    for (const float *x = p->x; x < p->x + p->depth; x += SUPER_BLOCK, block += block_bytes) {
      prefetch_bytes(block, block_bytes);
      total += format == NNTC_DOT_Q6_K ? dot_q6_super_block(block, x)
                                       : dot_affine_super_block(block, x, format == NNTC_DOT_Q5_K);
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
    case NNTC_DOT_Q5_0: dot_blocks(p, NNTC_DOT_Q5_0, 22); break;
    case NNTC_DOT_Q4_K: dot_super_blocks(p, NNTC_DOT_Q4_K, 144); break;
    case NNTC_DOT_Q5_K: dot_super_blocks(p, NNTC_DOT_Q5_K, 176); break;
    case NNTC_DOT_Q6_K: dot_super_blocks(p, NNTC_DOT_Q6_K, 210); break;
    default: dot_blocks(p, NNTC_DOT_FP32, 128); break;
  }
}

#endif

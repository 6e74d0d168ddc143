/* Functions of one 8-bit code, by table. */
#ifndef NNTC_TENSOR_INTEGER_SIMD_LOOK_UP_H
#define NNTC_TENSOR_INTEGER_SIMD_LOOK_UP_H

#include "tensor/integer/simd/lanes.h"

#ifdef NNTC_ISA_AVX2

/* VPSHUFB takes 16 entries, and gives 0 for a negative index. So with 16 taken off the index for each next piece of
 * the table, a code meets the pieces up to its own, and these hold differences that add up to its entry. */
static int64_t look_up_vectors(int8_t *y, const int8_t *x, const int8_t *table, int64_t count) {
  enum { PIECES = 8, PIECE = 16, STEP = sizeof(ints) };
  __m256i differences[2][PIECES];
  for (int half = 0; half < 2; half++) {
    __m256i before = _mm256_setzero_si256();
    for (int i = 0; i < PIECES; i++, table += PIECE) {
      const __m256i piece = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)table));
      differences[half][i] = piece ^ before;
      before = piece;
    }
  }
  int64_t at = 0;
  for (; at + STEP <= count; at += STEP) {
    const __m256i codes = (__m256i)load(x + at);
    __m256i index = codes & _mm256_set1_epi8(INT8_MAX), negative = _mm256_setzero_si256(), positive = negative;
    UNROLLED for (int i = 0; i < PIECES; i++) {
      negative ^= _mm256_shuffle_epi8(differences[0][i], index);
      positive ^= _mm256_shuffle_epi8(differences[1][i], index);
      index = _mm256_sub_epi8(index, _mm256_set1_epi8(PIECE));
    }
    store(y + at, (ints)_mm256_blendv_epi8(positive, negative, codes));
  }
  return at;
}

#elif defined(NNTC_ISA_NEON) && defined(__aarch64__)

/* TBX takes 64 entries, and leaves a lane as it is for an index beyond them. */
static int64_t look_up_vectors(int8_t *y, const int8_t *x, const int8_t *table, int64_t count) {
  enum { PIECES = 4, PIECE = 64, STEP = sizeof(ints) };
  int8x16x4_t pieces[PIECES];
  UNROLLED for (int64_t i = 0; i < PIECES; i++) pieces[i] = vld1q_s8_x4(table + i * PIECE);
  int64_t at = 0;
  for (; at + STEP <= count; at += STEP) {
    int8x16_t result = vld1q_s8(x + at);
    uint8x16_t index = vreinterpretq_u8_s8(result) ^ 128;
    UNROLLED for (int i = 0; i < PIECES; i++, index -= PIECE) result = vqtbx4q_s8(result, pieces[i], index);
    vst1q_s8(y + at, result);
  }
  return at;
}

#else

static int64_t look_up_vectors(int8_t *y, const int8_t *x, const int8_t *table, int64_t count) { return 0; }

#endif

static void look_up(int8_t *y, const int8_t *x, const int8_t *table, int64_t count) {
  for (int64_t i = look_up_vectors(y, x, table, count); i < count; i++) y[i] = table[x[i] + 128];
}

#endif

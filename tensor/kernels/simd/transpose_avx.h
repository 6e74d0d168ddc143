/* An 8 by 8 transposition, for AVX2 and AVX-512 alike. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_TRANSPOSE_AVX_H
#define NNTC_TENSOR_KERNELS_SIMD_TRANSPOSE_AVX_H

#include <immintrin.h>

enum { SQUARE = 8 };

INLINE void transpose_square(float *to, int64_t to_step, const float *from, int64_t from_step) {
  UNROLL for (int half = 0; half < 2; half++, from += 4, to += 4 * to_step) {
    /* Loading rows i and i + 4 into one register leaves only shuffles within 128-bit lanes, which are cheap. */
    __m256 rows[4];
    UNROLL for (int i = 0; i < 4; i++) {
      const __m256 low = _mm256_castps128_ps256(_mm_loadu_ps(from + i * from_step));
      rows[i] = _mm256_insertf128_ps(low, _mm_loadu_ps(from + (i + 4) * from_step), 1);
    }
    const __m256 low01 = _mm256_unpacklo_ps(rows[0], rows[1]), high01 = _mm256_unpackhi_ps(rows[0], rows[1]);
    const __m256 low23 = _mm256_unpacklo_ps(rows[2], rows[3]), high23 = _mm256_unpackhi_ps(rows[2], rows[3]);
    _mm256_storeu_ps(to, _mm256_shuffle_ps(low01, low23, 0x44));
    _mm256_storeu_ps(to + to_step, _mm256_shuffle_ps(low01, low23, 0xee));
    _mm256_storeu_ps(to + 2 * to_step, _mm256_shuffle_ps(high01, high23, 0x44));
    _mm256_storeu_ps(to + 3 * to_step, _mm256_shuffle_ps(high01, high23, 0xee));
  }
}

#endif

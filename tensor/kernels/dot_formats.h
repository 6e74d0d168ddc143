/* The layouts of weights that the dot products read in place. The quantized ones are ggml's. */
#ifndef NNTC_TENSOR_KERNELS_DOT_FORMATS_H
#define NNTC_TENSOR_KERNELS_DOT_FORMATS_H

#include "tensor/kernels/kernels.h"

typedef enum {
  NNTC_DOT_FP32,
  NNTC_DOT_FP16,
  NNTC_DOT_BF16,
  NNTC_DOT_Q8_0,
  NNTC_DOT_Q4_0, /* From here on, x is interleaved. */
  NNTC_DOT_Q4_1,
  NNTC_DOT_Q5_0,
  NNTC_DOT_Q5_1,
  NNTC_DOT_Q4_K,
  NNTC_DOT_Q5_K,
  NNTC_DOT_Q6_K,
  NNTC_DOT_FORMATS
} nntc_dot_format;

enum { NNTC_DOT_BLOCK = 32, NNTC_DOT_WORDS = NNTC_DOT_BLOCK / 4 };

/* y[i] is the dot product of x with row i of the weights. Except in fp32, the depth is a multiple of NNTC_DOT_BLOCK and
 * of the format's own block.
 *
 * Codes of under 8 bits are taken as 8 words of 4 bytes. Masking one byte of each word leaves its code times a power of
 * 256, so no code has to be moved. To match that, each block of an interleaved x has x[4 * word + byte] / 256^byte at
 * 8 * byte + word. The sums of each 32 elements follow the blocks, or for q6_k those of each 16. */
struct nntc_dot_products {
  nntc_dot_format format;
  const uint8_t *weights;
  int64_t rows, row_bytes, depth;
  const float *x;
  float *y;
};

#endif

/* The layouts of weights that the dot products read in place. The quantized ones are ggml's. */
#ifndef NNTC_TENSOR_KERNELS_DOT_FORMATS_H
#define NNTC_TENSOR_KERNELS_DOT_FORMATS_H

#include "tensor/kernels/kernels.h"

typedef enum {
  NNTC_DOT_FP32,
  NNTC_DOT_FP16,
  NNTC_DOT_BF16,
  NNTC_DOT_Q8_0,
  NNTC_DOT_Q4_0,
  NNTC_DOT_Q5_0,
  NNTC_DOT_Q4_K,
  NNTC_DOT_Q5_K,
  NNTC_DOT_Q6_K,
  NNTC_DOT_FORMATS
} nntc_dot_format;

enum { NNTC_DOT_BLOCK = 32 };

/* y[i] is the dot product of x with row i of the weights. Except in fp32, the depth is a multiple of NNTC_DOT_BLOCK and
 * of the format's own block. */
struct nntc_dot_products {
  nntc_dot_format format;
  const uint8_t *weights;
  int64_t rows, row_bytes, depth;
  const float *x;
  float *y;
};

#endif

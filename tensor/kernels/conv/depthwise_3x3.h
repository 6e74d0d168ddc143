/* Depthwise convolution by 3 by 3 filters at a stride of 1 or 2, forward and without an indirection buffer. */
#ifndef NNTC_TENSOR_KERNELS_CONV_DEPTHWISE_3X3_H
#define NNTC_TENSOR_KERNELS_CONV_DEPTHWISE_3X3_H

#include "tensor/kernels/conv/conv.h"

enum { NNTC_DEPTHWISE_SIDE = 3, NNTC_DEPTHWISE_TAPS = 9 };

/* Some output rows that follow each other. The input rows may lie anywhere. */
typedef struct nntc_depthwise_rows {
  const nntc_conv *conv;     /* It gives the window, the channels, the bias, the ReLU and the epilogue. */
  const float *filter;       /* As nntc_pack_depthwise_3x3 makes it. */
  const float *const *input; /* Output row r reads three entries from r * stride on. Padding is null. */
  float *output;
  int64_t count;
  nntc_prefetch_range ahead[2]; /* Prefetched meanwhile. */
} nntc_depthwise_rows;

/* Packs the filters of some channels, which fill at least a vector. Only an encoded filter needs the scratch. */
void nntc_pack_depthwise_3x3(const nntc_kernels *kernels, const nntc_conv *conv, nntc_range channels, float *packed,
                             float *scratch);

/* The channels fill a vector of any instruction set, and a row fills the narrowest tile. */
static inline bool nntc_conv_is_depthwise_3x3(const nntc_conv *conv) {
  return nntc_conv_is_depthwise(conv) && conv->groups >= NNTC_FLOATS_PER_LINE &&
         nntc_window_is_usual_3x3(&conv->window) && conv->window.x.out >= NNTC_DEPTHWISE_SIDE;
}

#endif

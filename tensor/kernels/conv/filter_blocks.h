/* Packing a block of a filter as the right operand of the forward pass or the input gradient. */
#ifndef NNTC_TENSOR_KERNELS_CONV_FILTER_BLOCKS_H
#define NNTC_TENSOR_KERNELS_CONV_FILTER_BLOCKS_H

#include "tensor/kernels/conv/conv.h"

/* Its rows are ordered by tap, then by the channel that is read. Its columns are the channels that are written. */
typedef struct {
  nntc_panels panels;
  int64_t group, column, channel, depth;
} nntc_filter_block;

int64_t nntc_filter_block_scratch_floats(const nntc_kernels *kernels, const nntc_conv *conv);
void nntc_pack_filter_block(const nntc_kernels *kernels, const nntc_conv *conv, const nntc_filter_block *block,
                            float *scratch);

#endif

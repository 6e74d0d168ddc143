#include "tensor/kernels/conv/filter_blocks.h"

#include "tensor/kernels/encoded_weights.h"

int64_t nntc_filter_block_scratch_floats(const nntc_kernels *kernels, const nntc_conv *conv) {
  return conv->encoded_filter ? nntc_encoded_filter_scratch_floats(kernels, conv->encoded_filter) : 0;
}

void nntc_pack_filter_block(const nntc_kernels *kernels, const nntc_conv *conv, const nntc_filter_block *block,
                            float *scratch) {
  const bool by_output = conv->direction == NNTC_CONV_FORWARD;
  const int64_t taps = nntc_window_taps(&conv->window), in = conv->in_channels / conv->groups;
  const int64_t group_start = block->group * (conv->out_channels / conv->groups);
  if (conv->encoded_filter) {
    const nntc_filter_part part = {conv->encoded_filter, group_start + (by_output ? block->column : block->channel),
                                   by_output ? block->channel : block->column, block->depth, by_output};
    nntc_pack_encoded_filter(kernels, &block->panels, part, scratch);
    return;
  }
  const float *filter = conv->filter + group_start * taps * in;
  const int64_t taps_at_once = by_output && block->depth == in ? taps : 1;
  for (int64_t tap = 0; tap < taps; tap += taps_at_once, filter += in) {
    const nntc_matrix slice = by_output ? (nntc_matrix){filter, 1, taps * in} : (nntc_matrix){filter, taps * in, 1};
    kernels->pack(&block->panels, tap * block->depth, taps_at_once * block->depth,
                  nntc_matrix_at(slice, block->channel, block->column));
  }
}

/* The operands of the kernels that train a 3 by 3 depthwise convolution a row at a time, together with the batch
 * normalizations on both sides of it. The channels are whole vectors. */
#ifndef NNTC_TENSOR_KERNELS_CONV_FUSED_DEPTHWISE_H
#define NNTC_TENSOR_KERNELS_CONV_FUSED_DEPTHWISE_H

#include "tensor/kernels/kernels.h"

/* Each vector of channels stages the last rows of the source in a ring of its own, where they are normalized once and
 * have zeros for padding. The slot behind the ring holds only zeros. */
enum { NNTC_ROW_SIDE = 3, NNTC_ROW_TAPS = NNTC_ROW_SIDE * NNTC_ROW_SIDE, NNTC_ROW_SLOTS = NNTC_ROW_SIDE + 1 };

/* The source is x in the forward pass, and dy in the backward pass. The target is y or dx. */
struct nntc_fused_row {
  int64_t channels, source_width, target_width;
  int64_t stride, before;                         /* Along the row. The stride is 1 or 2, and the padding at most 2. */
  const float *weights;                           /* For each vector of channels, a vector for each tap. */
  const float *bias;                              /* It may be null. */
  const nntc_normalization *input_norm;           /* It may be null. */
  const nntc_normalization_gradient *output_norm; /* Backward only. It may be null. */

  float *rings;
  int64_t slot_floats;          /* A slot has NNTC_ROW_SIDE - 1 pixels of zeros before its row, and enough behind. */
  int64_t source_at, new_rows;  /* So many rows are staged first, from that offset in the source on... */
  int64_t first_slot;           /* ...into the slots from this one on. */
  int64_t slots[NNTC_ROW_SIDE]; /* The slot that each row of the filter meets. */
  int64_t first_tap;            /* Backward at stride 2, only every other row of the filter meets one. */

  const float *source;
  float *target;  /* It points at the row, as x does. */
  const float *x; /* Backward only. */

  /* By channel. The forward pass merges the row into the mean and the m2 of so many earlier pixels. The backward pass
   * adds to the two sums of the kernel normalize_sums, and to the filter's gradient, which is laid out as the weights.
   */
  float *sums[2];
  int64_t earlier_pixels;
  float *weight_gradients;
};

#endif

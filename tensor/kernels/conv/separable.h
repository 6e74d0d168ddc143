/* A block of MobileNet's: a 3 by 3 depthwise convolution, the pointwise one behind it, and perhaps a convolution before
 * it. They take turns on a band of rows of a slice of the channels, so the images between them stay in one core's
 * cache.
 */
#ifndef NNTC_TENSOR_KERNELS_CONV_SEPARABLE_H
#define NNTC_TENSOR_KERNELS_CONV_SEPARABLE_H

#include "tensor/kernels/conv/conv.h"

enum { NNTC_EXPANSION, NNTC_DEPTHWISE, NNTC_PROJECTION, NNTC_STAGES };

/* Forward convolutions, each with no ReLU and an epilogue that does not normalize. An absent expansion has no groups,
 * and else one group and no dilation. Only the first stage has an x, and only the last a result or a residual. */
typedef struct {
  nntc_conv stages[NNTC_STAGES];
  const float
      *scales[NNTC_STAGES]; /* Unless null, each output channel's filter is multiplied by one as it is packed. */
} nntc_separable_conv;

/* These make a stage's packed_filter, from a filter in fp32. */
int64_t nntc_separable_packed_floats(const nntc_device *device, const nntc_conv *stage);
void nntc_separable_pack(const nntc_device *device, const nntc_conv *stage, const float *scales, float *packed);

/* A sample's bits depend on the number of threads, but not on the batch or on packing. */
size_t nntc_separable_scratch_bytes(const nntc_device *device, const nntc_separable_conv *conv);
void nntc_separable_run(const nntc_device *device, const nntc_separable_conv *conv, void *scratch);

#endif

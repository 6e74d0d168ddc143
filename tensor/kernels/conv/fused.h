/* Convolution in training, fused with the passes of the batch normalizations before and behind it. A block of pixels
 * goes through all of them while it is in the cache. Each method has a file fused_NAME.c in this folder. */
#ifndef NNTC_TENSOR_KERNELS_CONV_FUSED_H
#define NNTC_TENSOR_KERNELS_CONV_FUSED_H

#include "tensor/kernels/conv/conv.h"

typedef struct {
  /* Any direction but forward computes both gradients, with dx as the result. It takes no ReLU, epilogue or encoded
   * filter, but any prologue. */
  nntc_conv conv;
  float *mean, *variance;                         /* Forward: the result's statistics by channel. Either may be null. */
  const nntc_normalization_gradient *output_norm; /* Backward: if set, dy passes it first. */
  float *filter_gradient;
  /* Backward: what the kernel normalize_sums gives for the prologue, x and dx. Either may be null. */
  float *sums, *centered_sums;
} nntc_fused_conv;

/* Its choice does not depend on the direction or the batch size. */
bool nntc_fused_conv_suits(const nntc_device *device, const nntc_conv *conv);
size_t nntc_fused_conv_scratch_bytes(const nntc_device *device, const nntc_conv *conv);
void nntc_fused_conv_run(const nntc_device *device, const nntc_fused_conv *fused, void *scratch);

/* Merges the kernel column_moments' results for a range of rows into the mean and variance of the rows before it. */
void nntc_merge_moments(float *mean, float *variance, const float *own_mean, const float *own_m2, nntc_range rows,
                        int64_t columns);

/* The rest is for the methods. */

typedef struct {
  const nntc_kernels *kernels;
  const nntc_fused_conv *fused;
  nntc_range lines; /* Of the result, through all samples. */
  const float *packed_filter;
  /* The task's own results. Forward: the mean and m2. Backward: the sums and the filter's gradient, which start at 0.
   */
  float *sums[2], *filter_gradient;
  float *scratch;
} nntc_fused_task;

typedef struct {
  bool (*suits)(const nntc_device *device, const nntc_conv *conv);
  int64_t (*packed_floats)(const nntc_kernels *kernels, const nntc_conv *conv);
  int64_t (*task_floats)(const nntc_kernels *kernels, const nntc_conv *conv);
  void (*pack)(const nntc_kernels *kernels, const nntc_conv *conv, float *packed);
  void (*run)(const nntc_fused_task *task);
  /* Reorders the sum of the tasks' gradients into the filter's own order. */
  void (*unpack)(const nntc_kernels *kernels, const nntc_conv *conv, float *filter_gradient, const float *sum);
} nntc_fused_method;

extern const nntc_fused_method nntc_fused_pointwise, nntc_fused_depthwise;

#endif

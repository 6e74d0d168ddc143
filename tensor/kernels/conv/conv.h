/* Convolution in all three directions, on channels-last images with out:h:w:in filters. Each method has a file of its
 * name in this folder. */
#ifndef NNTC_TENSOR_KERNELS_CONV_CONV_H
#define NNTC_TENSOR_KERNELS_CONV_CONV_H

#include "tensor/kernels/device.h"
#include "tensor/tensor.h"

typedef enum {
  NNTC_CONV_FORWARD,         /* result y, from x and filter */
  NNTC_CONV_INPUT_GRADIENT,  /* result dx, from dy and filter */
  NNTC_CONV_FILTER_GRADIENT, /* result dfilter, from x and dy */
} nntc_conv_direction;

typedef struct {
  nntc_conv_direction direction;
  nntc_window window;
  int64_t batch, groups;
  int64_t in_channels, out_channels; /* These count the channels of all groups. */
  const float *x, *dy, *filter;
  const nntc_tensor *encoded_filter; /* Replaces `filter` if set; see encoded_weights.h. */
  float *result;
  const float *bias; /* Forward only, like relu; may be null. */
  bool relu;
  const nntc_epilogue *epilogue; /* Forward only; may be null. With groups it has no residual. */
  const float *packed_filter;    /* What the method's `pack` made of the same filter, or null. It changes no result. */
  /* If set, x is normalized as it is read. That needs a ReLU, scales that are not 0, and a method that takes it. */
  const nntc_normalization *prologue;
} nntc_conv;

typedef struct {
  const char *name;
  bool (*suits)(const nntc_device *device, const nntc_conv *conv);
  size_t (*scratch_bytes)(const nntc_device *device, const nntc_conv *conv);
  void (*run)(const nntc_device *device, const nntc_conv *conv, void *scratch);
  /* These may be null. They serve the forward pass in fp32, of a filter in fp32, at any batch size. */
  int64_t (*packed_floats)(const nntc_device *device, const nntc_conv *conv);
  void (*pack)(const nntc_device *device, const nntc_conv *conv, float *packed, void *scratch);
  bool applies_epilogue;                                                    /* Else that is left to the caller. */
  bool (*takes_prologue)(const nntc_device *device, const nntc_conv *conv); /* Null if it never does. */
} nntc_conv_method;

extern const nntc_conv_method nntc_conv_pointwise, nntc_conv_winograd, nntc_conv_depthwise_3x3, nntc_conv_depthwise,
    nntc_conv_planar, nntc_conv_direct, nntc_conv_thin, nntc_conv_patches;

/* Chooses a method by a fixed rule from the shapes, so that runs are reproducible. */
const nntc_conv_method *nntc_conv_method_on(const nntc_device *device, const nntc_conv *conv);

/* Chooses among the methods that take a prologue, or returns null if none of those is worth having it. */
const nntc_conv_method *nntc_conv_method_for_prologue(const nntc_device *device, const nntc_conv *conv);

/* Limits tasks that each sum into a copy of the filter's gradient, of so many floats. */
int64_t nntc_filter_gradient_tasks(const nntc_conv *conv, int64_t floats, int64_t tasks, int thread_count);

static inline bool nntc_conv_is_depthwise(const nntc_conv *conv) {
  return conv->groups > 1 && conv->groups == conv->in_channels && conv->groups == conv->out_channels;
}

#endif

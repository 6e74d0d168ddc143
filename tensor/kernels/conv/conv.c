#include "tensor/kernels/conv/conv.h"

const nntc_conv_method *nntc_conv_method_on(const nntc_device *device, const nntc_conv *conv) {
  /* The most specialized first. Between them, the last two suit everything. */
  static const nntc_conv_method *const methods[] = {&nntc_conv_pointwise, &nntc_conv_winograd, &nntc_conv_depthwise_3x3,
                                                    &nntc_conv_depthwise, &nntc_conv_planar,   &nntc_conv_thin,
                                                    &nntc_conv_patches,   &nntc_conv_direct};
  size_t i = 0;
  while (i + 1 < NNTC_COUNT(methods) && !methods[i]->suits(device, conv)) i++;
  return methods[i];
}

const nntc_conv_method *nntc_conv_method_for_prologue(const nntc_device *device, const nntc_conv *conv) {
  if (conv->direction == NNTC_CONV_INPUT_GRADIENT) return NULL;
  const nntc_conv_method *method = nntc_conv_method_on(device, conv);
  if (method == &nntc_conv_depthwise_3x3) method = &nntc_conv_depthwise;
  return method->takes_prologue && method->takes_prologue(device, conv) ? method : NULL;
}

/* A thread that is held up can leave some of several tasks to the others, but their copies must be small beside dy. */
int64_t nntc_filter_gradient_tasks(const nntc_conv *conv, int64_t floats, int64_t tasks, int thread_count) {
  enum { SMALL_FILTER_FLOATS = 4096, DY_PER_COPIES = 16 };
  if (floats <= SMALL_FILTER_FLOATS) return tasks;
  const int64_t dy_floats = conv->batch * nntc_window_out_pixels(&conv->window) * conv->out_channels;
  return nntc_min(tasks, nntc_max(dy_floats / (DY_PER_COPIES * floats * thread_count), 1) * thread_count);
}

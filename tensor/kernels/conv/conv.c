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

#include "tensor/kernels/conv.h"

const nntc_conv_method *nntc_conv_method_on(const nntc_device *device, const nntc_conv *conv) {
  /* The most specialized first. Between them, the last two suit everything. */
  static const nntc_conv_method *const methods[] = {&nntc_conv_pointwise,       &nntc_conv_winograd,
                                                    &nntc_conv_planar,          &nntc_conv_thin_gradient,
                                                    &nntc_conv_filter_gradient, &nntc_conv_direct};
  size_t i = 0;
  while (i + 1 < NNTC_COUNT(methods) && !methods[i]->suits(device, conv)) i++;
  return methods[i];
}

static size_t scratch_bytes(const nntc_device *device, const nntc_conv *conv) {
  return nntc_conv_method_on(device, conv)->scratch_bytes(device, conv);
}

static void run(const nntc_device *device, const nntc_conv *conv, void *scratch) {
  nntc_conv_method_on(device, conv)->run(device, conv, scratch);
}

const nntc_conv_method *nntc_conv_method_for(const nntc_conv *conv) {
  static const nntc_conv_method chosen_by_device = {"any", NULL, scratch_bytes, run};
  return &chosen_by_device;
}

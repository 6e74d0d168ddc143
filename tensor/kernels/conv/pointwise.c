/* A 1 by 1 convolution that keeps every pixel is a plain matrix product. */
#include "tensor/kernels/conv/conv.h"
#include "tensor/kernels/encoded_weights.h"

static bool maps_pixels_one_to_one(const nntc_window_axis *axis) {
  return axis->kernel == 1 && axis->stride == 1 && axis->in == axis->out;
}

static bool suits(const nntc_device *device, const nntc_conv *conv) {
  return conv->groups == 1 && maps_pixels_one_to_one(&conv->window.y) && maps_pixels_one_to_one(&conv->window.x);
}

static nntc_gemm as_plain_gemm(const nntc_conv *conv) {
  const int64_t pixels = conv->batch * nntc_window_in_pixels(&conv->window);
  const int64_t in = conv->in_channels, out = conv->out_channels;
  switch (conv->direction) {
    case NNTC_CONV_INPUT_GRADIENT:
      return (nntc_gemm){pixels, in, out, .a = {conv->dy, out, 1}, .b = {conv->filter, in, 1}, .c = conv->result};
    case NNTC_CONV_FILTER_GRADIENT:
      return (nntc_gemm){out,
                         in,
                         pixels,
                         .a = {conv->dy, 1, out},
                         .b = {conv->x, in, 1},
                         .c = conv->result,
                         .is_weight_gradient = true};
    default: return (nntc_gemm){pixels, out, in, .a = {conv->x, in, 1}, .b = {conv->filter, 1, in}, .c = conv->result};
  }
}

static nntc_gemm as_gemm(const nntc_device *device, const nntc_conv *conv) {
  nntc_gemm gemm = as_plain_gemm(conv);
  gemm.bias = conv->bias;
  gemm.relu = conv->relu;
  gemm.epilogue = conv->epilogue;
  gemm.packed_b = conv->packed_filter;
  if (conv->encoded_filter) {
    gemm.b_packer =
        nntc_encoded_matrix_packer(device->kernels, conv->encoded_filter, conv->direction == NNTC_CONV_FORWARD);
  }
  return gemm;
}

static size_t scratch_bytes(const nntc_device *device, const nntc_conv *conv) {
  const nntc_gemm gemm = as_gemm(device, conv);
  return nntc_gemm_scratch_bytes(device, &gemm);
}

static void run(const nntc_device *device, const nntc_conv *conv, void *scratch) {
  const nntc_gemm gemm = as_gemm(device, conv);
  nntc_gemm_run(device, &gemm, scratch);
}

static int64_t packed_floats(const nntc_device *device, const nntc_conv *conv) {
  const nntc_gemm gemm = as_plain_gemm(conv);
  return nntc_gemm_packed_floats(device, &gemm);
}

static void pack(const nntc_device *device, const nntc_conv *conv, float *packed, void *scratch) {
  const nntc_gemm gemm = as_plain_gemm(conv);
  nntc_gemm_pack(device, &gemm, packed);
}

const nntc_conv_method nntc_conv_pointwise = {"pointwise",   suits, scratch_bytes,           run,
                                              packed_floats, pack,  .applies_epilogue = true};

/* Two-dimensional convolution and its gradients. The params are the kernels' own description, without the data. */
#include "tensor/kernels/conv.h"

#include "tensor/kernels/encoded_weights.h"
#include "tensor/ops/ops.h"

static nntc_status infer(const nntc_call *call, nntc_raw_tensor *out) {
  const nntc_conv *c = call->params;
  const nntc_window_axis *y = &c->window.y, *x = &c->window.x;
  const nntc_shape results[] = {
      [NNTC_CONV_FORWARD] = NNTC_SHAPE(c->batch, c->out_channels, y->out, x->out),
      [NNTC_CONV_INPUT_GRADIENT] = NNTC_SHAPE(c->batch, c->in_channels, y->in, x->in),
      [NNTC_CONV_FILTER_GRADIENT] = NNTC_SHAPE(c->out_channels, c->in_channels / c->groups, y->kernel, x->kernel),
  };
  out[0].shape = results[c->direction];
  return NNTC_OK;
}

/* All three directions number their inputs alike, and leave out those that they do not read. */
enum { X, FILTER, BIAS, DY };

static nntc_conv conv_of(const nntc_call *call) {
  nntc_conv conv = *(const nntc_conv *)call->params;
  conv.x = call->in[X]->data;
  conv.filter = call->in[FILTER]->data;
  conv.encoded_filter = nntc_weight_is_encoded(call->in[FILTER]) ? call->in[FILTER] : NULL;
  conv.bias = call->in[BIAS]->data;
  conv.dy = call->in[DY]->data;
  conv.result = call->out[0]->data;
  conv.relu = call->relu;
  return conv;
}

static size_t scratch_bytes(const nntc_call *call) {
  const nntc_conv conv = conv_of(call);
  return nntc_conv_method_for(&conv)->scratch_bytes(call->device, &conv);
}

static void run(const nntc_call *call) {
  const nntc_conv conv = conv_of(call);
  nntc_conv_method_for(&conv)->run(call->device, &conv, call->scratch);
}

static const nntc_op_type conv2d_gradient = {
    .name = "conv2d_gradient",
    .params_size = sizeof(nntc_conv),
    .infer = infer,
    .scratch_bytes = scratch_bytes,
    .run = run,
    .layout = NNTC_NEEDS_CHANNELS_LAST,
};

/* The filter's gradient comes first, since it is the last reader of x, whose memory dx can then take. */
static void gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  nntc_conv conv = *(const nntc_conv *)op->params;
  dx[BIAS] = nntc_sum_by_channel(g, dy[0]);
  conv.direction = NNTC_CONV_FILTER_GRADIENT;
  dx[FILTER] = NNTC_EMIT(g, &conv2d_gradient, .in = {[X] = op->in[X], [DY] = dy[0]}, .params = &conv);
  conv.direction = NNTC_CONV_INPUT_GRADIENT;
  dx[X] = NNTC_EMIT(g, &conv2d_gradient, .in = {[FILTER] = op->in[FILTER], [DY] = dy[0]}, .params = &conv);
}

static const nntc_op_type conv2d = {
    .name = "conv2d",
    .params_size = sizeof(nntc_conv),
    .infer = infer,
    .gradient = gradient,
    .scratch_bytes = scratch_bytes,
    .run = run,
    .layout = NNTC_NEEDS_CHANNELS_LAST,
    .relu = NNTC_FUSES_RELU,
};

nntc_value nntc_conv2d(nntc_graph *g, nntc_value x, nntc_value filter, nntc_value bias, const nntc_sliding *sliding,
                       int64_t groups) {
  const nntc_shape image = nntc_shape_of(g, x), actual = nntc_shape_of(g, filter);
  const nntc_shape expected =
      NNTC_SHAPE(actual.dims[0], image.dims[1] / groups, sliding->kernel[0], sliding->kernel[1]);
  nntc_conv conv = {
      .batch = image.dims[0], .groups = groups, .in_channels = image.dims[1], .out_channels = actual.dims[0]};
  if (g->status != NNTC_OK || !nntc_graph_note(g, nntc_window_over(&image, sliding, &conv.window))) return 0;
  if (conv.in_channels % groups || conv.out_channels % groups || !nntc_shape_equal(&actual, &expected)) {
    g->status = NNTC_FAIL(NNTC_BAD_MODEL, "a filter of shape %s does not fit an input of shape %s",
                          nntc_shape_format(&actual).text, nntc_shape_format(&image).text);
  }
  return NNTC_EMIT(g, &conv2d, .in = {[X] = x, [FILTER] = filter, [BIAS] = bias}, .params = &conv);
}

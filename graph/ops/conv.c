/* Two-dimensional convolution and its gradients. The params start with the kernels' own description, less the data. */
#include "tensor/kernels/conv/conv.h"

#include "graph/ops/ops.h"
#include "tensor/kernels/encoded_weights.h"

typedef struct {
  nntc_conv conv;
  nntc_shape filter;
} conv_params;

static nntc_status infer(const nntc_call *call, nntc_tensor *out) {
  const conv_params *p = call->params;
  const nntc_conv *c = &p->conv;
  const nntc_window_axis *y = &c->window.y, *x = &c->window.x;
  const nntc_shape results[] = {
      [NNTC_CONV_FORWARD] = NNTC_SHAPE(c->batch, c->out_channels, y->out, x->out),
      [NNTC_CONV_INPUT_GRADIENT] = NNTC_SHAPE(c->batch, c->in_channels, y->in, x->in),
      [NNTC_CONV_FILTER_GRADIENT] = p->filter,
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
  return nntc_conv_method_on(call->device, &conv)->scratch_bytes(call->device, &conv);
}

static double flop(const nntc_call *call) {
  const conv_params *p = call->params;
  return 2 * (double)(p->conv.batch * nntc_window_out_pixels(&p->conv.window)) *
         (double)nntc_shape_elements(&p->filter);
}

static void run(const nntc_call *call) {
  const nntc_conv conv = conv_of(call);
  nntc_conv_method_on(call->device, &conv)->run(call->device, &conv, call->scratch);
}

static const nntc_op_type conv2d_gradient = {
    .name = "conv2d_gradient",
    .compressible_inputs = NNTC_OPERAND(X) | NNTC_OPERAND(DY),
    .params_size = sizeof(conv_params),
    .infer = infer,
    .scratch_bytes = scratch_bytes,
    .flop = flop,
    .run = run,
    .layout = NNTC_NEEDS_CHANNELS_LAST,
    .dtypes = {[FILTER] = NNTC_TAKES_WEIGHT},
};

static nntc_value emit_gradient(nntc_graph *g, const nntc_op *op, nntc_conv_direction direction, nntc_value x,
                                nntc_value filter, nntc_value dy) {
  conv_params params = *(const conv_params *)op->params;
  params.conv.direction = direction;
  return NNTC_EMIT(g, &conv2d_gradient, .in = {[X] = x, [FILTER] = filter, [DY] = dy}, .params = &params);
}

/* The filter's gradient comes first, since it is the last reader of x, whose memory dx can then take. */
static void gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  dx[BIAS] = nntc_sum_by_channel(g, dy[0]);
  dx[FILTER] = emit_gradient(g, op, NNTC_CONV_FILTER_GRADIENT, op->in[X], 0, dy[0]);
  dx[X] = emit_gradient(g, op, NNTC_CONV_INPUT_GRADIENT, 0, op->in[FILTER], dy[0]);
}

static const nntc_op_type conv2d = {
    .name = "conv2d",
    .integer = {NNTC_INTEGER_CONV},
    .params_size = sizeof(conv_params),
    .infer = infer,
    .gradient = gradient,
    .scratch_bytes = scratch_bytes,
    .flop = flop,
    .run = run,
    .layout = NNTC_NEEDS_CHANNELS_LAST,
    .relu = NNTC_FUSES_RELU,
    .dtypes = {[FILTER] = NNTC_TAKES_WEIGHT},
    .batch = {nntc_batch_first_axis, .shared = NNTC_OPERAND(FILTER) | NNTC_OPERAND(BIAS)},
};

static bool describe(nntc_graph *g, nntc_shape image, nntc_value filter, const nntc_window_config *geometry,
                     int64_t groups, conv_params *p) {
  p->filter = nntc_shape_of(g, filter);
  p->conv = (nntc_conv){
      .batch = image.dims[0], .groups = groups, .in_channels = image.dims[1], .out_channels = p->filter.dims[0]};
  if (g->status != NNTC_OK || !nntc_graph_set_status(g, nntc_window_over(&image, geometry, &p->conv.window))) {
    return false;
  }
  const bool fits = p->conv.in_channels == p->filter.dims[1] * groups && p->conv.out_channels % groups == 0 &&
                    nntc_shape_last(&p->filter) == geometry->kernel[1] &&
                    nntc_shape_product(&p->filter, 2, p->filter.rank - 1) == geometry->kernel[0];
  return fits || NNTC_GRAPH_FAIL(g, "a filter of shape %s does not fit an input of shape %s",
                                 nntc_shape_format(&p->filter).text, nntc_shape_format(&image).text);
}

nntc_value nntc_conv2d(nntc_graph *g, nntc_value x, nntc_value filter, nntc_value bias,
                       const nntc_window_config *geometry, int64_t groups) {
  conv_params params;
  if (!describe(g, nntc_shape_of(g, x), filter, geometry, groups, &params)) return 0;
  return NNTC_EMIT(g, &conv2d, .in = {[X] = x, [FILTER] = filter, [BIAS] = bias}, .params = &params);
}

static void transposed_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  dx[FILTER] = emit_gradient(g, op, NNTC_CONV_FILTER_GRADIENT, dy[0], 0, op->in[DY]);
  dx[DY] = emit_gradient(g, op, NNTC_CONV_FORWARD, dy[0], op->in[FILTER], 0);
}

/* It is the input gradient of the convolution that leads from its output to its input. */
static const nntc_op_type conv2d_transposed = {
    .name = "conv2d_transposed",
    .params_size = sizeof(conv_params),
    .infer = infer,
    .gradient = transposed_gradient,
    .scratch_bytes = scratch_bytes,
    .flop = flop,
    .run = run,
    .layout = NNTC_NEEDS_CHANNELS_LAST,
    .dtypes = {[FILTER] = NNTC_TAKES_WEIGHT},
    .batch = {nntc_batch_first_axis, .shared = NNTC_OPERAND(FILTER) | NNTC_OPERAND(BIAS)},
};

nntc_value nntc_conv2d_transposed(nntc_graph *g, nntc_value x, nntc_value filter, const nntc_window_config *geometry,
                                  int64_t groups) {
  nntc_shape image = nntc_shape_of(g, x);
  image.dims[1] = nntc_shape_of(g, filter).dims[1] * groups;
  for (int axis = 0; axis < 2; axis++) {
    int64_t *side = &image.dims[2 + axis];
    if (*side > INT32_MAX) return NNTC_GRAPH_FAIL(g, "the input is too large");
    *side = (*side - 1) * geometry->stride[axis] + (geometry->kernel[axis] - 1) * geometry->dilation[axis] + 1 -
            geometry->before[axis] - geometry->after[axis];
    if (*side < 1) return NNTC_GRAPH_FAIL(g, "the padding crops the whole output away");
  }
  conv_params params;
  if (!describe(g, image, filter, geometry, groups, &params)) return 0;
  params.conv.direction = NNTC_CONV_INPUT_GRADIENT;
  return NNTC_EMIT(g, &conv2d_transposed, .in = {[FILTER] = filter, [DY] = x}, .params = &params);
}

/* Two-dimensional convolution and its gradients. The params start with the kernels' own description, less the data. */
#include "tensor/kernels/conv/conv.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "graph/integer/ops.h"
#include "graph/ops/fused_conv.h"
#include "graph/ops/ops.h"
#include "graph/ops/separable_conv.h"
#include "tensor/float_loops.h"
#include "tensor/kernels/encoded_weights.h"

typedef struct {
  nntc_conv conv;
  nntc_shape filter;
  /* The rest belongs to the ops that it has absorbed. */
  bool has_epilogue;
  float epsilon;
  nntc_interval clamp;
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

enum { X = NNTC_CONV_X, FILTER = NNTC_CONV_FILTER, BIAS = NNTC_CONV_BIAS, DY = NNTC_CONV_DY };
enum { RESIDUAL = DY, MEAN, VARIANCE, GAMMA, BETA }; /* The inputs of an epilogue or a prologue. */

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

/* A normalization's scales come first, in scratch or among the packed weights. */
static size_t scales_bytes(const nntc_call *call) {
  return call->in[MEAN]->dtype ? nntc_align(nntc_tensor_bytes(call->in[MEAN]), NNTC_VECTOR_ALIGNMENT) : 0;
}

static void derive_scales(const nntc_call *call, float *scales) {
  const conv_params *p = call->params;
  const nntc_tensor *gamma = call->in[GAMMA];
  if (!gamma->data) return;
  nntc_divide_by_std(scales, gamma->data, call->in[VARIANCE]->data, nntc_tensor_elements(gamma), p->epsilon);
}

static size_t forward_scratch_bytes(const nntc_call *call) { return scales_bytes(call) + scratch_bytes(call); }

static size_t packed_filter_bytes(const nntc_call *call, const nntc_conv *conv, const nntc_conv_method *method) {
  if (!method->pack || conv->encoded_filter || call->device->bf16) return 0;
  return (size_t)method->packed_floats(call->device, conv) * sizeof(float);
}

static nntc_packed_form packing(const nntc_call *call) {
  const conv_params *p = call->params;
  const nntc_conv conv = conv_of(call);
  const nntc_conv_method *method = nntc_conv_method_on(call->device, &conv);
  const int64_t sizes[] = {conv.groups, conv.in_channels, conv.window.y.kernel, conv.window.x.kernel};
  const uint64_t format =
      nntc_hash_bytes(nntc_hash_bytes((uintptr_t)method, sizes, sizeof sizes), &p->epsilon, sizeof p->epsilon);
  const size_t filter_bytes = packed_filter_bytes(call, &conv, method);
  return (nntc_packed_form){filter_bytes ? scales_bytes(call) + filter_bytes : 0, format};
}

static void pack(const nntc_call *call) {
  const nntc_conv conv = conv_of(call);
  derive_scales(call, call->packed);
  nntc_conv_method_on(call->device, &conv)
      ->pack(call->device, &conv, (float *)((char *)call->packed + scales_bytes(call)), call->scratch);
}

typedef struct {
  const nntc_kernels *kernels;
  const nntc_conv *conv;
} epilogue_job;

static void finish_pixels(const void *context, int64_t begin, int64_t end) {
  const epilogue_job *job = context;
  const int64_t channels = job->conv->out_channels;
  nntc_finish_block(job->kernels, job->conv->epilogue, channels, (nntc_range){begin, end}, (nntc_range){0, channels});
}

static void forward_run(const nntc_call *call) {
  const conv_params *p = call->params;
  nntc_conv conv = conv_of(call);
  const nntc_conv_method *method = nntc_conv_method_on(call->device, &conv);
  float *scales = call->packed ? call->packed : call->scratch;
  const nntc_epilogue epilogue = {call->in[MEAN]->data, scales,       call->in[BETA]->data, call->in[RESIDUAL]->data,
                                  conv.result,          p->clamp.low, p->clamp.high};
  if (p->has_epilogue) conv.epilogue = &epilogue;
  if (call->packed) {
    conv.packed_filter = (const float *)((const char *)call->packed + scales_bytes(call));
  } else {
    derive_scales(call, scales);
  }
  method->run(call->device, &conv, (char *)call->scratch + scales_bytes(call));
  if (!conv.epilogue || method->applies_epilogue) return;
  nntc_threads_split(call->device->threads, conv.batch * nntc_window_out_pixels(&conv.window), 2 * conv.out_channels,
                     finish_pixels, &(epilogue_job){call->device->kernels, &conv});
}

static const nntc_op_type conv2d = {
    .name = "conv2d",
    .integer = {NNTC_INTEGER_CONV},
    .params_size = sizeof(conv_params),
    .infer = infer,
    .gradient = gradient,
    .scratch_bytes = forward_scratch_bytes,
    .flop = flop,
    .run = forward_run,
    .packing = packing,
    .pack = pack,
    .packed_inputs = NNTC_OPERAND(FILTER) | NNTC_OPERAND(VARIANCE) | NNTC_OPERAND(GAMMA),
    .layout = NNTC_NEEDS_CHANNELS_LAST,
    .relu = NNTC_FUSES_RELU,
    .dtypes = {[FILTER] = NNTC_TAKES_WEIGHT},
    .batch = {nntc_batch_first_axis, .shared = NNTC_ALL_BUT(X) & NNTC_ALL_BUT(RESIDUAL)},
};

static bool clamps(const conv_params *p) { return p->clamp.low > -INFINITY || p->clamp.high < INFINITY; }

/* An epilogue normalizes, adds and clamps, in that order, and each at most once. */
bool nntc_conv_absorb(nntc_graph *g, nntc_op *conv, const nntc_op *reader) {
  if (conv->type != &conv2d || conv->relu) return false;
  conv_params params = *(const conv_params *)conv->params;
  if (params.has_epilogue && clamps(&params)) return false;
  const nntc_integer_rule rule = nntc_integer_rule_of(reader);
  const nntc_value other = reader->in[reader->in[0] == conv->out[0]];
  params.clamp = (nntc_interval){reader->relu ? 0 : -INFINITY, INFINITY};
  if (rule.kernel == NNTC_INTEGER_NORMALIZE && !params.has_epilogue) {
    for (int in = MEAN; in <= BETA; in++) conv->in[in] = reader->in[1 + in - MEAN];
    params.epsilon = (float)rule.epsilon;
    params.clamp.high = nntc_batch_norm_ceiling(reader);
  } else if (rule.kernel == NNTC_INTEGER_ADD && !conv->in[RESIDUAL] && params.conv.groups == 1) {
    conv->in[RESIDUAL] = other;
  } else if (rule.kernel == NNTC_INTEGER_CLAMP && rule.clamp.low <= rule.clamp.high) {
    params.clamp = rule.clamp;
  } else {
    return false;
  }
  params.has_epilogue = true;
  conv->params = nntc_region_copy(g->persistent_region, &params, sizeof params);
  return conv->params || nntc_graph_set_status(g, NNTC_NO_MEMORY);
}

bool nntc_read_conv_stage(const nntc_op *op, nntc_conv_stage *stage) {
  if (op->type != &conv2d) return false;
  const conv_params *p = op->params;
  const nntc_value *in = op->in;
  *stage = (nntc_conv_stage){p->conv,      in[X],     in[FILTER], in[BIAS],   in[RESIDUAL], in[MEAN],
                             in[VARIANCE], in[GAMMA], in[BETA],   p->epsilon, p->clamp};
  if (!p->has_epilogue) stage->clamp = (nntc_interval){op->relu ? 0 : -INFINITY, INFINITY};
  return true;
}

static size_t prologue_scratch_bytes(const nntc_call *call) {
  const nntc_conv conv = conv_of(call);
  return scales_bytes(call) + nntc_conv_method_for_prologue(call->device, &conv)->scratch_bytes(call->device, &conv);
}

static void run_with_prologue(const nntc_call *call) {
  const conv_params *p = call->params;
  nntc_conv conv = conv_of(call);
  float *scales = call->scratch;
  derive_scales(call, scales);
  for (int64_t c = 0; c < conv.in_channels; c++) scales[c] = fabsf(scales[c]) < FLT_MIN ? FLT_MIN : scales[c];
  const nntc_normalization prologue = {conv.in_channels,     call->in[MEAN]->data, scales,
                                       call->in[BETA]->data, .relu = true,         p->clamp.high};
  conv.prologue = &prologue;
  nntc_conv_method_for_prologue(call->device, &conv)
      ->run(call->device, &conv, (char *)call->scratch + scales_bytes(call));
}

static const nntc_op_type batch_norm_conv2d = {
    .name = "batch_norm_conv2d",
    .params_size = sizeof(conv_params),
    .infer = infer,
    .scratch_bytes = prologue_scratch_bytes,
    .flop = flop,
    .run = run_with_prologue,
    .layout = NNTC_NEEDS_CHANNELS_LAST,
    .dtypes = {[FILTER] = NNTC_TAKES_WEIGHT},
    .batch = {nntc_batch_first_axis, .shared = NNTC_ALL_BUT(X)},
};

static const nntc_op_type batch_norm_conv2d_gradient = {
    .name = "batch_norm_conv2d_gradient",
    .compressible_inputs = NNTC_OPERAND(X) | NNTC_OPERAND(DY),
    .params_size = sizeof(conv_params),
    .infer = infer,
    .scratch_bytes = prologue_scratch_bytes,
    .flop = flop,
    .run = run_with_prologue,
    .layout = NNTC_NEEDS_CHANNELS_LAST,
};

bool nntc_conv_can_normalize_input(const nntc_op *op, const nntc_device *device) {
  const conv_params *p = op->params;
  return (op->type == &conv2d || op->type == &conv2d_gradient) && !p->has_epilogue &&
         nntc_conv_method_for_prologue(device, &p->conv);
}

void nntc_conv_normalize_input(nntc_graph *g, nntc_op *conv, const nntc_op *norm) {
  conv_params params = *(const conv_params *)conv->params;
  params.epsilon = (float)nntc_integer_rule_of(norm).epsilon;
  params.clamp.high = nntc_batch_norm_ceiling(norm);
  const void *copy = nntc_region_copy(g->persistent_region, &params, sizeof params);
  if (!nntc_graph_set_status(g, copy ? NNTC_OK : NNTC_NO_MEMORY)) return;
  conv->params = copy;
  conv->type = conv->type == &conv2d ? &batch_norm_conv2d : &batch_norm_conv2d_gradient;
  conv->in[X] = norm->in[0];
  for (int in = MEAN; in <= BETA; in++) conv->in[in] = norm->in[1 + in - MEAN];
}

const nntc_conv *nntc_plain_conv_of(const nntc_op *op) {
  const conv_params *p = op->params;
  return (op->type == &conv2d || op->type == &conv2d_gradient) && !p->has_epilogue && !op->relu ? &p->conv : NULL;
}

bool nntc_conv_gradients_match(const nntc_op *a, const nntc_op *b) {
  const nntc_conv *one = a->params, *other = b->params;
  return a->in[DY] == b->in[DY] && one->groups == other->groups && one->in_channels == other->in_channels &&
         !memcmp(&one->window, &other->window, sizeof one->window);
}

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
  conv_params params = {0};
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
  conv_params params = {0};
  if (!describe(g, image, filter, geometry, groups, &params)) return 0;
  params.conv.direction = NNTC_CONV_INPUT_GRADIENT;
  return NNTC_EMIT(g, &conv2d_transposed, .in = {[FILTER] = filter, [DY] = x}, .params = &params);
}

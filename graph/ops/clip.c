/* Keeping values within bounds, as ReLU6 does. */
#include "graph/ops/ops.h"

static void clip_range(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const nntc_interval bounds = *(const nntc_interval *)call->params;
  const float *x = call->in[0]->data;
  float *y = call->out[0]->data;
  for (int64_t i = begin; i < end; i++) {
    const float raised = x[i] < bounds.low ? bounds.low : x[i];
    y[i] = raised > bounds.high ? bounds.high : raised;
  }
}

static void clip_run(const nntc_call *call) { nntc_split_elements(call, 2, clip_range); }

static void clip_gradient_range(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const nntc_interval bounds = *(const nntc_interval *)call->params;
  const float *dy = call->in[0]->data, *y = call->in[1]->data;
  float *dx = call->out[0]->data;
  for (int64_t i = begin; i < end; i++) dx[i] = dy[i] * (float)((y[i] > bounds.low) & (y[i] < bounds.high));
}

static void clip_gradient_run(const nntc_call *call) { nntc_split_elements(call, 3, clip_gradient_range); }

static const nntc_op_type clip_gradient_op = {
    .name = "clip_gradient",
    .params_size = sizeof(nntc_interval),
    .run = clip_gradient_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .in_place = NNTC_OPERAND(0) | NNTC_OPERAND(1),
};

static void clip_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  dx[0] = NNTC_EMIT(g, &clip_gradient_op, .in = {dy[0], op->out[0]}, .params = op->params);
}

static nntc_integer_rule clip_integer_rule(const void *params) {
  return (nntc_integer_rule){NNTC_INTEGER_CLAMP, .clamp = *(const nntc_interval *)params};
}

static const nntc_op_type clip = {
    .name = "clip",
    .params_size = sizeof(nntc_interval),
    .gradient = clip_gradient,
    .run = clip_run,
    .integer_for = clip_integer_rule,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .in_place = NNTC_OPERAND(0),
    .batch = {nntc_batch_elementwise},
};

nntc_value nntc_clip(nntc_graph *g, nntc_value x, nntc_interval bounds) {
  return NNTC_EMIT(g, &clip, .in = {x}, .params = &bounds);
}

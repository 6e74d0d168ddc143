/* Element-wise activations. */
#include <float.h>
#include <math.h>

#include "graph/ops/ops.h"

enum { WORK_PER_EXPONENTIAL = 8 };

static nntc_activation activation_of(const void *params) { return *(const nntc_activation *)params; }

static int64_t work_per_element(const nntc_call *call) {
  return activation_of(call->params) == NNTC_RELU ? 3 : WORK_PER_EXPONENTIAL;
}

static void activate_range(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  call->device->kernels->activate(activation_of(call->params), nntc_floats(call->out[0]) + begin,
                                  nntc_floats(call->in[0]) + begin, end - begin);
}

static void activate_run(const nntc_call *call) { nntc_split_elements(call, work_per_element(call), activate_range); }

static void activate_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  const nntc_activation activation = activation_of(op->params);
  dx[0] =
      nntc_activation_gradient(g, dy[0], nntc_derivative_from_output(activation) ? op->out[0] : op->in[0], activation);
}

static nntc_integer_rule activate_integer_rule(const void *params) {
  const nntc_activation activation = activation_of(params);
  if (activation == NNTC_RELU) return (nntc_integer_rule){NNTC_INTEGER_CLAMP, .clamp = {0, INFINITY}};
  if (activation == NNTC_SIGMOID) return (nntc_integer_rule){NNTC_INTEGER_TABLE, NNTC_RANGE_SIGMOID};
  return (nntc_integer_rule){NNTC_INTEGER_TABLE, activation == NNTC_TANH ? NNTC_RANGE_TANH : NNTC_RANGE_OBSERVED};
}

static const nntc_op_type activate = {
    .name = "activation",
    .integer_for = activate_integer_rule,
    .params_size = sizeof(nntc_activation),
    .gradient = activate_gradient,
    .run = activate_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .in_place = NNTC_OPERAND(0),
    .batch = {nntc_batch_elementwise},
};

nntc_value nntc_activate(nntc_graph *g, nntc_value x, nntc_activation activation) {
  return activation == NNTC_IDENTITY ? x : NNTC_EMIT(g, &activate, .in = {x}, .params = &activation);
}

nntc_value nntc_hard_sigmoid(nntc_graph *g, nntc_value x, float alpha, float beta) {
  if (fabsf(6 * alpha - 1) <= FLT_EPSILON && beta == 0.5f) return nntc_activate(g, x, NNTC_HARD_SIGMOID);
  return nntc_clip(g, nntc_add(g, nntc_scale(g, x, alpha), nntc_scalar(g, beta)), (nntc_interval){0, 1});
}

bool nntc_op_is_relu(const nntc_op *op) { return op->type == &activate && activation_of(op->params) == NNTC_RELU; }

bool nntc_op_is_sigmoid(const nntc_op *op) {
  return op->type == &activate && activation_of(op->params) == NNTC_SIGMOID;
}

static void derivative_range(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  call->device->kernels->activation_gradient(activation_of(call->params), nntc_floats(call->out[0]) + begin,
                                             nntc_floats(call->in[0]) + begin, nntc_floats(call->in[1]) + begin,
                                             end - begin);
}

static void derivative_run(const nntc_call *call) {
  nntc_split_elements(call, work_per_element(call), derivative_range);
}

static const nntc_op_type activation_gradient = {
    .name = "activation_gradient",
    .compressible_inputs = NNTC_OPERAND(1),
    .params_size = sizeof(nntc_activation),
    .run = derivative_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .in_place = NNTC_OPERAND(0) | NNTC_OPERAND(1),
};

nntc_value nntc_activation_gradient(nntc_graph *g, nntc_value dy, nntc_value saved, nntc_activation activation) {
  return NNTC_EMIT(g, &activation_gradient, .in = {dy, saved}, .params = &activation);
}

bool nntc_op_is_relu_gradient(const nntc_op *op) {
  return op->type == &activation_gradient && activation_of(op->params) == NNTC_RELU;
}

/* A leaky ReLU with any slope, and the activations that are built on it. */
#include "graph/ops/ops.h"

/* Input 1 is absent, or is a dy to pass back. The derivative at 0 is the slope, as in PyTorch. */
static void leaky_range(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const float slope = *(const float *)call->params, *x = call->in[0]->data;
  const float *scaled = call->in[1]->data ? call->in[1]->data : x;
  float *y = call->out[0]->data;
  for (int64_t i = begin; i < end; i++) y[i] = scaled[i] * (x[i] > 0 ? 1 : slope);
}

static void leaky_run(const nntc_call *call) { nntc_split_elements(call, 3, leaky_range); }

static const nntc_op_type leaky_gradient_op = {
    .name = "leaky_relu_gradient",
    .params_size = sizeof(float),
    .run = leaky_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .in_place = NNTC_OPERAND(0) | NNTC_OPERAND(1),
};

/* A positive slope keeps signs, so the output serves, which the next layer usually keeps anyway. */
static void leaky_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  const nntc_value saved = *(const float *)op->params > 0 ? op->out[0] : op->in[0];
  dx[0] = NNTC_EMIT(g, &leaky_gradient_op, .in = {saved, dy[0]}, .params = op->params);
}

static const nntc_op_type leaky_relu = {
    .name = "leaky_relu",
    .integer = {NNTC_INTEGER_TABLE},
    .params_size = sizeof(float),
    .gradient = leaky_gradient,
    .run = leaky_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .in_place = NNTC_OPERAND(0),
    .batch = {nntc_batch_elementwise},
};

nntc_value nntc_leaky_relu(nntc_graph *g, nntc_value x, float slope) {
  if (slope == 0) return nntc_activate(g, x, NNTC_RELU);
  return slope == 1 ? x : NNTC_EMIT(g, &leaky_relu, .in = {x}, .params = &slope);
}

nntc_value nntc_elu(nntc_graph *g, nntc_value x, float alpha) {
  return nntc_leaky_relu(g, nntc_activate(g, x, NNTC_ELU), alpha);
}

nntc_value nntc_prelu(nntc_graph *g, nntc_value x, nntc_value slope) {
  const nntc_value positive = nntc_activate(g, x, NNTC_RELU);
  return nntc_add(g, positive, nntc_multiply(g, nntc_binary(g, NNTC_SUB, x, positive), slope));
}

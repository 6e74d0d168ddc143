/* Reverse-mode differentiation. Each contribution to a gradient is a new value, and an ordinary op sums them. */
#include "graph/ops/guards.h"
#include "graph/ops/ops.h"
#include "nntrainer-c/passes/passes.h"

typedef struct {
  bool requires_grad; /* It depends on a source. */
  nntc_value gradient;
} adjoint;

static void mark_dependents(nntc_graph *g, adjoint *adjoints) {
  for (size_t i = 0; i < g->ops.count; i++) {
    const nntc_op *op = &g->ops.items[i];
    bool requires_grad = false;
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) requires_grad |= adjoints[op->in[in]].requires_grad;
    if (requires_grad && nntc_gradient_forbidden_by(op)) {
      g->layer = op->layer;
      (void)NNTC_GRAPH_FAIL(g, "%s has no gradient, so no weight before it can be trained; freeze those weights",
                            nntc_gradient_forbidden_by(op));
      return;
    }
    for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) {
      if (!op->out[out] || nntc_dtype_is_discrete(nntc_tensor_of(g, op->out[out])->dtype)) continue;
      adjoints[op->out[out]].requires_grad = requires_grad && !op->type->stops_gradient;
    }
  }
}

static void backpropagate(nntc_graph *g, const nntc_op *op, adjoint *adjoints) {
  nntc_value dy[NNTC_MAX_OUTPUTS], dx[NNTC_MAX_INPUTS] = {0};
  bool reached = false;
  for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) reached |= (dy[out] = adjoints[op->out[out]].gradient) != 0;
  if (!reached) return;
  if (!op->type->gradient) {
    g->status = NNTC_FAIL(NNTC_BAD_MODEL, "%s has no gradient, so nothing before it can be trained", op->type->name);
    return;
  }
  if (op->relu && op->type->relu == NNTC_FUSES_RELU) dy[0] = nntc_activation_gradient(g, dy[0], op->out[0], NNTC_RELU);
  op->type->gradient(g, op, dy, dx);
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
    adjoint *input = &adjoints[op->in[in]];
    if (!input->requires_grad) continue;
    const nntc_value sum = input->gradient && dx[in] ? nntc_add_if_padded_slice(g, input->gradient, dx[in]) : 0;
    input->gradient = sum ? sum : nntc_add(g, input->gradient, dx[in]);
  }
}

void nntc_differentiate(nntc_graph *g, nntc_value loss, const nntc_value *sources, size_t count,
                        nntc_value *gradients) {
  adjoint *adjoints = NNTC_PER_VALUE(g, adjoint);
  if (!adjoints) return;
  for (size_t i = 0; i < count; i++) adjoints[sources[i]].requires_grad = sources[i] != 0;
  mark_dependents(g, adjoints);

  size_t remaining = g->ops.count;
  g->kind = NNTC_VALUE_GRADIENT;
  if (adjoints[loss].requires_grad) adjoints[loss].gradient = nntc_scalar(g, 1);
  while (remaining-- && g->status == NNTC_OK) {
    const nntc_op op = g->ops.items[remaining]; /* A copy, since emitting may move the list. */
    g->layer = op.layer;
    backpropagate(g, &op, adjoints);
  }
  for (size_t i = 0; i < count; i++) gradients[i] = adjoints[sources[i]].gradient;
}

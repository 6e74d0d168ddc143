/* Batches and results are row-major, convolutions and their like are channels-last, and ops that do not care follow
 * their first input. So an image is converted once on its way in, and once when it is flattened. */
#include "graph/ops/layout_view.h"
#include "graph/ops/ops.h"
#include "nntrainer-c/passes/passes.h"

static nntc_layout layout_for(const nntc_graph *g, const nntc_op *op) {
  for (int in = 0; op->type->layout == NNTC_NEEDS_ONE_LAYOUT && in < NNTC_MAX_INPUTS; in++) {
    if (nntc_value_has_layout(g, op->in[in])) return nntc_tensor_of(g, op->in[in])->layout;
  }
  return op->type->layout == NNTC_NEEDS_CHANNELS_LAST ? NNTC_CHANNELS_LAST : NNTC_ROW_MAJOR;
}

/* A value is converted at most once, and all later consumers share the result. */
static nntc_value in_layout(nntc_graph *g, nntc_value value, nntc_layout layout, nntc_value *converted) {
  if (!nntc_value_has_layout(g, value) || nntc_tensor_of(g, value)->layout == layout) return value;
  if (!converted[value]) {
    g->kind = g->values.items[value].kind == NNTC_VALUE_GRADIENT ? NNTC_VALUE_GRADIENT : NNTC_VALUE_ACTIVATION;
    converted[value] = nntc_relayout(g, value, layout);
  }
  return converted[value];
}

static void lay_out_operands(nntc_graph *g, nntc_op *op, nntc_value *converted) {
  const nntc_layout layout = layout_for(g, op);
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) op->in[in] = in_layout(g, op->in[in], layout, converted);
  for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) {
    if (op->out[out]) nntc_tensor_of(g, op->out[out])->layout = layout;
  }
}

void nntc_choose_layouts(nntc_graph *g) {
  nntc_value *converted = NNTC_PER_VALUE(g, nntc_value);
  if (!converted) return;
  const nntc_op_list before = nntc_take_ops(g);
  for (size_t i = 0; i < before.count && g->status == NNTC_OK; i++) {
    nntc_op op = before.items[i];
    g->layer = op.layer;
    if (!nntc_make_layout_view(g, &op)) lay_out_operands(g, &op, converted);
    nntc_append_op(g, op);
  }
  for (size_t i = 0; i < g->results.count; i++) {
    g->layer = g->values.items[g->results.items[i]].layer;
    g->results.items[i] = in_layout(g, g->results.items[i], NNTC_ROW_MAJOR, converted);
  }
  nntc_free_ops(g, before);
}

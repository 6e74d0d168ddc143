#include "graph/ops/layout_view.h"

#include <string.h>

#include "graph/ops/ops.h"

/* The type and the params are those of the op that the view replaces, if there is one. */
typedef struct {
  nntc_shape shape;
  const nntc_op_type *type;
  const void *params;
} view_params;

static bool view_batch(nntc_batch_query *q) {
  const view_params *p = q->call->params;
  const nntc_call *own = q->call;
  nntc_call replaced = *own;
  replaced.params = p->params;
  q->call = &replaced;
  const bool keeps_samples_apart = p->type ? p->type->batch.rule(q) : !nntc_holds_batch(q->in[0]);
  q->call = own;
  return keeps_samples_apart;
}

static const nntc_op_type layout_view = {
    .name = "layout_view",
    .params_size = sizeof(view_params),
    .infer = nntc_infer_stated_shape,
    .is_view = true,
    .dtypes = {NNTC_TAKES_ANY},
    .batch = {view_batch},
};

static bool moves_channels_last(const nntc_axes *order, int rank) {
  for (int axis = 1; axis < rank; axis++) {
    if (order->items[axis] != axis % (rank - 1) + 1) return false;
  }
  return true;
}

/* Returns whether the op can be a view, and gives the layout of that. */
static bool find_layout(const nntc_op *op, const nntc_tensor *x, const nntc_shape *to, nntc_layout *layout) {
  const bool is_channels_last = x->layout == NNTC_CHANNELS_LAST && nntc_layout_matters(&x->shape);
  *layout = NNTC_CHANNELS_LAST;
  if (to->rank < 3) return false;
  if (op->type->is_view) return is_channels_last && to->dims[0] == x->shape.dims[0] && to->dims[1] == x->shape.dims[1];
  if (strcmp(op->type->name, "permute") != 0) return false;
  const nntc_axes *order = op->params, inverse = nntc_inverse_permutation(*order, to->rank);
  if (!is_channels_last) return moves_channels_last(&inverse, to->rank);
  *layout = NNTC_ROW_MAJOR;
  return moves_channels_last(order, to->rank);
}

bool nntc_make_layout_view(nntc_graph *g, nntc_op *op) {
  nntc_tensor *y = nntc_tensor_of(g, op->out[0]);
  nntc_layout layout;
  if (!op->type->batch.rule || nntc_value_is_weight(g, op->in[0]) ||
      !find_layout(op, nntc_tensor_of(g, op->in[0]), &y->shape, &layout)) {
    return false;
  }
  const view_params params = {y->shape, op->type, op->params};
  op->type = &layout_view;
  op->params = nntc_region_copy(g->persistent_region, &params, sizeof params);
  if (!op->params) nntc_graph_set_status(g, NNTC_NO_MEMORY);
  y->layout = layout;
  return true;
}

nntc_value nntc_view_like(nntc_graph *g, nntc_value x, nntc_value model) {
  const nntc_value y = NNTC_EMIT(g, &layout_view, .in = {x}, .params = &(view_params){nntc_shape_of(g, model)});
  if (y) nntc_tensor_of(g, y)->layout = nntc_tensor_of(g, model)->layout;
  return y;
}

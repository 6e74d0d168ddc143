#include "graph/graph.h"

#include <assert.h>

nntc_status nntc_graph_init(nntc_graph *g, nntc_region *region, nntc_region *persistent_region) {
  *g = (nntc_graph){.region = region, .persistent_region = persistent_region, .micro_batches = 1};
  /* "No value" has a harmless shape, since layers go on computing with it after a failure. */
  return NNTC_APPEND_FREEING(persistent_region, &g->values, (nntc_value_info){.tensor.shape = NNTC_SHAPE(1, 1, 1, 1)});
}

nntc_status nntc_graph_copy(nntc_graph *copy, const nntc_graph *g, nntc_region *region) {
  *copy = *g;
  copy->region = copy->persistent_region = region;
  const bool moved = NNTC_MOVE_LIST(region, &copy->values) && NNTC_MOVE_LIST(region, &copy->ops) &&
                     NNTC_MOVE_LIST(region, &copy->results);
  return moved ? NNTC_OK : NNTC_NO_MEMORY;
}

bool nntc_graph_set_status(nntc_graph *g, nntc_status status) {
  if (g->status == NNTC_OK) g->status = status;
  return g->status == NNTC_OK;
}

void nntc_graph_fail(nntc_graph *g, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  nntc_error_set_from(format, arguments);
  va_end(arguments);
  g->status = NNTC_BAD_MODEL;
}

bool nntc_require_axis(nntc_graph *g, nntc_value x, int axis) {
  const nntc_shape shape = nntc_shape_of(g, x);
  if (axis < 0 || axis >= shape.rank) {
    (void)NNTC_GRAPH_FAIL(g, "the shape %s has no axis %d", nntc_shape_format(&shape).text, axis);
    return false;
  }
  return g->status == NNTC_OK;
}

static nntc_value add_value(nntc_graph *g, nntc_value_info info) {
  info.layer = g->layer;
  if (g->status != NNTC_OK || !nntc_graph_set_status(g, nntc_tensor_check_size(&info.tensor))) return 0;
  return nntc_graph_set_status(g, NNTC_APPEND_FREEING(g->persistent_region, &g->values, info))
             ? (nntc_value)g->values.count - 1
             : 0;
}

nntc_value nntc_graph_add_batch(nntc_graph *g, nntc_shape shape, const nntc_dtype *dtype) {
  return add_value(g, (nntc_value_info){.tensor = {.shape = shape, .dtype = dtype}, .kind = NNTC_VALUE_BATCH});
}

nntc_value nntc_graph_add_state(nntc_graph *g, nntc_tensor tensor, size_t parameter) {
  return add_value(g, (nntc_value_info){.tensor = tensor, .kind = NNTC_VALUE_STATE, .parameter = parameter});
}

nntc_value nntc_graph_add_like(nntc_graph *g, nntc_value value) {
  g->layer = g->values.items[value].layer;
  return add_value(g, g->values.items[value]);
}

void nntc_append_op(nntc_graph *g, nntc_op op) {
  if (g->status == NNTC_OK) g->status = NNTC_APPEND(g->region, &g->ops, op);
}

nntc_call nntc_graph_call(const nntc_graph *g, const nntc_op *op) {
  assert(op->type);
  nntc_call call = {.params = op->params, .relu = op->relu};
  for (int i = 0; i < NNTC_MAX_INPUTS; i++) call.in[i] = nntc_tensor_of(g, op->in[i]);
  for (int i = 0; i < NNTC_MAX_OUTPUTS; i++) call.out[i] = nntc_tensor_of(g, op->out[i]);
  return call;
}

const nntc_op *nntc_producer_of(const nntc_graph *g, nntc_value value) {
  for (size_t i = g->ops.count; value && i--;) {
    if (g->ops.items[i].out[0] == value) return &g->ops.items[i];
  }
  return NULL;
}

static void add_outputs(nntc_graph *g, nntc_op *op) {
  assert(op->type->updated_inputs <= NNTC_MAX_OUTPUTS);
  if (op->type->updated_inputs) {
    for (int i = 0; i < op->type->updated_inputs; i++) {
      const nntc_value given = op->in[i];
      while (g->values.items[op->in[i]].next_version) op->in[i] = g->values.items[op->in[i]].next_version;
      if (op->in[i]) op->out[i] = add_value(g, g->values.items[op->in[i]]);
      g->values.items[given].next_version = g->values.items[op->in[i]].next_version = op->out[i];
    }
    return;
  }
  const nntc_call call = nntc_graph_call(g, op);
  nntc_tensor out[NNTC_MAX_OUTPUTS] = {nntc_float_tensor(call.in[0]->shape)};
  if (op->type->infer && !nntc_graph_set_status(g, op->type->infer(&call, out))) return;
  for (int i = 0; i < NNTC_MAX_OUTPUTS; i++) {
    if (out[i].dtype) op->out[i] = add_value(g, (nntc_value_info){.tensor = out[i], .kind = g->kind});
  }
}

nntc_op nntc_emit_op(nntc_graph *g, nntc_op op) {
  op.layer = g->layer;
  if (g->status == NNTC_OK && op.type->params_size) {
    op.params = nntc_region_copy(g->persistent_region, op.params, op.type->params_size);
    if (!op.params) g->status = NNTC_NO_MEMORY;
  }
  if (g->status == NNTC_OK) {
    const nntc_call call = nntc_graph_call(g, &op);
    g->status = nntc_check_dtypes(op.type, &call);
  }
  if (g->status == NNTC_OK && !op.type->check) add_outputs(g, &op);
  nntc_append_op(g, op);
  return g->status == NNTC_OK ? op : (nntc_op){0};
}

nntc_value nntc_emit(nntc_graph *g, const nntc_op *op) { return nntc_emit_op(g, *op).out[0]; }

nntc_value *nntc_find_view_bases(nntc_graph *g) {
  nntc_value *bases = NNTC_PER_VALUE(g, nntc_value);
  if (!bases) return NULL;
  for (size_t value = 0; value < g->values.count; value++) bases[value] = (nntc_value)value;
  for (size_t i = 0; i < g->ops.count; i++) {
    const nntc_op *op = &g->ops.items[i];
    if (op->type->is_view) bases[op->out[0]] = bases[op->in[0]];
  }
  return bases;
}

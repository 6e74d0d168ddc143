#include "graph/verify.h"

#include "graph/batch_axis.h"
#include "graph/ops/ops.h"

typedef struct {
  bool is_defined, overwritten;
} value_state;

typedef struct {
  const nntc_graph *g;
  nntc_graph_stage stage;
  const nntc_value *bases;
  value_state *states;
  bool wrote_state;
} verifier;

/* Each function below returns what is wrong, or null. */

static const char *check_read(const verifier *v, nntc_value value) {
  const nntc_value_kind kind = v->g->values.items[value].kind;
  if (!value) return NULL;
  if (!v->states[value].is_defined && kind != NNTC_VALUE_BATCH && kind != NNTC_VALUE_STATE) {
    return "reads a value before it is made";
  }
  if (v->stage >= NNTC_SCHEDULED && v->states[v->bases[value]].overwritten) return "reads state that is overwritten";
  return NULL;
}

static const char *check_order(verifier *v, const nntc_op *op) {
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
    const char *error = check_read(v, op->in[in]);
    if (error) return error;
  }
  for (int in = 0; in < op->type->updated_inputs; in++) {
    if (op->in[in] && !nntc_value_is_weight(v->g, op->in[in])) return "updates what is not state";
    v->states[op->in[in]].overwritten = op->out[in] != 0; /* A copy of paged state changes in place. */
    v->wrote_state = true;
  }
  for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) {
    if (op->out[out] && v->states[op->out[out]].is_defined) return "assigns a value twice";
    v->states[op->out[out]].is_defined = true;
  }
  return v->stage >= NNTC_SCHEDULED && op->type->check && v->wrote_state ? "can fail after state is written" : NULL;
}

static const char *check_operands(const nntc_graph *g, const nntc_op *op) {
  const nntc_call call = nntc_graph_call(g, op);
  if (nntc_check_dtypes(op->type, &call) != NNTC_OK) return "has an input of a dtype that it does not take";
  if (nntc_op_has_effect(op)) return NULL;
  nntc_tensor expected[NNTC_MAX_OUTPUTS] = {nntc_float_tensor(call.in[0]->shape)};
  if (op->type->infer && op->type->infer(&call, expected) != NNTC_OK) return "has inputs that its shape rule refuses";
  for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) {
    if (!op->out[out] && (!expected[out].dtype || (op->type->optional_outputs & NNTC_OPERAND(out)))) continue;
    if (call.out[out]->dtype != expected[out].dtype || !nntc_shape_equal(&call.out[out]->shape, &expected[out].shape)) {
      return "has an output that its shape rule does not give";
    }
  }
  return NULL;
}

static const char *check_batch(const nntc_graph *g, const nntc_op *op, const nntc_batch_map *batch) {
  for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) {
    const nntc_batch_dim dim = batch->dims[op->out[out]];
    const nntc_shape *shape = &nntc_tensor_of(g, op->out[out])->shape;
    if (!nntc_holds_batch(dim)) continue;
    if (dim.axis >= shape->rank || dim.repeat < 1 || shape->dims[dim.axis] % (batch->samples * dim.repeat)) {
      return "has an output that cannot hold the batch where its batch rule says";
    }
  }
  return NULL;
}

static const char *check_layouts(const nntc_graph *g, const nntc_op *op) {
  if (op->type == &nntc_op_relayout || op->type->is_view) return NULL;
  bool seen[] = {[NNTC_ROW_MAJOR] = op->type->layout == NNTC_NEEDS_ROW_MAJOR,
                 [NNTC_CHANNELS_LAST] = op->type->layout == NNTC_NEEDS_CHANNELS_LAST};
  for (int i = 0; i < NNTC_MAX_INPUTS + NNTC_MAX_OUTPUTS; i++) {
    const nntc_value value = i < NNTC_MAX_INPUTS ? op->in[i] : op->out[i - NNTC_MAX_INPUTS];
    seen[nntc_tensor_of(g, value)->layout] |= nntc_value_has_layout(g, value);
  }
  return seen[NNTC_ROW_MAJOR] && seen[NNTC_CHANNELS_LAST] ? "has an operand in the wrong layout" : NULL;
}

void nntc_verify(nntc_graph *g, nntc_graph_stage stage) {
  verifier v = {.g = g, .stage = stage, .bases = nntc_find_view_bases(g), .states = NNTC_PER_VALUE(g, value_state)};
  if (!v.bases || !v.states) return;
  nntc_batch_map batch = {0};
  if (stage == NNTC_WELL_FORMED && !nntc_map_batch(g, &batch)) return;
  for (size_t i = 0; i < g->ops.count; i++) {
    const nntc_op *op = &g->ops.items[i];
    const char *error = check_order(&v, op);
    if (!error) error = check_operands(g, op);
    if (!error && batch.dims) error = check_batch(g, op, &batch);
    if (!error && stage >= NNTC_LAID_OUT) error = check_layouts(g, op);
    if (!error) continue;
    g->status = NNTC_FAIL(NNTC_BAD_MODEL, "internal error: op %zu (%s) %s", i, op->type->name, error);
    return;
  }
  for (size_t i = 0; i < g->results.count && g->status == NNTC_OK; i++) {
    const char *error = check_read(&v, g->results.items[i]);
    if (error) g->status = NNTC_FAIL(NNTC_BAD_MODEL, "internal error: result %zu %s", i, error);
  }
}

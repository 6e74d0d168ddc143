/* Emits the optimizer's updates, and schedules each as early as it can run. */
#include <stdlib.h>

#include "graph/ops/memory_ops.h"
#include "nntrainer-c/passes/passes.h"

/* As in NNTrainer, a clipping norm or a decay below these thresholds counts as off. */
static bool is_clipped(const nntc_parameter *parameter) { return parameter->max_gradient_norm > 1e-6; }
static double layer_decay(const nntc_parameter *parameter) {
  return parameter->spec->decay > 1e-8 ? parameter->spec->decay : 0;
}

/* Checking the norm makes every update wait for the whole backward pass, as clipping needs. */
static nntc_value emit_squared_norm(nntc_graph *g, const nntc_parameters *table, const nntc_value *gradients,
                                    size_t count) {
  nntc_value sum = 0;
  g->layer = NULL;
  for (size_t i = 0; i < count; i++) {
    if (gradients[i] && is_clipped(&table->list.items[i])) {
      sum = nntc_add(g, sum, nntc_sum_of_squares(g, gradients[i], 1));
    }
  }
  if (sum) nntc_require_finite(g, sum, "the gradient norm");
  return sum;
}

/* Gives the indices and rows of each embedding whose gradient has no other part. */
static void find_sparse_gradients(nntc_graph *g, const nntc_parameters *table, const nntc_value *gradients,
                                  size_t count, nntc_sparse_rows *sparse) {
  for (size_t i = 0; i < count && g->status == NNTC_OK; i++) {
    const nntc_parameter *parameter = &table->list.items[i];
    if (!gradients[i] || parameter->spec->role != NNTC_ROLE_EMBEDDING) continue;
    g->layer = parameter->layer;
    sparse[i] = nntc_join_sparse_gradients(g, gradients[i]);
    if (sparse[i].rows || table->is_complete) continue;
    nntc_warn(g->region->context, "sparse_embeddings has no effect on '%s', which is not only looked up",
              parameter->name);
  }
}

void nntc_lower_updates(nntc_graph *g, nntc_value loss, const nntc_optimizer *optimizer,
                        nntc_parameter_scope *parameters) {
  const size_t count = parameters->values.count; /* The optimizer's moments are declared after these. */
  nntc_value *weights = nntc_pass_array(g, count, sizeof *weights);
  nntc_value *gradients = nntc_pass_array(g, count, sizeof *gradients);
  nntc_sparse_rows *sparse = nntc_pass_array(g, count, sizeof *sparse);
  if (!weights || !gradients || !sparse) return;
  for (size_t i = 0; i < count; i++) {
    if (nntc_parameter_is_trained(&parameters->table->list.items[i])) weights[i] = parameters->values.items[i];
  }
  nntc_differentiate(g, loss, weights, count, gradients);
  if (g->status != NNTC_OK) return;

  if (optimizer->type->is_adam && optimizer->config.adam.sparse_embeddings) {
    find_sparse_gradients(g, parameters->table, gradients, count, sparse);
  }
  if (g->micro_batches > 1) nntc_emit_op(g, (nntc_op){&nntc_op_micro_batch_end});
  for (size_t i = 0; i < count; i++) {
    if (!sparse[i].rows) continue;
    g->layer = parameters->table->list.items[i].layer;
    sparse[i] = nntc_coalesce_rows(g, sparse[i]);
    gradients[i] = sparse[i].rows;
  }
  const nntc_value squared_norm = emit_squared_norm(g, parameters->table, gradients, count);
  for (size_t i = 0; i < count && g->status == NNTC_OK; i++) {
    if (!gradients[i]) continue;
    nntc_parameter *parameter = &parameters->table->list.items[i];
    parameter->is_updated = true;
    nntc_update update = {
        .weight = weights[i],
        .gradient = gradients[i],
        .row_indices = sparse[i].indices,
        .parameter = i,
        .rate_factor = parameter->rate_factor,
        .squared_norm = is_clipped(parameter) ? squared_norm : 0,
        .max_norm = parameter->max_gradient_norm,
        .decay = parameter->spec->l2 + (optimizer->type->ignores_layer_decay ? 0 : layer_decay(parameter))};
    if (parameter->spec->role == NNTC_ROLE_EMBEDDING && g->micro_batches == 1) {
      update.sparse = nntc_sparse_gradient(g, gradients[i]);
    }
    g->layer = parameter->layer;
    optimizer->type->emit(&optimizer->config, &(nntc_update_request){g, parameters, *parameter, update});
  }
}

/* Ops that do not move take the odd positions. An update takes the even one after the op that it depends on. */
typedef struct {
  int64_t position;
  size_t index;
  nntc_op op;
} slot;

typedef struct {
  int64_t defined, last_read;
} value_positions;

static int compare_slots(const void *left, const void *right) {
  const slot *a = left, *b = right;
  if (a->position != b->position) return a->position < b->position ? -1 : 1;
  return a->index < b->index ? -1 : 1;
}

static int64_t position_for_update(const nntc_op *op, const value_positions *values, int64_t last_check) {
  int64_t after = last_check;
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
    if (op->in[in]) after = nntc_max(after, values[op->in[in]].defined);
    if (op->in[in] && in < op->type->updated_inputs) after = nntc_max(after, values[op->in[in]].last_read);
  }
  return after + 1;
}

void nntc_hoist_updates(nntc_graph *g) {
  const nntc_value *viewed = nntc_find_view_bases(g);
  value_positions *values = NNTC_PER_VALUE(g, value_positions);
  slot *slots = nntc_pass_array(g, g->ops.count, sizeof *slots);
  if (!viewed || !values || !slots) return;

  int64_t last_check = 0;
  for (size_t i = 0; i < g->ops.count; i++) {
    const nntc_op *op = &g->ops.items[i];
    slots[i] = (slot){2 * (int64_t)i + 1, i, *op};
    if (op->type->updated_inputs) continue;
    if (op->type->check) last_check = slots[i].position;
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) values[viewed[op->in[in]]].last_read = slots[i].position;
    for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) values[op->out[out]].defined = slots[i].position;
  }
  for (size_t i = 0; i < g->ops.count; i++) {
    const nntc_op *op = &slots[i].op;
    if (op->type->updated_inputs) slots[i].position = position_for_update(op, values, last_check);
    for (int out = 0; out < op->type->updated_inputs; out++) values[op->out[out]].defined = slots[i].position - 1;
  }
  qsort(slots, g->ops.count, sizeof *slots, compare_slots);
  for (size_t i = 0; i < g->ops.count; i++) g->ops.items[i] = slots[i].op;
  nntc_region_free(g->region, slots, g->ops.count * sizeof *slots);
}

#include "graph/ops/memory_ops.h"
#include "nntrainer-c/passes/passes.h"

/* As in NNTrainer, smaller settings count as off. */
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

void nntc_lower_updates(nntc_graph *g, nntc_value loss, const nntc_optimizer *optimizer,
                        nntc_parameter_scope *parameters) {
  const size_t count = parameters->values.count; /* Moments are declared behind these. */
  nntc_value *weights = nntc_pass_array(g, count, sizeof *weights);
  nntc_value *gradients = nntc_pass_array(g, count, sizeof *gradients);
  if (!weights || !gradients) return;
  for (size_t i = 0; i < count; i++) {
    if (nntc_parameter_is_trained(&parameters->table->list.items[i])) weights[i] = parameters->values.items[i];
  }
  nntc_differentiate(g, loss, weights, count, gradients);
  if (g->status != NNTC_OK) return;

  if (g->micro_batches > 1) nntc_emit_op(g, (nntc_op){&nntc_op_micro_batch_end});
  const nntc_value squared_norm = emit_squared_norm(g, parameters->table, gradients, count);
  for (size_t i = 0; i < count && g->status == NNTC_OK; i++) {
    if (!gradients[i]) continue;
    nntc_parameter *parameter = &parameters->table->list.items[i];
    parameter->is_updated = true;
    nntc_update update = {
        .weight = weights[i],
        .gradient = gradients[i],
        .parameter = i,
        .squared_norm = is_clipped(parameter) ? squared_norm : 0,
        .max_norm = parameter->max_gradient_norm,
        .decay = parameter->spec->l2 + (optimizer->type->ignores_layer_decay ? 0 : layer_decay(parameter))};
    if (parameter->spec->role == NNTC_ROLE_EMBEDDING && g->micro_batches == 1)
      update.sparse = nntc_sparse_gradient(g, gradients[i]);
    g->layer = parameter->layer;
    optimizer->type->emit(&optimizer->config, &(nntc_update_request){g, parameters, *parameter, update});
  }
}

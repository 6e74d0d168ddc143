#include "nntrainer-c/compiler/lower.h"
#include "nntrainer-c/compiler/passes.h"
#include "tensor/ops/memory_ops.h"

/* As in NNTrainer, smaller settings count as off. */
static bool is_clipped(const nntc_variable *variable) { return variable->max_gradient_norm > 1e-6; }
static double layer_decay(const nntc_variable *variable) {
  return variable->spec.decay > 1e-8 ? variable->spec.decay : 0;
}

/* Checking the norm makes every update wait for the whole backward pass, as clipping needs. */
static nntc_value emit_squared_norm(nntc_graph *g, const nntc_variables *table, const nntc_value *gradients,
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
                        nntc_variable_scope *variables) {
  const size_t count = variables->values.count; /* Moments are declared behind these. */
  nntc_value *weights = nntc_pass_array(g, count, sizeof *weights);
  nntc_value *gradients = nntc_pass_array(g, count, sizeof *gradients);
  if (!weights || !gradients) return;
  for (size_t i = 0; i < count; i++) {
    if (nntc_variable_is_trained(&variables->table->list.items[i])) weights[i] = variables->values.items[i];
  }
  nntc_differentiate(g, loss, weights, count, gradients);
  if (g->status != NNTC_OK) return;

  if (g->slices > 1) nntc_emit_op(g, (nntc_op){&nntc_op_next_slice});
  const nntc_value squared_norm = emit_squared_norm(g, variables->table, gradients, count);
  for (size_t i = 0; i < count && g->status == NNTC_OK; i++) {
    if (!gradients[i]) continue;
    nntc_variable *variable = &variables->table->list.items[i];
    variable->is_updated = true;
    nntc_update update = {
        .weight = weights[i],
        .gradient = gradients[i],
        .variable = i,
        .squared_norm = is_clipped(variable) ? squared_norm : 0,
        .max_norm = variable->max_gradient_norm,
        .decay = variable->spec.l2 + (optimizer->type->ignores_layer_decay ? 0 : layer_decay(variable))};
    if (variable->spec.role == NNTC_ROLE_TABLE && g->slices == 1) update.sparse = nntc_sparse_form(g, gradients[i]);
    g->layer = variable->layer;
    optimizer->type->emit(&optimizer->config, &(nntc_update_request){g, variables, *variable, update});
  }
}

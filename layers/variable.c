#include "layers/variable.h"

static nntc_status add_to_table(nntc_variables *table, const char *prefix, nntc_variable variable) {
  variable.name = nntc_region_join(table->region, prefix, ".", variable.spec.name);
  if (!variable.name) return NNTC_NO_MEMORY;
  if (!variable.tensor.dtype) {
    variable.tensor = nntc_float_tensor(variable.spec.shape);
    /* Kept as convolutions read it, so that no step converts a filter. */
    if (variable.spec.role == NNTC_ROLE_FILTER) variable.tensor.layout = NNTC_CHANNELS_LAST;
  }
  NNTC_TRY_IN(nntc_tensor_check_size(&variable.tensor), "'%s'", variable.name);
  return NNTC_APPEND(table->region, &table->list, variable);
}

nntc_value nntc_declare_variable(nntc_graph *g, nntc_variable_scope *scope, const char *prefix,
                                 nntc_variable variable) {
  const size_t index = scope->values.count;
  variable.layer = g->layer;
  if (g->status == NNTC_OK && index == scope->table->list.count)
    g->status = add_to_table(scope->table, prefix, variable);
  if (g->status != NNTC_OK) return 0;
  const nntc_value value = nntc_graph_add_state(g, scope->table->list.items[index].tensor, index);
  return value && nntc_graph_note(g, NNTC_APPEND(g->region, &scope->values, value)) ? value : 0;
}

/* Whether a weight is frozen decides its dtype and the ops of a batch normalization, so it must be known before the
 * module is traced. The names are therefore matched in a provisional trace, whose table then overrides the real one. */
#include "nntrainer-c/passes/fine_tuning.h"

#include <string.h>

#include "nntrainer-c/params/pretrained.h"

static nntc_status add_name(nntc_region *region, nntc_weight_name_list *names, const char *text, size_t parameter) {
  if (!text) return NNTC_NO_MEMORY;
  NNTC_TRY(NNTC_APPEND(region, names, (nntc_weight_name){text, parameter, true}));
  for (const char *dot = text; (dot = strchr(dot, '.')); dot++) {
    const char *prefix = nntc_region_text(region, text, (size_t)(dot - text));
    if (!prefix) return NNTC_NO_MEMORY;
    NNTC_TRY(NNTC_APPEND(region, names, (nntc_weight_name){prefix, parameter, false}));
  }
  return NNTC_OK;
}

static bool is_named_after_layer(const nntc_parameter *parameter) {
  const size_t length = parameter->layer ? strlen(parameter->layer) : 0;
  return length && strncmp(parameter->name, parameter->layer, length) == 0 && parameter->name[length] == '.';
}

/* A shared weight also goes by the name that it would have in each layer that uses it. */
static nntc_status add_names_of_use(const nntc_parameters *table, nntc_weight_use use, nntc_weight_name_list *names) {
  const nntc_parameter *parameter = &table->list.items[use.parameter];
  if (!use.layer) return NNTC_OK;
  if (!is_named_after_layer(parameter)) {
    return NNTC_APPEND(table->region, names, (nntc_weight_name){use.layer, use.parameter, false});
  }
  if (strcmp(use.layer, parameter->layer) == 0) return NNTC_OK;
  const char *alias = nntc_region_join(table->region, use.layer, "", parameter->name + strlen(parameter->layer));
  return add_name(table->region, names, alias, use.parameter);
}

static nntc_weight_name_list list_names(const nntc_trace *trace) {
  nntc_graph *g = trace->graph;
  const nntc_parameters *table = trace->parameters.table;
  nntc_weight_name_list names = {0};
  for (size_t i = 0; i < table->list.count && g->status == NNTC_OK; i++) {
    const nntc_pretrained *network = table->list.items[i].pretrained;
    const nntc_texts *tied = &table->list.items[i].spec->tied_names;
    g->status = add_name(table->region, &names, table->list.items[i].name, i);
    for (size_t k = 0; k < tied->count; k++)
      nntc_graph_set_status(g, add_name(table->region, &names, tied->items[k], i));
    if (network) nntc_graph_set_status(g, NNTC_APPEND(table->region, &names, (nntc_weight_name){network->name, i}));
  }
  for (size_t i = 0; i < table->uses.count && g->status == NNTC_OK; i++) {
    g->status = add_names_of_use(table, table->uses.items[i], &names);
  }
  return names;
}

/* Fills the table with the module's parameters as the options want them. A failure is left in the real trace. */
static void match_names(const nntc_module *module, const nntc_fine_tuning *options, const nntc_trace *real,
                        nntc_parameters *table) {
  nntc_graph g;
  if (!nntc_graph_set_status(real->graph, nntc_graph_init(&g, table->region, table->region))) return;
  nntc_trace trace = *real;
  trace.graph = &g;
  trace.parameters = (nntc_parameter_scope){.table = table};
  trace.phase = NNTC_PHASE_PREDICT;

  nntc_module_trace(module, &trace, table->region);
  nntc_select_lora_targets(&trace, options, list_names(&trace));
  nntc_add_lora_adapters(&trace);
  nntc_freeze_by_name(&trace, options, list_names(&trace));
  if (nntc_graph_set_status(real->graph, g.status)) return;
  real->graph->layer = g.layer;
  real->graph->error_key = g.error_key;
}

/* A copy of the table, which shares its parameters, keeps the names in the work region. */
static void set_rates(const nntc_fine_tuning *options, const nntc_trace *real, nntc_region *work) {
  nntc_parameters table = *real->parameters.table;
  nntc_trace trace = *real;
  table.region = work;
  trace.parameters.table = &table;
  nntc_set_rates_by_name(&trace, options, list_names(&trace));
}

static void check_options(nntc_graph *g, const nntc_fine_tuning *options) {
  if (options->lora_targets.count || (!options->lora_rank && options->lora_alpha == 0)) return;
  g->error_key = options->lora_rank ? "lora_rank" : "lora_alpha";
  (void)NNTC_GRAPH_FAIL(g, "it needs lora_targets, to say which matrices get adapters");
}

void nntc_trace_for_fine_tuning(const nntc_module *module, const nntc_fine_tuning *options, nntc_trace *trace,
                                nntc_region *region) {
  nntc_parameters *table = trace->parameters.table;
  const nntc_context silent = nntc_context_without_log(region->context);
  nntc_region work = {.context = &silent};
  nntc_parameters overrides = {.region = &work, .for_training = table->for_training, .is_provisional = true};
  if (!table->is_complete) {
    table->frozen_format = options->frozen_dtype;
    table->max_gradient_norm = options->clip_grad_by_norm;
    table->adapters_start_as_nntrainer = options->starts_as_nntrainer;
    check_options(trace->graph, options);
    if (nntc_fine_tuning_names_weights(options)) match_names(module, options, trace, &overrides);
  }

  table->overrides = &overrides;
  nntc_module_trace(module, trace, region);
  nntc_add_lora_adapters(trace);
  table->overrides = NULL;
  if (!table->is_complete && options->learning_rate_for.count) set_rates(options, trace, &work);
  nntc_region_release(&work);
}

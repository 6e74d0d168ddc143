#include "layers/activation.h"
#include "nntrainer-c/frontends/ini/lower.h"
#include "nntrainer-c/passes/passes.h"

typedef struct {
  nntc_program *program;
  const nntc_blueprint *blueprint;
  nntc_parameter_scope *parameters;
  nntc_value_list *outputs; /* By node. */
  nntc_value loss;
} lowering;

static nntc_shape stated_shape(const lowering *l, const nntc_node *node, size_t input) {
  nntc_shape shape = node->common.input_shape.items[input];
  shape.dims[0] = l->program->batch / l->program->graph.slices;
  return shape;
}

static void gather_inputs(lowering *l, size_t index, nntc_builder *b) {
  const nntc_network *network = &l->blueprint->network;
  const nntc_node *node = &network->nodes.items[index];
  if (nntc_node_is_model_input(node)) {
    nntc_value *input = &l->program->inputs[node->input_port];
    *input = nntc_graph_add_batch(b->graph, stated_shape(l, node, 0));
    b->inputs = input;
    b->input_count = 1;
    return;
  }
  nntc_value *inputs = nntc_pass_array(b->graph, node->inputs.count, sizeof *inputs);
  b->inputs = inputs;
  b->input_count = node->inputs.count;
  for (size_t i = 0; inputs && i < node->inputs.count; i++) {
    const nntc_connection from = node->inputs.items[i];
    const nntc_value_list *offered = &l->outputs[from.node];
    if (from.output >= offered->count) {
      b->graph->key_at_fault = "input_layers";
      (void)NNTC_REFUSE(b, "there is no output %zu: layer '%s' has only output%s %zu", from.output,
                        network->nodes.items[from.node].name, offered->count > 1 ? "s 0 to" : "", offered->count - 1);
      return;
    }
    inputs[i] = offered->items[from.output];
    if (!node->common.input_shape.count) continue;
    const nntc_shape actual = nntc_shape_of(b->graph, inputs[i]), stated = stated_shape(l, node, i);
    if (nntc_shape_equal(&actual, &stated)) continue;
    (void)NNTC_REFUSE(b, "input_shape says %s, but the input is %s", nntc_shape_format(&stated).text,
                      nntc_shape_format(&actual).text);
  }
}

static nntc_builder builder_for(const lowering *l, const nntc_node *node) {
  const nntc_model_config *model = &l->blueprint->settings.model;
  const nntc_node *owner = &l->blueprint->network.nodes.items[node->owner];
  const nntc_common_config *keys = &owner->common;
  const bool training = l->program->phase == NNTC_PHASE_TRAIN;
  return (nntc_builder){
      .graph = &l->program->graph,
      .parameters = l->parameters,
      .type = node->type,
      .config = node->config,
      .name = node->name,
      .outputs_read = node->outputs_read,
      .batch = l->program->batch / l->program->graph.slices,
      .full_batch = model->batch_size,
      .training = training,
      .updates_statistics = l->program->phase == NNTC_PHASE_STATISTICS,
      .nntrainer_formulas = l->blueprint->settings.formulas.nntrainer,
      .time_pieces = l->program->variant.time_pieces,
      .owner = owner->name,
      .prefix = owner->name,
      .frozen = !keys->trainable,
      .max_gradient_norm = model->clip_grad_by_norm > 0 ? model->clip_grad_by_norm : keys->clip_grad_by_norm,
      .storage = {keys->weight_dtype, model->frozen_dtype,
                  keys->packed ? model->model_tensor_type : (nntc_format){model->activation_type}, keys->save_dtype,
                  training, !keys->packed},
      .has_label = l->program->phase != NNTC_PHASE_PREDICT};
}

static void lower_node(lowering *l, size_t index) {
  const nntc_network *network = &l->blueprint->network;
  const nntc_node *node = &network->nodes.items[index];
  nntc_graph *g = &l->program->graph;
  nntc_builder b = builder_for(l, node);
  g->layer = node->name;
  gather_inputs(l, index, &b);
  if (g->status == NNTC_OK) l->outputs[index] = nntc_lower_layer(&b, node);
  if (g->status != NNTC_OK) return;

  const nntc_value y = l->program->node_outputs[index] = l->outputs[index].items[0];
  if (b.label) l->program->labels[node->output_port] = b.label;
  if (b.loss) nntc_require_finite(g, b.loss, "the loss");
  l->loss = nntc_add(g, l->loss, b.loss);
  const bool has_softmax = node->common.activation == NNTC_SOFTMAX;
  if (has_softmax && nntc_shape_of(g, y).dims[3] == 1 && !l->parameters->table->is_complete) {
    nntc_warn(g->region->context, "[%s] a softmax over a width of 1 is always 1", node->name);
  }
  if (node->readers.count) return;
  if (l->program->phase == NNTC_PHASE_PREDICT) nntc_require_finite(g, y, "the output");
  if (l->outputs[index].count > 1 && !l->parameters->table->is_complete) {
    nntc_warn(g->region->context,
              "only output 0 of '%s' is an output of the model; read the others with identity layers", node->name);
  }
}

/* A sharer may be lowered before its owner, so only now is it known which weights the owner has. */
static void check_sharers(const lowering *l) {
  nntc_graph *g = &l->program->graph;
  const nntc_parameters *table = l->parameters->table;
  const nntc_weight_use *uses = table->uses.items;
  bool *is_owned = nntc_pass_array(g, table->list.count, sizeof *is_owned);
  for (size_t i = 0; is_owned && i < table->uses.count; i++) {
    is_owned[uses[i].parameter] |= uses[i].layer == table->list.items[uses[i].parameter].layer;
  }
  for (size_t i = 0; is_owned && i < table->uses.count && g->status == NNTC_OK; i++) {
    if (is_owned[uses[i].parameter]) continue;
    g->layer = uses[i].layer;
    g->key_at_fault = "shared_from";
    (void)NNTC_GRAPH_FAIL(g, "this layer needs '%s', which that one does not have; give both the same keys",
                          table->list.items[uses[i].parameter].name);
  }
}

static void add_regularizers(lowering *l) {
  nntc_graph *g = &l->program->graph;
  for (size_t i = 0; i < l->parameters->values.count && g->status == NNTC_OK; i++) {
    const nntc_parameter *parameter = &l->parameters->table->list.items[i];
    if (parameter->spec.l2 == 0 || !nntc_parameter_is_trained(parameter)) continue;
    g->layer = parameter->layer;
    l->loss = nntc_add(g, l->loss, nntc_sum_of_squares(g, l->parameters->values.items[i], parameter->spec.l2 / 2));
    nntc_require_finite(g, l->loss, "the regularized loss");
  }
}

static nntc_status set_results(const lowering *l) {
  nntc_program *program = l->program;
  nntc_graph *g = &program->graph;
  const nntc_node_list *outputs = &l->blueprint->network.outputs;
  NNTC_TRY(NNTC_APPEND(g->region, &g->results, l->loss));
  if (program->phase == NNTC_PHASE_TRAIN) return NNTC_OK;
  NNTC_TRY(NNTC_APPEND(g->region, &g->results, l->loss ? program->labels[0] : 0));
  for (size_t i = 0; i < outputs->count; i++) {
    NNTC_TRY(NNTC_APPEND(g->region, &g->results, program->node_outputs[outputs->items[i]]));
  }
  return NNTC_OK;
}

nntc_value nntc_lower_network(nntc_program *program, const nntc_blueprint *blueprint,
                              nntc_parameter_scope *parameters) {
  nntc_graph *g = &program->graph;
  lowering l = {.program = program, .blueprint = blueprint, .parameters = parameters};
  const nntc_node_list *order = &blueprint->network.order;
  l.outputs = nntc_pass_array(g, order->count, sizeof *l.outputs);
  for (size_t i = 0; l.outputs && i < order->count && g->status == NNTC_OK; i++) lower_node(&l, order->items[i]);
  if (g->status == NNTC_OK && !parameters->table->is_complete) check_sharers(&l);
  if (l.loss) add_regularizers(&l);
  if (g->status != NNTC_OK) return 0;
  g->layer = NULL;
  g->status = set_results(&l);
  return l.loss;
}

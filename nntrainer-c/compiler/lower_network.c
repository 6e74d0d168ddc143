#include "layers/activation.h"
#include "nntrainer-c/compiler/lower.h"
#include "nntrainer-c/compiler/passes.h"

typedef struct {
  nntc_program *program;
  const nntc_blueprint *blueprint;
  nntc_variable_scope *variables;
  nntc_value loss;
} lowering;

static size_t position_in(const nntc_node_list *list, size_t node) {
  size_t at = 0;
  while (list->items[at] != node) at++;
  return at;
}

static nntc_shape stated_shape(const lowering *l, const nntc_node *node, size_t input) {
  nntc_shape shape = node->common.input_shape.items[input];
  shape.dims[0] = l->program->batch;
  return shape;
}

static void gather_inputs(lowering *l, size_t index, nntc_builder *b) {
  const nntc_network *network = &l->blueprint->network;
  const nntc_node *node = &network->nodes.items[index];
  if (!node->inputs.count) {
    nntc_value *input = &l->program->inputs[position_in(&network->inputs, index)];
    *input = nntc_graph_add_batch(b->graph, stated_shape(l, node, 0));
    b->inputs = input;
    b->input_count = 1;
    return;
  }
  nntc_value *inputs = nntc_pass_array(b->graph, node->inputs.count, sizeof *inputs);
  for (size_t i = 0; inputs && i < node->inputs.count; i++) {
    inputs[i] = l->program->node_outputs[node->inputs.items[i]];
    if (!node->common.input_shape.count) continue;
    const nntc_shape actual = nntc_shape_of(b->graph, inputs[i]), stated = stated_shape(l, node, i);
    if (nntc_shape_equal(&actual, &stated)) continue;
    nntc_graph_note(b->graph, NNTC_FAIL(NNTC_BAD_MODEL, "input_shape says %s, but the input is %s",
                                        nntc_shape_format(&stated).text, nntc_shape_format(&actual).text));
  }
  b->inputs = inputs;
  b->input_count = node->inputs.count;
}

static nntc_value lower_type(lowering *l, size_t index, nntc_builder *b, const nntc_layer_type *type,
                             const void *config) {
  if (type->label && l->program->purpose != NNTC_TO_PREDICT) {
    b->label = nntc_graph_add_batch(b->graph, nntc_shape_of(b->graph, b->inputs[0]));
    l->program->labels[position_in(&l->blueprint->network.outputs, index)] = b->label;
  }
  return b->graph->status == NNTC_OK ? type->lower(b, config) : 0;
}

static void lower_node(lowering *l, size_t index) {
  const nntc_node *node = &l->blueprint->network.nodes.items[index];
  const nntc_settings *settings = &l->blueprint->settings;
  nntc_graph *g = &l->program->graph;
  const double model_clip = settings->model.clip_grad_by_norm;
  nntc_builder b = {.graph = g,
                    .variables = l->variables,
                    .name = node->name,
                    .training = l->program->purpose == NNTC_TO_TRAIN,
                    .frozen = !node->common.trainable,
                    .max_gradient_norm = model_clip > 0 ? model_clip : node->common.clip_grad_by_norm};
  b.storage = (nntc_weight_storage){node->common.weight_dtype, settings->model.frozen_dtype,
                                    settings->model.model_tensor_type, node->common.save_dtype, b.training};
  g->layer = node->name;
  gather_inputs(l, index, &b);
  if (g->status != NNTC_OK) return;

  nntc_value y = nntc_apply_activation(g, lower_type(l, index, &b, node->type, node->config), node->common.activation);
  if (node->common.flatten) {
    const nntc_shape shape = nntc_shape_of(g, y);
    y = nntc_reshape(g, y, NNTC_SHAPE(shape.dims[0], 1, 1, nntc_shape_product(&shape, 1, shape.rank)));
  }
  if (node->added_loss) {
    b.inputs = &y;
    y = lower_type(l, index, &b, node->added_loss, NULL);
  }
  l->program->node_outputs[index] = y;
  if (b.loss) nntc_require_finite(g, b.loss, "the loss");
  if (!node->readers.count && l->program->purpose == NNTC_TO_PREDICT) nntc_require_finite(g, y, "the output");
  l->loss = nntc_add(g, l->loss, b.loss);
}

static void add_regularizers(lowering *l) {
  nntc_graph *g = &l->program->graph;
  for (size_t i = 0; i < l->variables->values.count && g->status == NNTC_OK; i++) {
    const nntc_variable *variable = &l->variables->table->list.items[i];
    if (variable->spec.l2 == 0 || !nntc_variable_is_trained(variable)) continue;
    g->layer = variable->layer;
    l->loss = nntc_add(g, l->loss, nntc_sum_of_squares(g, l->variables->values.items[i], variable->spec.l2 / 2));
    nntc_require_finite(g, l->loss, "the regularized loss");
  }
}

static nntc_status set_results(const lowering *l) {
  nntc_program *program = l->program;
  nntc_graph *g = &program->graph;
  const nntc_node_list *outputs = &l->blueprint->network.outputs;
  NNTC_TRY(NNTC_APPEND(g->region, &g->results, l->loss));
  if (program->purpose == NNTC_TO_TRAIN) return NNTC_OK;
  NNTC_TRY(NNTC_APPEND(g->region, &g->results, l->loss ? program->labels[0] : 0));
  for (size_t i = 0; i < outputs->count; i++) {
    NNTC_TRY(NNTC_APPEND(g->region, &g->results, program->node_outputs[outputs->items[i]]));
  }
  return NNTC_OK;
}

nntc_value nntc_lower_network(nntc_program *program, const nntc_blueprint *blueprint, nntc_variable_scope *variables) {
  nntc_graph *g = &program->graph;
  lowering l = {.program = program, .blueprint = blueprint, .variables = variables};
  const nntc_node_list *order = &blueprint->network.order;
  for (size_t i = 0; i < order->count && g->status == NNTC_OK; i++) lower_node(&l, order->items[i]);
  if (l.loss) add_regularizers(&l);
  if (g->status != NNTC_OK) return 0;
  g->layer = NULL;
  g->status = set_results(&l);
  return l.loss;
}

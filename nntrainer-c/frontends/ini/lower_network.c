#include "graph/ops/ops.h"
#include "layers/activation.h"
#include "nntrainer-c/frontends/ini/lower.h"

typedef struct {
  nntc_ini_model *ini;
  unsigned nntrainer_formulas;
  nntc_trace *trace;
  nntc_value_list *outputs; /* By node. */
} lowering;

static nntc_shape stated_shape(const lowering *l, const nntc_node *node, size_t input) {
  nntc_shape shape = node->common.input_shape.items[input];
  shape.dims[0] = l->trace->sizes.batch;
  for (int axis = 1; axis < shape.rank; axis++) {
    if (shape.dims[axis] == NNTC_LENGTH_DIMENSION) shape.dims[axis] = l->trace->sizes.length;
  }
  return shape;
}

static void gather_inputs(lowering *l, size_t index, nntc_builder *b) {
  const nntc_network *network = &l->ini->network;
  const nntc_node *node = &network->nodes.items[index];
  if (nntc_node_is_model_input(node)) {
    nntc_value *input = &l->trace->inputs[node->input_port];
    *input = nntc_graph_add_batch(b->graph, stated_shape(l, node, 0),
                                  l->ini->module.ports[NNTC_PORT_INPUT].items[node->input_port].dtype);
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
      b->graph->error_key = "input_layers";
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
  const nntc_model_config *model = &l->ini->settings.model;
  const nntc_node *owner = &l->ini->network.nodes.items[node->owner];
  const nntc_common_config *keys = &owner->common;
  const bool training = l->trace->phase == NNTC_PHASE_TRAIN;
  return (nntc_builder){
      .graph = l->trace->graph,
      .parameters = &l->trace->parameters,
      .type = node->type,
      .config = node->config,
      .name = node->name,
      .outputs_read = node->outputs_read,
      .batch = l->trace->sizes.batch,
      .full_batch = model->batch_size,
      .is_shortened = (l->trace->sizes.length < model->max_length),
      .training = training,
      .updates_statistics = l->trace->phase == NNTC_PHASE_STATISTICS,
      .nntrainer_formulas = l->nntrainer_formulas,
      .used_formulas = l->ini->used_formulas,
      .time_chunks = l->trace->time_chunks,
      .owner = owner->name,
      .prefix = owner->name,
      .frozen = !keys->trainable,
      .max_gradient_norm = keys->clip_grad_by_norm,
      .storage = {.own = keys->weight_dtype,
                  .otherwise = keys->packed ? model->model_tensor_type : (nntc_format){model->activation_type},
                  .saved = keys->save_dtype,
                  .unpacked = !keys->packed},
      .has_label = l->trace->phase != NNTC_PHASE_PREDICT};
}

static void lower_node(lowering *l, size_t index) {
  const nntc_network *network = &l->ini->network;
  const nntc_node *node = &network->nodes.items[index];
  nntc_graph *g = l->trace->graph;
  nntc_builder b = builder_for(l, node);
  g->layer = node->name;
  gather_inputs(l, index, &b);
  if (g->status == NNTC_OK) l->outputs[index] = nntc_lower_layer(&b, node);
  if (g->status != NNTC_OK) return;

  const nntc_value y = l->trace->layer_outputs[index] = l->outputs[index].items[0];
  if (b.label) l->trace->labels[node->output_port] = b.label;
  if (b.loss) nntc_require_finite(g, b.loss, "the loss");
  l->trace->loss = nntc_add(g, l->trace->loss, b.loss);
  const bool has_softmax = node->common.activation == NNTC_SOFTMAX;
  if (has_softmax && nntc_shape_of(g, y).dims[3] == 1 && !l->trace->parameters.table->is_complete) {
    nntc_warn(g->region->context, "[%s] a softmax over a width of 1 is always 1", node->name);
  }
  if (node->readers.count) return;
  if (l->trace->phase == NNTC_PHASE_PREDICT) nntc_require_finite(g, y, "the output");
  if (l->outputs[index].count > 1 && !l->trace->parameters.table->is_complete) {
    nntc_warn(g->region->context,
              "only output 0 of '%s' is an output of the model; read the others with identity layers", node->name);
  }
}

/* A sharer may be lowered before its owner, so only now is it known which weights the owner has. */
static void check_sharers(const lowering *l) {
  nntc_graph *g = l->trace->graph;
  const nntc_parameters *table = l->trace->parameters.table;
  const nntc_weight_use *uses = table->uses.items;
  bool *is_owned = nntc_pass_array(g, table->list.count, sizeof *is_owned);
  for (size_t i = 0; is_owned && i < table->uses.count; i++) {
    is_owned[uses[i].parameter] |= uses[i].layer == table->list.items[uses[i].parameter].layer;
  }
  for (size_t i = 0; is_owned && i < table->uses.count && g->status == NNTC_OK; i++) {
    if (is_owned[uses[i].parameter]) continue;
    g->layer = uses[i].layer;
    g->error_key = "shared_from";
    (void)NNTC_GRAPH_FAIL(g, "this layer needs '%s', which that one does not have; give both the same keys",
                          table->list.items[uses[i].parameter].name);
  }
}

void nntc_lower_network(const nntc_module *module, nntc_trace *trace) {
  nntc_graph *g = trace->graph;
  lowering l = {module->source, module->options, trace};
  const nntc_network *network = &l.ini->network;
  l.outputs = nntc_pass_array(g, network->order.count, sizeof *l.outputs);
  for (size_t i = 0; l.outputs && i < network->order.count && g->status == NNTC_OK; i++)
    lower_node(&l, network->order.items[i]);
  if (g->status == NNTC_OK && !trace->parameters.table->is_complete) check_sharers(&l);
  for (size_t i = 0; i < network->outputs.count; i++)
    trace->outputs[i] = trace->layer_outputs[network->outputs.items[i]];
}

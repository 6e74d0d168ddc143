#include "graph/ops/ops.h"

#include <assert.h>
#include <stdio.h>
#include "layers/activation.h"
#include "nntrainer-c/frontends/ini/imported.h"
#include "nntrainer-c/frontends/ini/lower.h"

enum { MAX_FORWARD_OPS = 200000 }; /* A few lines can ask for any number, through split or distribute. */

static nntc_value_list lower_type(nntc_builder *b) {
  nntc_graph *g = b->graph;
  nntc_value_list outputs = {0};
  b->more_outputs.count = 0;
  const nntc_value first = g->status == NNTC_OK ? b->type->lower(b, b->config) : 0;
  if (g->ops.count > MAX_FORWARD_OPS) (void)NNTC_REFUSE(b, "too many ops: the limit is %d in all", MAX_FORWARD_OPS);
  for (size_t i = 0; g->status == NNTC_OK && i <= b->more_outputs.count; i++) {
    g->status = NNTC_APPEND(g->region, &outputs, i ? b->more_outputs.items[i - 1] : first);
  }
  return outputs;
}

/* Applies the layer to some rows of its inputs as if each were a sample, and gives them back as rows. */
static nntc_value lower_rows(nntc_builder b, int64_t first, int64_t rows) {
  nntc_graph *g = b.graph;
  const int64_t samples = b.batch;
  nntc_value *inputs = nntc_pass_array(g, b.input_count, sizeof *inputs);
  char digits[24];
  (void)snprintf(digits, sizeof digits, "%lld", (long long)first);
  if (first) b.name = nntc_region_join(g->region, b.name, "#", digits); /* Each row gets its own random stream. */
  if (!inputs || !b.name) {
    nntc_graph_set_status(g, NNTC_NO_MEMORY);
    return 0;
  }
  b.batch *= rows;
  b.full_batch *= rows;
  for (size_t i = 0; i < b.input_count; i++) {
    const nntc_shape as_samples = NNTC_SHAPE(b.batch, 1, 1, nntc_input_shape(&b, i).dims[3]);
    inputs[i] = nntc_reshape(g, nntc_slice(g, b.inputs[i], 2, first, rows), as_samples);
  }
  b.inputs = inputs;
  const nntc_value_list outputs = lower_type(&b);
  if (g->status != NNTC_OK) return 0;
  const nntc_shape y = nntc_shape_of(g, outputs.items[0]);
  if (outputs.count > 1 || y.dims[1] * y.dims[2] > 1) return NNTC_REFUSE(&b, "distribute needs one output, of one row");
  return nntc_reshape(g, outputs.items[0], NNTC_SHAPE(samples, 1, rows, y.dims[3]));
}

static nntc_value_list lower_distributed(nntc_builder *b) {
  nntc_graph *g = b->graph;
  if (!b->input_count) (void)NNTC_REFUSE(b, "distribute needs an input");
  const int64_t rows = b->input_count ? nntc_input_shape(b, 0).dims[2] : 0;
  for (size_t i = 0; i < b->input_count; i++) {
    nntc_require_shape(b, i, "under distribute, the sequence",
                       NNTC_SHAPE(b->batch, 1, rows, nntc_input_shape(b, i).dims[3]));
  }
  const int64_t at_once = b->type->may_mix_samples ? 1 : rows;
  nntc_value_list pieces = {0};
  for (int64_t first = 0; first < rows && g->status == NNTC_OK; first += at_once) {
    const nntc_value piece = lower_rows(*b, first, at_once);
    nntc_graph_set_status(g, NNTC_APPEND(g->region, &pieces, piece));
  }
  if (g->status != NNTC_OK || !pieces.count) return (nntc_value_list){0};
  pieces.items[0] = nntc_concat(g, pieces.items, pieces.count, 2);
  pieces.count = 1;
  return pieces;
}

/* Lowers one layer: its type, under `distribute` if set, then its activation, flattening and loss. */
static nntc_value_list lower_layer(nntc_builder *b, const nntc_node *node) {
  nntc_graph *g = b->graph;
  b->distributed = node->common.distribute;
  nntc_value_list outputs = b->distributed && !node->type->label ? lower_distributed(b) : lower_type(b);
  for (size_t i = 0; i < outputs.count; i++) {
    const nntc_value y = nntc_apply_activation(g, outputs.items[i], node->common.activation);
    const nntc_shape shape = nntc_shape_of(g, y);
    const nntc_shape flat = NNTC_SHAPE(shape.dims[0], 1, 1, nntc_shape_product(&shape, 1, shape.rank));
    outputs.items[i] = node->common.flatten ? nntc_reshape(g, y, flat) : y;
  }
  if (node->added_loss && outputs.count && g->status == NNTC_OK) {
    const nntc_value y = outputs.items[0];
    const nntc_logits logits = nntc_logits_behind(g, y, node->absorbed_activation);
    outputs.items[0] = logits.value;
    if (!b->loss_options.class_axis) b->loss_options.class_axis = logits.class_axis;
    b->inputs = outputs.items;
    const nntc_value result = node->added_loss->lower(b, NULL);
    outputs.items[0] = node->absorbed_activation ? y : result;
  }
  return outputs;
}

typedef struct {
  nntc_ini_model *ini;
  unsigned nntrainer_formulas;
  nntc_trace *trace;
  const nntc_port *input_ports;
  int64_t batch;
  nntc_value_list *outputs; /* By node. */
} lowering;

static nntc_shape stated_shape(const lowering *l, const nntc_node *node, size_t input) {
  nntc_shape shape = node->common.input_shape.items[input];
  shape.dims[0] = l->batch;
  for (int axis = 1; axis < shape.rank; axis++) {
    if (shape.dims[axis] == NNTC_LENGTH_DIMENSION) shape.dims[axis] = l->trace->sizes.length;
  }
  return shape;
}

/* Once the port has a shape, that decides the sizes that an imported file leaves free, apart from the length. */
static nntc_shape input_shape(const lowering *l, const nntc_node *node, const nntc_port *port) {
  nntc_shape shape = stated_shape(l, node, 0);
  for (int axis = 0; axis < port->info.shape.rank; axis++) {
    if (port->info.free_axes & ~port->length_axes & NNTC_AXIS(axis)) shape.dims[axis + 1] = port->info.shape.dims[axis];
  }
  return shape;
}

/* Gives no value if the layer lacks that output. The key is the one that names it. */
static nntc_value connected_value(const lowering *l, nntc_connection from, const char *key) {
  nntc_graph *g = l->trace->graph;
  const nntc_value_list *offered = &l->outputs[from.node];
  if (from.output < offered->count) return offered->items[from.output];
  g->error_key = key;
  return NNTC_GRAPH_FAIL(g, "there is no output %zu: layer '%s' has only output%s %zu", from.output,
                         l->ini->network.nodes.items[from.node].name, offered->count > 1 ? "s 0 to" : "",
                         offered->count - 1);
}

/* A sequence that is shortened to one step looks like a signal, so its shape at max_length decides. */
static bool has_rows(const lowering *l, const nntc_node *node) {
  if (!node->inputs.count) return node->common.input_shape.count && node->common.input_shape.items[0].dims[2] != 1;
  const nntc_node *source = &l->ini->network.nodes.items[node->inputs.items[0].node];
  const nntc_shape *shape = &l->ini->module.layers[source->layer].output_shape;
  return shape->rank > 2 && shape->dims[shape->rank - 2] > 1;
}

static void gather_inputs(lowering *l, size_t index, nntc_builder *b) {
  const nntc_network *network = &l->ini->network;
  const nntc_node *node = &network->nodes.items[index];
  b->has_rows = b->is_shortened && has_rows(l, node);
  if (node->has_lengths) b->lengths = connected_value(l, node->lengths, "lengths");
  if (nntc_node_is_model_input(node)) {
    nntc_value *input = &l->trace->inputs[node->input_port];
    const nntc_port *port = &l->input_ports[node->input_port];
    const nntc_shape shape = b->graph->is_unbatched ? port->info.shape : input_shape(l, node, port);
    *input = nntc_graph_add_batch(b->graph, shape, port->dtype);
    b->inputs = input;
    b->input_count = 1;
    return;
  }
  nntc_value *inputs = nntc_pass_array(b->graph, node->inputs.count, sizeof *inputs);
  b->inputs = inputs;
  b->input_count = node->inputs.count;
  for (size_t i = 0; inputs && i < node->inputs.count; i++) {
    const nntc_connection from = node->inputs.items[i];
    inputs[i] = connected_value(l, from, "input_layers");
    if (!inputs[i]) return;
    const nntc_node *source = &network->nodes.items[from.node];
    if (node->imported || source->imported) inputs[i] = nntc_convert_for_reader(b, node, i, source, inputs[i]);
    if (!node->common.input_shape.count) continue;
    const nntc_shape actual = nntc_shape_of(b->graph, inputs[i]), stated = stated_shape(l, node, i);
    if (nntc_shape_equal(&actual, &stated)) continue;
    (void)NNTC_REFUSE(b, "input_shape says %s, but the input is %s", nntc_shape_format(&stated).text,
                      nntc_shape_format(&actual).text);
  }
}

static nntc_loss_options loss_options_for(const lowering *l, const nntc_node *node) {
  const nntc_model_config *model = &l->ini->settings.model;
  const nntc_port *labels = l->ini->module.ports[NNTC_PORT_LABEL].items;
  const nntc_class_weights *weights = nntc_node_label(node) ? labels[node->output_port].class_weights : NULL;
  return (nntc_loss_options){
      (int)model->class_axis, model->huber_delta, {weights ? weights->values : NULL, model->label_smoothing}};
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
      .batch = l->batch,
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
      .loss_options = loss_options_for(l, node),
      .has_label = l->trace->phase != NNTC_PHASE_PREDICT};
}

static void lower_node(lowering *l, size_t index) {
  const nntc_network *network = &l->ini->network;
  const nntc_node *node = &network->nodes.items[index];
  nntc_graph *g = l->trace->graph;
  nntc_builder b = builder_for(l, node);
  const nntc_imported_call call = {network, node, l->trace->layer_outputs};
  if (node->imported) b.config = &call;
  g->layer = node->name;
  gather_inputs(l, index, &b);
  if (g->status == NNTC_OK) l->outputs[index] = lower_layer(&b, node);
  if (g->status != NNTC_OK) return;

  assert(l->outputs[index].count > 0);
  const nntc_value y = l->trace->layer_outputs[node->layer] = l->outputs[index].items[0];
  if (nntc_node_label(node)) l->trace->axes_after_classes[node->output_port] = b.axes_after_classes;
  if (b.label) l->trace->labels[node->output_port] = b.label;
  if (b.loss) nntc_require_finite(g, b.loss, "the loss");
  l->trace->loss = nntc_add(g, l->trace->loss, b.loss);
  const bool has_softmax = node->common.activation == NNTC_SOFTMAX;
  if (has_softmax && nntc_shape_of(g, y).dims[3] == 1 && !l->trace->parameters.table->is_complete) {
    nntc_warn(g->region->context, "[%s] a softmax over a width of 1 is always 1", node->name);
  }
  if (node->readers.count) return;
  const bool is_checked = !g->is_unbatched && nntc_tensor_of(g, y)->dtype == &nntc_dtype_fp32;
  if (l->trace->phase == NNTC_PHASE_PREDICT && is_checked) nntc_require_finite(g, y, "the output");
  if (l->outputs[index].count > 1 && !l->trace->parameters.table->is_complete) {
    nntc_warn(g->region->context,
              "only output 0 of '%s' is an output of the model; read the others with identity layers", node->name);
  }
}

/* A layer with shared_from may be lowered before the owner, so the owner's weights are known only at the end. */
static void check_shared_weights(const lowering *l) {
  nntc_graph *g = l->trace->graph;
  const nntc_parameters *table = l->trace->parameters.table;
  const nntc_weight_use *uses = table->uses.items;
  bool *is_owned = nntc_pass_array(g, table->list.count, sizeof *is_owned);
  for (size_t i = 0; is_owned && i < table->uses.count; i++) {
    is_owned[uses[i].parameter] |= uses[i].layer == table->list.items[uses[i].parameter].layer;
  }
  for (size_t i = 0; is_owned && i < table->uses.count && g->status == NNTC_OK; i++) {
    if (is_owned[uses[i].parameter] || table->list.items[uses[i].parameter].pretrained) continue;
    g->layer = uses[i].layer;
    g->error_key = "shared_from";
    (void)NNTC_GRAPH_FAIL(g, "this layer needs '%s', which that one does not have; give both the same keys",
                          table->list.items[uses[i].parameter].name);
  }
}

/* Whole tensors bring their own number of samples. */
static int64_t batch_size_of(const nntc_module *module, const nntc_network *network, const nntc_trace *trace) {
  if (!module->is_unbatched || network->is_unbatched || !network->inputs.count) return trace->sizes.batch;
  const nntc_node *node = &network->nodes.items[network->inputs.items[0]];
  const int axis = node->imported ? node->imported->inputs[node->imported_port].batch_axis : 0;
  return module->ports[NNTC_PORT_INPUT].items[0].info.shape.dims[axis];
}

void nntc_lower_network(const nntc_module *module, nntc_trace *trace) {
  nntc_graph *g = trace->graph;
  lowering l = {module->source, module->options, trace, module->ports[NNTC_PORT_INPUT].items};
  const nntc_network *network = &l.ini->network;
  l.batch = batch_size_of(module, network, trace);
  l.outputs = nntc_pass_array(g, network->order.count, sizeof *l.outputs);
  for (size_t i = 0; l.outputs && i < network->order.count && g->status == NNTC_OK; i++) {
    lower_node(&l, network->order.items[i]);
  }
  if (g->status == NNTC_OK && !trace->parameters.table->is_complete) check_shared_weights(&l);
  for (size_t i = 0; i < network->outputs.count; i++) {
    trace->outputs[i] = trace->layer_outputs[network->nodes.items[network->outputs.items[i]].layer];
  }
}

#include "nntrainer-c/passes/split_backbone.h"

#include "graph/batch_axis.h"
#include "nntrainer-c/passes/fine_tuning.h"

typedef struct {
  bool is_feature, has_weights, has_frozen_weights;
  bool is_by_sample;       /* Its output depends on the inputs, and has the samples along axis 0. */
  const nntc_dtype *dtype; /* The dtype of its output, if that is a feature. */
} layer_info;

/* What a value of an imported network can be computed from. Any other value has UNKNOWN. */
typedef enum {
  UNKNOWN,
  CONSTANTS,   /* Frozen weights at most, as a transposed matrix or a causal mask can. */
  LAYER_OUTPUT /* Those and the output of its own layer, as a flattened copy of that can. */
} origin;

/* A training trace, with the layers that are known to be in the head so far. */
typedef struct {
  const nntc_module *module;
  const nntc_trace *trace;
  bool *is_in_head;
  const origin *origins; /* By value. */
  layer_info *layers;
} splitter;

static size_t layer_of_op(const nntc_module *module, const nntc_op *op) {
  return nntc_module_find_layer(module, op->layer);
}

static size_t layer_of_value(const splitter *s, nntc_value value) {
  return nntc_module_find_layer(s->module, s->trace->graph->values.items[value].layer);
}

static bool is_random(const nntc_graph *g, const nntc_op *op) {
  for (size_t i = 0; i < g->training_layers.count; i++) {
    if (g->training_layers.items[i] == op->layer) return true;
  }
  return false;
}

static origin origin_of_outputs(const nntc_module *module, const nntc_trace *trace, const nntc_op *op,
                                const origin *origins) {
  const nntc_graph *g = trace->graph;
  const size_t layer = layer_of_op(module, op);
  if (!module->layers[layer].importer || nntc_op_has_effect(op)) return UNKNOWN;
  origin found = CONSTANTS;
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
    const nntc_value value = op->in[in];
    if (!value || origins[value] == CONSTANTS) continue;
    if (nntc_value_is_weight(g, value) && nntc_value_is_frozen(g, &trace->parameters, value)) continue;
    const bool is_derived = origins[value] == LAYER_OUTPUT && g->values.items[value].layer == op->layer;
    if (!is_derived && value != trace->layer_outputs[layer]) return UNKNOWN;
    found = LAYER_OUTPUT;
  }
  return is_random(g, op) ? UNKNOWN : found;
}

/* Returns null once the graph has failed. */
static origin *find_origins(const nntc_module *module, const nntc_trace *trace) {
  nntc_graph *g = trace->graph;
  origin *origins = NNTC_PER_VALUE(g, origin);
  for (const nntc_op *op = g->ops.items; origins && op < g->ops.items + g->ops.count; op++) {
    const origin found = origin_of_outputs(module, trace, op, origins);
    for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) origins[op->out[out]] = op->out[out] ? found : UNKNOWN;
  }
  return origins;
}

static bool follows_from_output(const splitter *s, nntc_value value, size_t layer) {
  return value == s->trace->layer_outputs[layer] || s->origins[value] == LAYER_OUTPUT;
}

/* Parameters and constants belong to neither side, since both can read or compute them. */
static bool is_activation(const splitter *s, nntc_value value) {
  return value && !nntc_value_is_weight(s->trace->graph, value) && s->origins[value] != CONSTANTS;
}

static void mark_weight_readers(const splitter *s, const nntc_op *op) {
  const nntc_graph *g = s->trace->graph;
  const size_t layer = layer_of_op(s->module, op);
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
    if (!nntc_value_is_weight(g, op->in[in])) continue;
    const nntc_parameter *parameter = &s->trace->parameters.table->list.items[g->values.items[op->in[in]].parameter];
    s->layers[layer].has_weights = true;
    s->layers[layer].has_frozen_weights |= parameter->frozen;
    s->is_in_head[layer] |= !parameter->frozen;
  }
}

/* The head starts with the outputs, and with the layers that train, that are random, that mix samples, that do not
 * depend on the inputs, or whose output lacks the samples along axis 0. Inside an imported network, where the last two
 * are common, those only cannot give a feature. */
static void find_start_of_head(const splitter *s, const nntc_batch_map *batch, bool *varies) {
  const nntc_graph *g = s->trace->graph;
  for (size_t i = 0; i < g->training_layers.count; i++) {
    s->is_in_head[nntc_module_find_layer(s->module, g->training_layers.items[i])] = true;
  }
  for (size_t i = 0; i < s->module->ports[NNTC_PORT_OUTPUT].count; i++) {
    s->is_in_head[nntc_module_find_layer(s->module, s->module->ports[NNTC_PORT_OUTPUT].items[i].info.layer)] = true;
  }
  for (size_t i = 0; i < s->module->ports[NNTC_PORT_INPUT].count; i++) varies[s->trace->inputs[i]] = true;
  for (const nntc_op *op = g->ops.items; op < g->ops.items + g->ops.count; op++) {
    mark_weight_readers(s, op);
    s->is_in_head[layer_of_op(s->module, op)] |= batch->mixes[op - g->ops.items] || op->type->updated_inputs;
    bool any_varies = false;
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) any_varies |= varies[op->in[in]];
    for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) varies[op->out[out]] = op->out[out] && any_varies;
  }
  for (size_t i = 0; i < s->module->layer_count; i++) {
    const nntc_value output = s->trace->layer_outputs[i];
    const nntc_shape shape = nntc_shape_of(g, output);
    const bool is_by_sample =
        nntc_batch_is_outermost(batch->dims[output], &shape, batch->samples) && shape.dims[0] == batch->samples;
    s->layers[i].is_by_sample = varies[output] && (batch->samples > 1 ? is_by_sample : shape.dims[0] == 1);
    s->is_in_head[i] |= !s->layers[i].is_by_sample && !s->module->layers[i].importer;
  }
}

/* Whatever reads from the head is in it. Only a layer's first output can be a feature, so a layer of which the head
 * reads anything else is in it too. Returns whether the head has grown. */
static bool grow_head(const splitter *s) {
  const nntc_graph *g = s->trace->graph;
  bool has_grown = false;
  for (const nntc_op *op = g->ops.items; op < g->ops.items + g->ops.count; op++) {
    const size_t consumer = layer_of_op(s->module, op);
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
      if (!is_activation(s, op->in[in])) continue;
      const size_t producer = layer_of_value(s, op->in[in]);
      if (s->is_in_head[producer] == s->is_in_head[consumer]) continue;
      const bool may_be_feature = follows_from_output(s, op->in[in], producer) && s->layers[producer].is_by_sample;
      if (s->is_in_head[consumer] && may_be_feature) continue;
      s->is_in_head[producer] = s->is_in_head[consumer] = has_grown = true;
    }
  }
  return has_grown;
}

/* Returns false if the value cannot be a feature. */
static bool mark_if_feature(const splitter *s, nntc_value value) {
  const size_t producer = layer_of_value(s, value);
  if (!is_activation(s, value) || s->is_in_head[producer]) return true;
  s->layers[producer].is_feature = true;
  s->layers[producer].dtype = nntc_tensor_of(s->trace->graph, s->trace->layer_outputs[producer])->dtype;
  return follows_from_output(s, value, producer);
}

/* Marks the outputs of the backbone. Returns whether the split is possible and the backbone has weights. */
static bool find_features(const splitter *s, bool head_may_be_frozen) {
  const nntc_graph *g = s->trace->graph;
  bool is_possible = true, backbone_has_weights = false;
  for (size_t i = 0; i < s->module->ports[NNTC_PORT_INPUT].count; i++) {
    is_possible &= !s->is_in_head[layer_of_value(s, s->trace->inputs[i])];
  }
  for (size_t i = 0; i < s->module->ports[NNTC_PORT_OUTPUT].count; i++) {
    is_possible &= mark_if_feature(s, s->trace->outputs[i]);
  }
  for (const nntc_op *op = g->ops.items; op < g->ops.items + g->ops.count; op++) {
    if (!s->is_in_head[layer_of_op(s->module, op)]) continue;
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) is_possible &= mark_if_feature(s, op->in[in]);
  }
  for (size_t i = 0; i < s->module->layer_count; i++) {
    is_possible &= head_may_be_frozen || !s->is_in_head[i] || !s->layers[i].has_frozen_weights;
    backbone_has_weights |= !s->is_in_head[i] && s->layers[i].has_weights;
  }
  return is_possible && backbone_has_weights;
}

static bool is_feature(const nntc_backbone_split *split, size_t layer) {
  for (size_t i = 0; i < split->head.ports[NNTC_PORT_INPUT].count; i++) {
    if (split->feature_layers[i] == layer) return true;
  }
  return false;
}

/* Traces the whole module into a part's graph, and removes the ops of the other part. */
static nntc_trace trace_part(const nntc_backbone_split *split, nntc_trace *part, bool is_head) {
  nntc_graph *g = part->graph;
  nntc_trace whole = *part;
  nntc_module_trace(&split->whole, &whole, g->region);
  const origin *origins = g->status == NNTC_OK ? find_origins(&split->whole, &whole) : NULL;
  if (!origins) return whole;

  size_t kept = 0;
  for (size_t i = 0; i < g->ops.count; i++) {
    const nntc_op *op = &g->ops.items[i];
    const size_t layer = layer_of_op(&split->whole, op);
    const bool is_shared =
        origins[op->out[0]] == CONSTANTS || (origins[op->out[0]] == LAYER_OUTPUT && is_feature(split, layer));
    if (is_shared || split->is_in_head[layer] == is_head) g->ops.items[kept++] = *op;
  }
  g->ops.count = kept;
  part->parameters = whole.parameters;
  for (size_t i = 0; i < split->whole.layer_count; i++) part->layer_outputs[i] = whole.layer_outputs[i];
  return whole;
}

static void forward_backbone(const nntc_module *module, nntc_trace *trace) {
  const nntc_backbone_split *split = module->source;
  const nntc_trace whole = trace_part(split, trace, false);
  if (trace->graph->status != NNTC_OK) return;
  for (size_t i = 0; i < module->ports[NNTC_PORT_INPUT].count; i++) trace->inputs[i] = whole.inputs[i];
  for (size_t i = 0; i < module->ports[NNTC_PORT_OUTPUT].count; i++) {
    trace->outputs[i] = whole.layer_outputs[split->feature_layers[i]];
  }
}

static void forward_head(const nntc_module *module, nntc_trace *trace) {
  const nntc_backbone_split *split = module->source;
  const nntc_trace whole = trace_part(split, trace, true);
  if (trace->graph->status != NNTC_OK) return;
  /* The features take the place of the inputs as the values that the caller fills. */
  nntc_value_info *values = trace->graph->values.items;
  for (size_t i = 0; i < split->whole.ports[NNTC_PORT_INPUT].count; i++) {
    values[whole.inputs[i]].kind = NNTC_VALUE_ACTIVATION;
  }
  for (size_t i = 0; i < module->ports[NNTC_PORT_INPUT].count; i++) {
    trace->inputs[i] = whole.layer_outputs[split->feature_layers[i]];
    values[trace->inputs[i]].kind = NNTC_VALUE_BATCH;
  }
  for (size_t i = 0; i < module->ports[NNTC_PORT_LABEL].count; i++) trace->labels[i] = whole.labels[i];
  for (size_t i = 0; i < module->ports[NNTC_PORT_OUTPUT].count; i++) trace->outputs[i] = whole.outputs[i];
  trace->loss = whole.loss;
}

static void locate_in_whole(const nntc_module *module, const char *layer, const char *key) {
  const nntc_backbone_split *split = module->source;
  if (split->whole.locate_error) split->whole.locate_error(&split->whole, layer, key);
}

static nntc_status make_modules(nntc_backbone_split *split, const layer_info *layers, nntc_region *region) {
  const nntc_module *whole = &split->whole;
  size_t count = 0;
  for (size_t i = 0; i < whole->layer_count; i++) count += layers[i].is_feature;
  nntc_ports features = {NNTC_NEW(region, nntc_port, count)};
  split->feature_layers = NNTC_NEW(region, size_t, count);
  if (!features.items || !split->feature_layers) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < whole->layer_count; i++) {
    if (!layers[i].is_feature) continue;
    const nntc_shape sample = nntc_shape_without_first(&whole->layers[i].output_shape);
    split->feature_layers[features.count] = i;
    nntc_port *port = &features.items[features.count++];
    port->info.layer = whole->layers[i].name;
    nntc_port_set_type(port, sample, layers[i].dtype);
  }

  nntc_module part = *whole;
  part.source = split;
  part.locate_error = locate_in_whole;
  split->backbone = split->head = part;
  split->backbone.forward = forward_backbone;
  split->backbone.ports[NNTC_PORT_LABEL].count = 0;
  split->backbone.ports[NNTC_PORT_OUTPUT] = features;
  split->head.forward = forward_head;
  split->head.ports[NNTC_PORT_INPUT] = features;
  return NNTC_OK;
}

/* Leaves the facts null if there is no split. */
static nntc_status analyze(const nntc_backbone_split *split, nntc_parameters *parameters, bool head_may_be_frozen,
                           nntc_region *work, layer_info **layers) {
  const nntc_module *module = &split->whole;
  nntc_graph g;
  NNTC_TRY(nntc_graph_init(&g, work, work));
  nntc_trace trace = {&g, {.table = parameters}, NNTC_PHASE_TRAIN, module->max_sizes};
  nntc_module_trace(module, &trace, work);
  nntc_add_lora_adapters(&trace);
  const splitter s = {module, &trace, split->is_in_head, find_origins(module, &trace),
                      nntc_pass_array(&g, module->layer_count, sizeof(layer_info))};
  bool *varies = NNTC_PER_VALUE(&g, bool);
  nntc_batch_map batch;
  if (!s.origins || !s.layers || !varies || !nntc_map_batch(&g, &batch)) return g.status;

  find_start_of_head(&s, &batch, varies);
  while (grow_head(&s)) continue;
  if (find_features(&s, head_may_be_frozen)) *layers = s.layers;
  return NNTC_OK;
}

nntc_status nntc_split_backbone(const nntc_module *module, nntc_parameters *parameters, bool head_may_be_frozen,
                                nntc_region *region, nntc_backbone_split *split, bool *is_split) {
  *split = (nntc_backbone_split){.whole = *module, .is_in_head = NNTC_NEW(region, bool, module->layer_count)};
  if (!split->is_in_head) return NNTC_NO_MEMORY;
  const nntc_context silent = nntc_context_without_log(region->context);
  nntc_region work = {.context = &silent};
  layer_info *layers = NULL;
  nntc_status status = analyze(split, parameters, head_may_be_frozen, &work, &layers);
  if (layers) status = make_modules(split, layers, region);
  *is_split = layers != NULL;
  nntc_region_release(&work);
  return status;
}

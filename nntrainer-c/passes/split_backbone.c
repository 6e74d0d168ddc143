#include "nntrainer-c/passes/split_backbone.h"

typedef struct {
  bool is_in_head, is_feature, has_weights;
  size_t index; /* In the half that is being made. */
} node_facts;

typedef struct {
  const nntc_blueprint *whole;
  const nntc_network *network;
  nntc_region *region;
  node_facts *of;
} cutter;

static node_facts *facts_of(const cutter *c, const char *layer) { return &c->of[nntc_node_index(c->network, layer)]; }

/* Those that train, or treat a sample otherwise from one time to the next, are the start of the head. */
static void find_unsteady_layers(const cutter *c, const nntc_graph *g) {
  const nntc_parameters *parameters = &c->whole->parameters;
  for (size_t i = 0; i < g->training_layers.count; i++) facts_of(c, g->training_layers.items[i])->is_in_head = true;
  for (const nntc_op *op = g->ops.items; op < g->ops.items + g->ops.count; op++) {
    if (op->layer && (op->mixes_samples || op->type->updated_inputs)) facts_of(c, op->layer)->is_in_head = true;
  }
  for (size_t i = 0; i < parameters->uses.count; i++) {
    const nntc_weight_use use = parameters->uses.items[i];
    const nntc_parameter *parameter = &parameters->list.items[use.parameter];
    if (parameter->spec.is_range) continue;
    facts_of(c, use.layer)->has_weights = true;
    facts_of(c, use.layer)->is_in_head |= !parameter->frozen;
  }
}

/* Only a layer's first output can be a feature, so one whose others the head reads is in the head. */
static bool belongs_in_head(const cutter *c, const nntc_node *node) {
  bool belongs =
      !node->readers.count || nntc_node_label(node) || !(node->inputs.count || nntc_node_is_model_input(node));
  for (size_t i = 0; i < node->inputs.count; i++) belongs |= c->of[node->inputs.items[i].node].is_in_head;
  for (size_t i = 0; i < node->readers.count; i++) {
    belongs |= node->readers.items[i].output && c->of[node->readers.items[i].node].is_in_head;
  }
  return belongs;
}

static void grow_head(const cutter *c) {
  const nntc_network *network = c->network;
  for (bool grows = true; grows;) {
    grows = false;
    for (const size_t *at = network->order.items; at < network->order.items + network->order.count; at++) {
      if (c->of[*at].is_in_head || !belongs_in_head(c, &network->nodes.items[*at])) continue;
      grows = c->of[*at].is_in_head = true;
    }
  }
}

/* Marks the outputs of the backbone, and says whether the cut is possible and spares any weights. */
static bool find_features(const cutter *c) {
  const nntc_network *network = c->network;
  bool is_worthwhile = false;
  for (size_t i = 0; i < network->nodes.count; i++) {
    const nntc_node *node = &network->nodes.items[i];
    node_facts *facts = &c->of[i];
    if (facts->is_in_head && nntc_node_is_model_input(node)) return false;
    if (facts->is_in_head != c->of[node->owner].is_in_head) return false;
    /* The head runs in floats. */
    if (facts->is_in_head && facts->has_weights && !node->common.trainable && c->whole->integer.type) return false;
    is_worthwhile |= !facts->is_in_head && facts->has_weights;
    for (size_t r = 0; !facts->is_in_head && r < node->readers.count; r++) {
      facts->is_feature |= c->of[node->readers.items[r].node].is_in_head;
    }
  }
  return is_worthwhile;
}

static nntc_status as_input(const cutter *c, size_t index, nntc_node *node) {
  const nntc_layer_type *type = &nntc_source_layers[NNTC_INPUT_ROW];
  *node = (nntc_node){node->name,
                      node->section,
                      type,
                      nntc_region_allocate(c->region, 1, type->config_size),
                      .common.input_shape = {&c->whole->sample_shapes[index], 1},
                      .readers = node->readers,
                      .outputs_read = 1,
                      .owner = index};
  return node->config ? NNTC_OK : NNTC_NO_MEMORY;
}

static nntc_status renumber_inputs(const cutter *c, nntc_node *node) {
  if (!node->inputs.count) return NNTC_OK;
  node->inputs.items = nntc_region_copy(c->region, node->inputs.items, node->inputs.count * sizeof(nntc_connection));
  if (!node->inputs.items) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < node->inputs.count; i++) node->inputs.items[i].node = c->of[node->inputs.items[i].node].index;
  return NNTC_OK;
}

/* Readers keep their old numbers, since lowering only counts them. */
static nntc_status add_node(const cutter *c, size_t index, bool is_head, nntc_network *half) {
  const size_t place = c->of[index].index = half->nodes.count;
  nntc_node node = c->network->nodes.items[index];
  if (is_head && c->of[index].is_feature) NNTC_TRY(as_input(c, index, &node));
  if (is_head) node.input_port = half->inputs.count;
  NNTC_TRY(renumber_inputs(c, &node));
  NNTC_TRY(NNTC_APPEND(c->region, &half->nodes, node));
  NNTC_TRY(NNTC_APPEND(c->region, &half->order, place));
  if (c->of[index].is_feature) NNTC_TRY(NNTC_APPEND(c->region, is_head ? &half->inputs : &half->outputs, place));
  return nntc_name_index_add(&half->by_name, c->region, node.name, place);
}

static nntc_status make_half(const cutter *c, bool is_head, nntc_blueprint *half) {
  const nntc_network *network = c->network;
  *half = *c->whole;
  half->network = (nntc_network){.label_count = is_head ? network->label_count : 0};
  half->parameters.region = c->region;
  half->sample_shapes = NULL;
  if (is_head) half->integer = (nntc_integer_setup){0};
  for (const size_t *at = network->order.items; at < network->order.items + network->order.count; at++) {
    const bool is_in = is_head ? c->of[*at].is_in_head || c->of[*at].is_feature : !c->of[*at].is_in_head;
    if (is_in) NNTC_TRY(add_node(c, *at, is_head, &half->network));
  }
  for (size_t i = 0; i < half->network.nodes.count; i++) {
    size_t *owner = &half->network.nodes.items[i].owner;
    *owner = c->of[*owner].index;
  }
  const nntc_node_list *ends = is_head ? &network->outputs : &network->inputs;
  for (size_t i = 0; i < ends->count; i++) {
    NNTC_TRY(
        NNTC_APPEND(c->region, is_head ? &half->network.outputs : &half->network.inputs, c->of[ends->items[i]].index));
  }
  return NNTC_OK;
}

nntc_status nntc_cut_in_halves(nntc_blueprint *whole, nntc_region *region, nntc_halves *halves, bool *is_cut) {
  const cutter c = {whole, &whole->network, region, NNTC_NEW(region, node_facts, whole->network.nodes.count)};
  nntc_program *draft;
  if (!c.of) return NNTC_NO_MEMORY;
  NNTC_TRY(nntc_program_draft(whole, NNTC_PHASE_PREDICT, whole->settings.model.batch_size,
                              (nntc_variant){.is_trial = true}, &draft));
  find_unsteady_layers(&c, &draft->graph);
  nntc_program_destroy(draft);
  grow_head(&c);
  *is_cut = find_features(&c) && (!whole->integer.type || whole->integer.frozen_only);
  if (!*is_cut) return NNTC_OK;
  NNTC_TRY(make_half(&c, false, &halves->backbone));
  return make_half(&c, true, &halves->head);
}

/* Each node that computes on the inputs is a layer, and so is each fused group. A node that only moves elements joins
 * the layer before it, and one that prepares weights or shapes joins the first layer that needs it. */
#include <stdio.h>

#include "base/text.h"
#include "nntrainer-c/frontends/onnx/patterns.h"

#define NO_LAYER SIZE_MAX

const char *nntc_onnx_unique_name(nntc_region *region, nntc_name_index *taken, const char *name, size_t position) {
  const char *unique = name;
  /* Going on from the count of names keeps the search short, however many share one. */
  for (size_t number = 2; nntc_name_index_find(taken, unique, &(size_t){0});
       number = number < 9 ? number + 1 : number + taken->count) {
    char digits[24];
    (void)snprintf(digits, sizeof digits, "%zu", number);
    unique = nntc_region_join(region, name, "_", digits);
    if (!unique) return NULL;
  }
  return nntc_name_index_add(taken, region, unique, position) == NNTC_OK ? unique : NULL;
}

static bool varies(const nntc_onnx_model *model, const nntc_onnx_node *node) {
  for (size_t i = 0; i < node->output_count; i++) {
    if (model->symbols.items[node->outputs[i]].varies) return true;
  }
  return false;
}

/* The first weight that a node reads, at once or behind a few nodes such as Transpose. */
static const nntc_onnx_symbol *weight_of(const nntc_onnx_model *model, const nntc_onnx_node *node) {
  enum { MAX_DEPTH = 6 };
  for (size_t in = 0; in < node->input_count; in++) {
    const nntc_onnx_symbol *symbol = nntc_onnx_input_of(model, node, in);
    for (int depth = 0; depth < MAX_DEPTH && !symbol->varies && symbol->producer && symbol->producer->op->only_moves;
         depth++) {
      symbol = nntc_onnx_input_of(model, symbol->producer, 0);
    }
    if (symbol->parameter && symbol->role != NNTC_ROLE_STATISTIC) return symbol;
  }
  return NULL;
}

static bool only_moves(const nntc_onnx_model *model, const nntc_onnx_node *node) {
  const bool moves = node->op->only_moves || nntc_onnx_node_is(node, "Cast") || nntc_onnx_node_is(node, "CastLike");
  return moves && !node->match && !nntc_onnx_node_is(node, "Concat") && nntc_onnx_input_of(model, node, 0)->varies;
}

static bool starts_layer(const nntc_onnx_model *model, const nntc_onnx_node *node) {
  return !node->root && varies(model, node) && !only_moves(model, node);
}

/* Returns whether neither of the layers around this one is part of its module. */
static bool fills_module(const nntc_onnx_model *model, size_t position) {
  const char *module = model->order.items[position]->scope;
  for (int step = -1; step <= 1; step += 2) {
    size_t at = position + (size_t)step;
    while (at < model->order.count && !starts_layer(model, model->order.items[at])) at += (size_t)step;
    if (at < model->order.count && nntc_onnx_is_in_module(model->order.items[at], module)) return false;
  }
  return true;
}

/* A layer is named as its module, or else by its operator within that, or else as its node. */
static const char *name_of(nntc_onnx_model *model, size_t position, const char *type) {
  const nntc_onnx_node *node = model->order.items[position];
  const nntc_onnx_symbol *weight = weight_of(model, node);
  const char *ending = weight ? strrchr(weight->parameter, '.') : NULL;
  if (ending && ending != weight->parameter && (!strncmp(ending, ".weight", 7) || !strcmp(ending, ".bias"))) {
    return nntc_region_text(&model->region, weight->parameter, (size_t)(ending - weight->parameter));
  }
  if (ending && nntc_ends_with(ending, "_weight")) {
    return nntc_region_text(&model->region, weight->parameter, strlen(weight->parameter) - strlen("_weight"));
  }
  const bool has_prefix = strncmp(node->name, "node_", strlen("node_")) == 0 && node->name[strlen("node_")];
  if (!node->scope && *node->name) return node->name + (has_prefix ? strlen("node_") : 0);
  if (node->scope && *node->scope && fills_module(model, position)) return node->scope;
  char *lower = nntc_region_text(&model->region, type, strlen(type));
  for (char *at = lower; at && *at; at++) *at = nntc_lower(*at);
  return lower && node->scope && *node->scope ? nntc_region_join(&model->region, node->scope, ".", lower) : lower;
}

static nntc_status add_layer(nntc_onnx_model *model, nntc_name_index *names, size_t position) {
  nntc_onnx_node *node = model->order.items[position];
  const char *type = node->match ? node->match->fusion->name : node->type;
  const char *name = name_of(model, position, type);
  node->layer = model->backbone.layers.count;
  node->ends_layer = true;
  if (name) name = nntc_onnx_unique_name(&model->region, names, name, node->layer);
  if (!name) return NNTC_NO_MEMORY;
  return NNTC_APPEND_FREEING(&model->region, &model->backbone.layers, (nntc_module_layer){name, type});
}

static nntc_status assign_layer(nntc_onnx_model *model, nntc_name_index *names, size_t position) {
  nntc_onnx_node *node = model->order.items[position];
  node->layer = NO_LAYER;
  if (starts_layer(model, node)) return add_layer(model, names, position);
  if (node->root || !varies(model, node)) return NNTC_OK;
  const nntc_onnx_node *before = nntc_onnx_input_of(model, node, 0)->producer;
  if (before) node->layer = before->layer;
  return NNTC_OK;
}

nntc_status nntc_onnx_find_layers(nntc_onnx_model *model) {
  nntc_name_index names = {0};
  for (size_t i = 0; i < model->order.count; i++) NNTC_TRY(assign_layer(model, &names, i));
  if (!model->backbone.layers.count) {
    NNTC_TRY(NNTC_APPEND(&model->region, &model->backbone.layers, (nntc_module_layer){"identity", "Identity"}));
  }
  /* Readers come later, so they have their layers by the time that a node takes the first of them. */
  size_t *first_readers = NNTC_NEW(&model->region, size_t, model->nodes.count);
  if (!first_readers) return NNTC_NO_MEMORY;
  for (size_t i = model->order.count; i--;) {
    nntc_onnx_node *node = model->order.items[i];
    const size_t reader = first_readers[node - model->nodes.items];
    if (node->root) node->layer = node->root->layer;
    if (node->layer == NO_LAYER) node->layer = reader ? reader - 1 : model->backbone.layers.count - 1;
    for (size_t in = 0; in < node->input_count; in++) {
      const nntc_onnx_node *producer = nntc_onnx_input_of(model, node, in)->producer;
      if (producer) first_readers[producer - model->nodes.items] = node->layer + 1;
    }
  }
  return NNTC_OK;
}

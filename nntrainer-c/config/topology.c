/* Connects the nodes, sorts them, and finds the model's inputs, outputs and losses. */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "layers/activation.h"
#include "nntrainer-c/config/network.h"

/* "name" or "name(0)". */
static nntc_status find_node(const nntc_network *network, const char *connection, nntc_region *region, size_t *node) {
  const size_t length = strcspn(connection, "(");
  char *name = nntc_region_text(region, connection, length);
  if (!name) return NNTC_NO_MEMORY;
  name = nntc_trim(name);
  if (!nntc_name_index_find(&network->by_name, name, node)) {
    nntc_suggestion suggestion = {.unknown = name};
    for (size_t i = 0; i < network->nodes.count; i++) nntc_suggestion_offer(&suggestion, network->nodes.items[i].name);
    return nntc_fail_unknown("layer", &suggestion);
  }
  if (!connection[length] || strcmp(connection + length, "(0)") == 0) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_MODEL, "there is no '%s': layer '%s' has only output 0", connection, name);
}

static nntc_status add_edge(nntc_network *network, size_t from, size_t to, nntc_region *region) {
  nntc_node *source = &network->nodes.items[from], *reader = &network->nodes.items[to];
  if (source->type->label) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "it reads the loss layer '%s', which must be an output of the model",
                     source->name);
  }
  NNTC_TRY(NNTC_APPEND(region, &reader->inputs, from));
  return NNTC_APPEND(region, &source->readers, to);
}

static nntc_status add_listed_edges(nntc_network *network, size_t index, nntc_region *region) {
  const nntc_node *node = &network->nodes.items[index];
  const nntc_texts *listed = &node->common.input_layers;
  if (listed->count > 1 && !node->type->takes_many_inputs) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "%s takes one input, not %zu", node->type->name, listed->count);
  }
  for (size_t i = 0, from; i < listed->count; i++) {
    NNTC_TRY(find_node(network, listed->items[i], region, &from));
    NNTC_TRY(add_edge(network, from, index, region));
  }
  return NNTC_OK;
}

static nntc_status connect_node(nntc_network *network, size_t index, nntc_region *region) {
  const nntc_node *node = &network->nodes.items[index];
  const size_t listed = node->common.input_layers.count, shapes = node->common.input_shape.count;
  if (shapes && shapes != (listed ? listed : 1)) {
    return nntc_blame(NNTC_FAIL(NNTC_BAD_MODEL, "give one shape for each input, written like 3:32:32"), node->section,
                      "input_shape");
  }
  if (listed) return nntc_blame(add_listed_edges(network, index, region), node->section, "input_layers");
  if (shapes) return NNTC_OK;
  if (index && node->type != &nntc_layer_input) {
    return nntc_blame(add_edge(network, index - 1, index, region), node->section, NULL);
  }
  return nntc_blame(NNTC_FAIL(NNTC_BAD_MODEL, "a model input needs the key 'input_shape'"), node->section, NULL);
}

typedef enum { UNSEEN, ON_PATH, FINISHED } visit_state;

typedef struct {
  size_t node, next_reader;
} path_step;

static nntc_status fail_cycle(const nntc_network *network, const path_step *path, size_t depth, size_t again) {
  char names[NNTC_MESSAGE_BYTES / 2] = "";
  size_t start = 0;
  while (path[start].node != again) start++;
  for (size_t i = start; i < depth; i++) {
    const size_t used = strlen(names);
    (void)snprintf(names + used, sizeof names - used, "%s -> ", network->nodes.items[path[i].node].name);
  }
  const nntc_node *node = &network->nodes.items[again];
  return nntc_blame(NNTC_FAIL(NNTC_BAD_MODEL, "the layers form a cycle: %s%s", names, node->name), node->section,
                    node->common.input_layers.count ? "input_layers" : NULL);
}

/* NNTrainer's order, on which the order of inputs and labels depends: a depth-first search along readers, reversed.
 * Parallel branches therefore come out last declared first. */
static nntc_status sort_nodes(nntc_network *network, nntc_region *region) {
  const size_t count = network->nodes.count;
  visit_state *states = NNTC_NEW(region, visit_state, count);
  path_step *path = NNTC_NEW(region, path_step, count);
  network->order = (nntc_node_list){NNTC_NEW(region, size_t, count), count, count};
  if (!states || !path || !network->order.items) return NNTC_NO_MEMORY;

  for (size_t root = 0, unplaced = count; root < count; root++) {
    if (states[root] != UNSEEN) continue;
    path[0] = (path_step){root, 0};
    for (size_t depth = 1; depth;) {
      path_step *step = &path[depth - 1];
      const nntc_node_list *readers = &network->nodes.items[step->node].readers;
      states[step->node] = ON_PATH;
      if (step->next_reader == readers->count) {
        states[step->node] = FINISHED;
        network->order.items[--unplaced] = step->node;
        depth--;
        continue;
      }
      const size_t reader = readers->items[step->next_reader++];
      if (states[reader] == ON_PATH) return fail_cycle(network, path, depth, reader);
      if (states[reader] == UNSEEN) path[depth++] = (path_step){reader, 0};
    }
  }
  return NNTC_OK;
}

/* Cross-entropy works on logits, so it takes the place of the final activation. */
static nntc_status add_loss(nntc_node *node, nntc_loss_choice loss) {
  if (loss == NNTC_LOSS_MSE) node->added_loss = &nntc_layer_mse;
  if (loss != NNTC_LOSS_CROSS) return NNTC_OK;
  const int activation = node->common.activation;
  if (node->common.flatten || (activation != NNTC_SOFTMAX && activation != NNTC_SIGMOID)) {
    return NNTC_FAIL(NNTC_BAD_MODEL,
                     "no layer reads this one, so it is an output, and loss = cross needs it to end in "
                     "activation = softmax or sigmoid");
  }
  node->added_loss = activation == NNTC_SOFTMAX ? &nntc_layer_cross_softmax : &nntc_layer_cross_sigmoid;
  node->common.activation = NNTC_IDENTITY;
  return NNTC_OK;
}

/* Puts the nodes into the order of the listing, which must name each of them once. */
static nntc_status reorder(const nntc_network *network, const nntc_texts *listing, const char *what, size_t *nodes,
                           size_t count, nntc_region *region) {
  for (size_t i = 0, node; i < listing->count; i++) {
    NNTC_TRY(find_node(network, listing->items[i], region, &node));
    size_t at = i;
    while (at < count && nodes[at] != node) at++;
    if (at >= count) return NNTC_FAIL(NNTC_BAD_MODEL, "'%s' is listed twice, or is not %s", listing->items[i], what);
    nodes[at] = nodes[i];
    nodes[i] = node;
  }
  if (!listing->count || listing->count == count) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_MODEL, "'%s' is %s, so it must be listed", network->nodes.items[nodes[listing->count]].name,
                   what);
}

static nntc_status find_ends(nntc_network *network, const nntc_settings *settings, nntc_region *region) {
  for (size_t i = 0; i < network->order.count; i++) {
    const size_t index = network->order.items[i];
    nntc_node *node = &network->nodes.items[index];
    if (!node->inputs.count) NNTC_TRY(NNTC_APPEND(region, &network->inputs, index));
    if (node->readers.count) continue;
    if (!node->type->label) NNTC_TRY(nntc_blame(add_loss(node, settings->model.loss), node->section, NULL));
    if (nntc_node_label(node)) NNTC_TRY(NNTC_APPEND(region, &network->outputs, index));
  }
  network->label_count = network->outputs.count;
  for (size_t i = 0; i < network->order.count; i++) {
    const nntc_node *node = &network->nodes.items[network->order.items[i]];
    if (node->readers.count || nntc_node_label(node)) continue;
    NNTC_TRY(NNTC_APPEND(region, &network->outputs, network->order.items[i]));
  }
  return NNTC_OK;
}

/* The sorted order surprises people, and files that fit either way would be swapped without a sign. */
static void report_order(const nntc_network *network, const size_t *nodes, size_t count, const char *what,
                         const char *key, const nntc_context *context) {
  char names[NNTC_MESSAGE_BYTES / 2] = "";
  bool as_declared = true;
  for (size_t i = 0; i < count; i++) {
    const size_t used = strlen(names);
    (void)snprintf(names + used, sizeof names - used, "%s%s", i ? ", " : "", network->nodes.items[nodes[i]].name);
    as_declared &= !i || nodes[i - 1] < nodes[i];
  }
  if (!as_declared) nntc_log(context, "%s are taken in the order %s; [Model] %s sets another", what, names, key);
}

nntc_status nntc_network_connect(nntc_network *network, const nntc_settings *settings, nntc_region *region) {
  for (size_t i = 0; i < network->nodes.count; i++) NNTC_TRY(connect_node(network, i, region));
  NNTC_TRY(sort_nodes(network, region));
  NNTC_TRY(find_ends(network, settings, region));
  const nntc_model_config *model = &settings->model;
  if (!model->input_layers.count) {
    report_order(network, network->inputs.items, network->inputs.count, "inputs", "input_layers", region->context);
  }
  if (!model->label_layers.count) {
    report_order(network, network->outputs.items, network->label_count, "labels", "label_layers", region->context);
  }
  NNTC_TRY(nntc_blame(
      reorder(network, &model->input_layers, "a model input", network->inputs.items, network->inputs.count, region),
      settings->model_section, "input_layers"));
  return nntc_blame(reorder(network, &model->label_layers, "an output with a loss", network->outputs.items,
                            network->label_count, region),
                    settings->model_section, "label_layers");
}

/* Connects the nodes, sorts them, and finds the model's inputs, outputs and losses. */
#include <string.h>

#include "base/text.h"
#include "layers/activation.h"
#include "layers/lengths.h"
#include "nntrainer-c/frontends/ini/imported.h"
#include "nntrainer-c/frontends/ini/lint.h"
#include "nntrainer-c/frontends/ini/network.h"

enum { MAX_CONNECTIONS = 200000 };

nntc_status nntc_network_find(const nntc_network *network, const char *name, size_t *node) {
  if (nntc_name_index_find(&network->by_name, name, node)) return NNTC_OK;
  nntc_suggestion suggestion = {.unknown = name};
  for (size_t i = 0; i < network->nodes.count; i++) nntc_suggestion_offer(&suggestion, network->nodes.items[i].name);
  return nntc_fail_unknown("layer", &suggestion);
}

/* In NNTrainer a layer's activation and flattening are layers of their own, and the last of them gives its output. */
static bool find_realized(const nntc_network *network, char *name, size_t *index) {
  char *slash = strrchr(name, '/');
  if (!slash || nntc_name_index_find(&network->by_name, name, index)) return false;
  *slash = '\0';
  const bool exists = nntc_name_index_find(&network->by_name, name, index);
  *slash = '/';
  if (!exists) return false;
  const nntc_node *node = &network->nodes.items[*index];
  if (node->common.flatten) return nntc_same_name(slash, "/flatten_realized");
  return nntc_section_find(node->section, "activation") && nntc_same_name(slash, "/activation_realized");
}

/* Parses "name" or "name(1)". */
static nntc_status find_connection(const nntc_network *network, const char *text, nntc_region *region,
                                   nntc_connection *connection) {
  const size_t length = strlen(text);
  char *name = nntc_region_text(region, text, length);
  if (!name) return NNTC_NO_MEMORY;
  char *number = strchr(name, '(');
  int64_t output = 0;
  if (number) {
    const bool is_closed = name[length - 1] == ')';
    *number++ = name[length - 1] = '\0';
    if (!is_closed || !nntc_parse_integer(nntc_trim(number), &output) || output < 0 || output > INT32_MAX) {
      return NNTC_FAIL(NNTC_BAD_MODEL, "'%s' is neither a name nor a name with an output, such as fc(0)", text);
    }
  }
  connection->output = (size_t)output;
  name = nntc_trim(name);
  return find_realized(network, name, &connection->node) ? NNTC_OK
                                                         : nntc_network_find(network, name, &connection->node);
}

static nntc_status add_reader(nntc_network *network, nntc_connection from, size_t to, nntc_region *region) {
  nntc_node *source = &network->nodes.items[from.node];
  if (source->type->label) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "it reads the loss layer '%s', which must be an output of the model",
                     source->name);
  }
  const size_t outputs_read = nntc_max_bytes(source->outputs_read, from.output + 1);
  network->connection_count += nntc_max_bytes(outputs_read - source->outputs_read, 1);
  if (network->connection_count > MAX_CONNECTIONS) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "too many connections: the limit is %d in all", MAX_CONNECTIONS);
  }
  source->outputs_read = outputs_read;
  return NNTC_APPEND(region, &source->readers, (nntc_connection){to, from.output});
}

static nntc_status add_edge(nntc_network *network, nntc_connection from, size_t to, nntc_region *region) {
  NNTC_TRY(add_reader(network, from, to, region));
  return NNTC_APPEND(region, &network->nodes.items[to].inputs, from);
}

static nntc_status connect_lengths(nntc_network *network, size_t index, nntc_region *region) {
  nntc_node *node = &network->nodes.items[index];
  const nntc_entry *entry = nntc_section_find(node->section, "lengths");
  node->has_lengths = entry && nntc_layer_takes_lengths(node->type);
  if (!node->has_lengths) return NNTC_OK;
  NNTC_TRY(find_connection(network, entry->value, region, &node->lengths));
  return add_reader(network, node->lengths, index, region);
}

static nntc_status add_listed_edges(nntc_network *network, size_t index, nntc_region *region) {
  const nntc_node *node = &network->nodes.items[index];
  const nntc_texts *listed = &node->common.input_layers;
  if (node->type->needs_no_input) return NNTC_FAIL(NNTC_BAD_MODEL, "%s takes no input", node->type->name);
  NNTC_TRY(nntc_check_input_count(node->type, listed->count));
  for (size_t i = 0; i < listed->count; i++) {
    nntc_connection from;
    NNTC_TRY(find_connection(network, listed->items[i], region, &from));
    NNTC_TRY(add_edge(network, from, index, region));
  }
  return NNTC_OK;
}

/* Its input nodes stand just before it. */
static nntc_status connect_imported_inputs(nntc_network *network, size_t index, nntc_region *region) {
  const size_t count = nntc_backbone_of(network->nodes.items[index].imported)->inputs.count;
  for (size_t i = index - count; i < index; i++) NNTC_TRY(add_edge(network, (nntc_connection){i}, index, region));
  return NNTC_OK;
}

static nntc_status connect_imported_outputs(nntc_network *network, const nntc_document *document, nntc_region *region) {
  for (size_t index = 0, count = network->nodes.count; index < count; index++) {
    const nntc_node *node = &network->nodes.items[index];
    if (node->type != &nntc_imported_layer || node->readers.count) continue;
    const size_t first = network->nodes.count;
    NNTC_TRY(nntc_add_imported_outputs(network, index, document, region));
    for (size_t i = first; i < network->nodes.count; i++) {
      NNTC_TRY(add_edge(network, (nntc_connection){index, i - first}, i, region));
    }
  }
  return NNTC_OK;
}

/* Returns the node that an entry of [Model] input_layers or label_layers means, or SIZE_MAX. */
static size_t port_node(const nntc_network *network, nntc_connection listed, bool is_input) {
  const nntc_node *node = &network->nodes.items[listed.node];
  if (node->type != &nntc_imported_layer) return listed.output ? SIZE_MAX : listed.node;
  if (listed.output >= (is_input ? node->inputs.count : node->readers.count)) return SIZE_MAX;
  const size_t port = (is_input ? node->inputs.items : node->readers.items)[listed.output].node;
  return network->nodes.items[port].imported == node->imported ? port : SIZE_MAX;
}

/* Of the outputs of imported networks, label_layers picks those that take the loss. */
static nntc_status choose_imported_labels(nntc_network *network, const nntc_texts *listing, nntc_region *region) {
  for (size_t i = 0; listing->count && i < network->nodes.count; i++) {
    network->nodes.items[i].skips_loss = network->nodes.items[i].type == &nntc_imported_output_layer;
  }
  for (size_t i = 0; network->has_imports && i < listing->count; i++) {
    nntc_connection listed;
    NNTC_TRY(find_connection(network, listing->items[i], region, &listed));
    const size_t node = port_node(network, listed, false);
    if (node != SIZE_MAX) network->nodes.items[node].skips_loss = false;
  }
  return NNTC_OK;
}

static nntc_status connect_node(nntc_network *network, size_t index, nntc_region *region) {
  const nntc_node *node = &network->nodes.items[index];
  if (node->type == &nntc_imported_layer && !node->imported->is_fed) {
    return connect_imported_inputs(network, index, region);
  }
  const size_t listed = node->common.input_layers.count, shapes = node->common.input_shape.count;
  NNTC_TRY(nntc_locate_error(connect_lengths(network, index, region), node->section, "lengths"));
  if (shapes && shapes != (listed ? listed : 1)) {
    return nntc_locate_error(NNTC_FAIL(NNTC_BAD_MODEL, "give one shape for each input, written like 3:32:32"),
                             node->section, "input_shape");
  }
  if (listed) return nntc_locate_error(add_listed_edges(network, index, region), node->section, "input_layers");
  NNTC_TRY(nntc_locate_error(nntc_check_input_count(node->type, 1), node->section, NULL));
  if (shapes || node->type->needs_no_input) return NNTC_OK;
  if (!index) {
    return nntc_locate_error(NNTC_FAIL(NNTC_BAD_MODEL, "a model input needs the key 'input_shape'"), node->section,
                             NULL);
  }
  if (node->type == &nntc_source_layers[NNTC_INPUT_ROW]) {
    nntc_warn(region->context, "[%s] has no input_shape, so it is no model input, and reads '%s'", node->name,
              node[-1].name);
  }
  return nntc_locate_error(add_edge(network, (nntc_connection){index - 1}, index, region), node->section, NULL);
}

static nntc_status resolve_shared_from(const nntc_network *network, size_t index) {
  nntc_node *node = &network->nodes.items[index];
  node->owner = index;
  return node->common.shared_from ? nntc_network_find(network, node->common.shared_from, &node->owner) : NNTC_OK;
}

/* Follows the shared_from keys to one that is its own, which NNTrainer lets the first step of a loop be by naming
 * itself. */
static nntc_status find_owner(const nntc_network *network, size_t index) {
  nntc_node *nodes = network->nodes.items;
  size_t last = index;
  for (size_t hops = 0; nodes[last].owner != last; last = nodes[last].owner) {
    if (hops++ == network->nodes.count) {
      return NNTC_FAIL(NNTC_BAD_MODEL, "the layers share from each other in a circle");
    }
  }
  for (size_t at = index, next; at != last; at = next) {
    next = nodes[at].owner;
    nodes[at].owner = last;
  }
  const nntc_node *node = &nodes[index], *owner = &nodes[last];
  const bool is_tied_head = owner->type == nntc_embedding_layers && node->type == nntc_dense_layers;
  if (is_tied_head && !((const nntc_weight_config *)node->config)->disable_bias) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "the embedding '%s' has no bias to share; set disable_bias = true", owner->name);
  }
  if (owner->type != node->type && !is_tied_head) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "'%s' has the type %s", owner->name, owner->type->name);
  }
  if (owner->common.trainable == node->common.trainable) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_MODEL, "'%s' differs in trainable, but their weights are the same", owner->name);
}

/* NNTrainer puts a layer right behind each output that has several readers, so it comes to those readers first. */
static nntc_status order_readers(nntc_node *node, nntc_region *region) {
  if (node->outputs_read < 2) return NNTC_OK;
  const size_t count = node->readers.count;
  const nntc_connection *listed = nntc_region_copy(region, node->readers.items, count * sizeof *listed);
  struct {
    size_t readers, place;
  } *of = nntc_region_allocate(region, node->outputs_read, sizeof *of);
  if (!listed || !of) return NNTC_NO_MEMORY;
  size_t place = 0;
  for (size_t i = 0; i < count; i++) of[listed[i].output].readers++;
  for (size_t output = 0; output < node->outputs_read; output++) {
    of[output].place = place;
    if (of[output].readers > 1) place += of[output].readers;
  }
  for (size_t i = 0; i < count; i++) {
    const size_t output = listed[i].output;
    node->readers.items[of[output].readers > 1 ? of[output].place++ : place++] = listed[i];
  }
  return NNTC_OK;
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
    nntc_list_item(names, sizeof names, " -> ", network->nodes.items[path[i].node].name);
  }
  const nntc_node *node = &network->nodes.items[again];
  return nntc_locate_error(NNTC_FAIL(NNTC_BAD_MODEL, "the layers form a cycle: %s -> %s", names, node->name),
                           node->section, node->common.input_layers.count ? "input_layers" : NULL);
}

/* Sorts the nodes in NNTrainer's order, on which the order of inputs and labels depends: a depth-first search along
 * readers, reversed. Parallel branches therefore come out last declared first. */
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
      const nntc_node *node = &network->nodes.items[step->node];
      states[step->node] = ON_PATH;
      if (step->next_reader == node->readers.count) {
        states[step->node] = FINISHED;
        network->order.items[--unplaced] = step->node;
        network->nodes.items[step->node].rank = unplaced;
        depth--;
        continue;
      }
      const size_t reader = node->readers.items[step->next_reader++].node;
      if (states[reader] == ON_PATH) return fail_cycle(network, path, depth, reader);
      if (states[reader] == UNSEEN) path[depth++] = (path_step){reader, 0};
    }
  }
  return NNTC_OK;
}

/* Cross-entropy works on logits, so it takes the place of the final activation. Null if there is none to take. */
static const nntc_layer_type *take_over_activation(nntc_node *node) {
  const int activation = node->common.activation;
  if (node->common.flatten || (activation != NNTC_SOFTMAX && activation != NNTC_SIGMOID)) return NULL;
  node->common.activation = NNTC_IDENTITY;
  return &nntc_loss_layers[activation == NNTC_SOFTMAX ? NNTC_CROSS_SOFTMAX_ROW : NNTC_CROSS_SIGMOID_ROW];
}

static bool is_followed_by_input(const nntc_network *network, const nntc_node *node) {
  return node + 1 < network->nodes.items + network->nodes.count && nntc_node_is_model_input(node + 1);
}

/* A layer that is unread only because the next has an input_shape is more likely a mistake than a second output. */
static bool may_take_logits(const nntc_network *network, const nntc_node *node) {
  return !nntc_last_activated(network, node) && !is_followed_by_input(network, node);
}

static nntc_status add_loss(nntc_network *network, nntc_node *node, const nntc_settings *settings) {
  const nntc_loss_choice loss = settings->model.loss;
  if (node->type == &nntc_loss_layers[NNTC_CROSS_ROW]) {
    nntc_node *source = node->inputs.count ? &network->nodes.items[node->inputs.items[0].node] : NULL;
    node->type = source && source->readers.count == 1 ? take_over_activation(source) : NULL;
    if (node->type) return NNTC_OK;
    return NNTC_FAIL(NNTC_BAD_MODEL,
                     "it must be the only reader of a layer that ends in activation = softmax or sigmoid");
  }
  if (node->type->label || loss == NNTC_LOSS_NONE || node->skips_loss) return NNTC_OK;
  if (node->imported && loss == NNTC_LOSS_CROSS) {
    node->absorbed_activation = node->imported->outputs[node->imported_port].activation;
    if (node->absorbed_activation == NNTC_SIGMOID) node->common.activation = NNTC_SIGMOID;
  }
  static const int rows[] = {[NNTC_LOSS_MSE] = NNTC_MSE_ROW,
                             [NNTC_LOSS_KLD] = NNTC_KLD_ROW,
                             [NNTC_LOSS_L1] = NNTC_L1_ROW,
                             [NNTC_LOSS_HUBER] = NNTC_HUBER_ROW};
  node->added_loss = loss == NNTC_LOSS_CROSS ? take_over_activation(node) : &nntc_loss_layers[rows[loss]];
  /* A program that was written for NNTrainer gives one-hot labels, for which a port of class indices has no room. */
  const bool allows_logits = !settings->document->is_nntrainer;
  if (!node->added_loss && allows_logits && may_take_logits(network, node)) {
    node->added_loss = &nntc_loss_layers[NNTC_CROSS_ROW];
  }
  if (node->added_loss) return NNTC_OK;
  nntc_error_set(
      "no layer reads this one, so it is an output, and loss = cross needs it to end in "
      "activation = softmax or sigmoid%s",
      allows_logits ? ", or in logits with no activation" : "");
  if (is_followed_by_input(network, node)) {
    nntc_error_append("the next layer's input_shape makes that a model input");
  }
  return NNTC_BAD_MODEL;
}

/* Puts the nodes into the order of the listing, which must name each of them once. */
static nntc_status reorder(const nntc_network *network, const nntc_texts *listing, bool of_inputs, size_t *nodes,
                           size_t count, nntc_region *region) {
  const char *what = of_inputs ? "a model input" : "an output with a loss";
  for (size_t i = 0; i < listing->count; i++) {
    nntc_connection listed;
    NNTC_TRY(find_connection(network, listing->items[i], region, &listed));
    const size_t node = port_node(network, listed, of_inputs);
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

/* NNTrainer's order of ports binds no model that imports a network. */
static size_t node_in_port_order(const nntc_network *network, size_t place) {
  return network->has_imports ? place : network->order.items[place];
}

static nntc_status find_inputs_and_outputs(nntc_network *network, const nntc_settings *settings, nntc_region *region) {
  for (size_t i = 0; i < network->order.count; i++) {
    const size_t index = node_in_port_order(network, i);
    nntc_node *node = &network->nodes.items[index];
    if (nntc_node_is_model_input(node)) NNTC_TRY(NNTC_APPEND(region, &network->inputs, index));
    if (node->readers.count) continue;
    NNTC_TRY(nntc_locate_error(add_loss(network, node, settings), node->section, NULL));
    if (nntc_node_label(node)) NNTC_TRY(NNTC_APPEND(region, &network->outputs, index));
  }
  network->label_count = network->outputs.count;
  for (size_t i = 0; i < network->order.count; i++) {
    const size_t index = node_in_port_order(network, i);
    const nntc_node *node = &network->nodes.items[index];
    if (!node->readers.count && !nntc_node_label(node)) NNTC_TRY(NNTC_APPEND(region, &network->outputs, index));
  }
  return NNTC_OK;
}

static bool is_in_declared_order(const size_t *nodes, size_t count) {
  for (size_t i = 1; i < count; i++) {
    if (nodes[i - 1] > nodes[i]) return false;
  }
  return true;
}

typedef struct {
  char text[NNTC_MESSAGE_BYTES / 4];
} name_list;

static name_list port_names(const nntc_network *network, bool of_inputs) {
  const size_t *nodes = of_inputs ? network->inputs.items : network->outputs.items;
  name_list names = {""};
  for (size_t i = 0; i < (of_inputs ? network->inputs.count : network->label_count); i++) {
    nntc_list_item(names.text, sizeof names.text, ", ", network->nodes.items[nodes[i]].name);
  }
  return names;
}

nntc_status nntc_check_port_order(const nntc_network *network, const nntc_settings *settings, bool uses_labels) {
  const bool of_inputs = network->has_ambiguous_inputs;
  if (settings->formulas.nntrainer & NNTC_DECLARED_ORDER) return NNTC_OK;
  if (!of_inputs && !(uses_labels && network->has_ambiguous_labels)) return NNTC_OK;
  const char *what = of_inputs ? "input" : "label";
  return nntc_locate_error(NNTC_FAIL(NNTC_BAD_MODEL,
                                     "set %s_layers to the order of the %ss: it could be that of the sections, or "
                                     "NNTrainer's, which is %s",
                                     what, what, port_names(network, of_inputs).text),
                           settings->model_section, NULL);
}

void nntc_log_port_order(const nntc_network *network, const nntc_context *context) {
  for (int of_inputs = 1; of_inputs >= 0; of_inputs--) {
    const char *what = of_inputs ? "input" : "label";
    if (!(of_inputs ? network->has_ambiguous_inputs : network->has_ambiguous_labels)) continue;
    nntc_warn(context, "%ss are taken in the order %s, as in NNTrainer; [Model] %s_layers sets another", what,
              port_names(network, of_inputs).text, what);
  }
}

nntc_status nntc_network_connect(nntc_network *network, const nntc_settings *settings, nntc_region *region) {
  for (size_t i = 0; i < network->nodes.count; i++) {
    NNTC_TRY(connect_node(network, i, region));
    NNTC_TRY(nntc_locate_error(resolve_shared_from(network, i), network->nodes.items[i].section, "shared_from"));
  }
  NNTC_TRY(connect_imported_outputs(network, settings->document, region));
  NNTC_TRY(nntc_locate_error(choose_imported_labels(network, &settings->model.label_layers, region),
                             settings->model_section, "label_layers"));
  for (size_t i = 0; i < network->nodes.count; i++) {
    NNTC_TRY(nntc_locate_error(find_owner(network, i), network->nodes.items[i].section, "shared_from"));
    NNTC_TRY(order_readers(&network->nodes.items[i], region));
  }
  NNTC_TRY(sort_nodes(network, region));
  NNTC_TRY(find_inputs_and_outputs(network, settings, region));
  const nntc_model_config *model = &settings->model;
  network->has_ambiguous_inputs =
      !model->input_layers.count && !is_in_declared_order(network->inputs.items, network->inputs.count);
  network->has_ambiguous_labels =
      !model->label_layers.count && !is_in_declared_order(network->outputs.items, network->label_count);
  if (settings->formulas.nntrainer & NNTC_DECLARED_ORDER) nntc_log_port_order(network, region->context);
  NNTC_TRY(nntc_locate_error(
      reorder(network, &model->input_layers, true, network->inputs.items, network->inputs.count, region),
      settings->model_section, "input_layers"));
  NNTC_TRY(nntc_locate_error(
      reorder(network, &model->label_layers, false, network->outputs.items, network->label_count, region),
      settings->model_section, "label_layers"));
  for (size_t i = 0; i < network->inputs.count; i++) network->nodes.items[network->inputs.items[i]].input_port = i;
  for (size_t i = 0; i < network->outputs.count; i++) network->nodes.items[network->outputs.items[i]].output_port = i;
  return NNTC_OK;
}

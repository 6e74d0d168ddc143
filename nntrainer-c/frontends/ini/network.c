/* Turns each layer section into a node. */
#include "nntrainer-c/frontends/ini/network.h"

#include <string.h>

#include "base/text.h"
#include "layers/activation.h"
#include "nntrainer-c/frontends/ini/checksums.h"
#include "nntrainer-c/frontends/ini/imported.h"
#include "nntrainer-c/frontends/ini/lint.h"

/* Replaces the word `length` with 1, if the dimension that starts here is that word. */
static bool replace_length(char *dimension) {
  static const char word[] = "length";
  char *start = dimension + strspn(dimension, "[ \t");
  for (size_t i = 0; word[i]; i++) {
    if (nntc_lower(start[i]) != word[i]) return false;
  }
  const char *rest = start + strlen(word);
  rest += strspn(rest, "] \t");
  if (*rest && *rest != ':') return false;
  memset(start, ' ', strlen(word));
  start[0] = '1';
  return true;
}

static nntc_status parse_input_shape(const nntc_key *key, char *text, nntc_region *region, void *field) {
  unsigned lengths = replace_length(text); /* Bit 0 is for the last axis. */
  for (char *colon = strchr(text, ':'); colon; colon = strchr(colon + 1, ':')) {
    lengths = (lengths << 1) | replace_length(colon + 1);
  }
  nntc_shape *shape = field;
  NNTC_TRY(nntc_parse_shape_key(key, text, region, shape));
  for (int axis = shape->rank - 1; lengths; axis--) {
    if (!axis) return NNTC_FAIL(NNTC_BAD_MODEL, "the first of four dimensions is the batch, and cannot be length");
    if (lengths & 1) shape->dims[axis] = NNTC_LENGTH_DIMENSION;
    lengths >>= 1;
  }
  return NNTC_OK;
}

unsigned nntc_length_axes(const nntc_shape *input_shape) {
  unsigned axes = 0;
  for (int axis = 1; axis < input_shape->rank; axis++) {
    if (input_shape->dims[axis] == NNTC_LENGTH_DIMENSION) axes |= 1U << (axis - 1);
  }
  return axes;
}

static nntc_status parse_shapes_key(const nntc_key *key, char *text, nntc_region *region, void *field) {
  nntc_texts words;
  NNTC_TRY(nntc_parse_texts_key(key, text, region, &words));
  nntc_shapes *shapes = field;
  *shapes = (nntc_shapes){NNTC_NEW(region, nntc_shape, words.count), words.count};
  if (!shapes->items) return NNTC_NO_MEMORY;
  const nntc_key one_shape = {.parse = parse_input_shape};
  for (size_t i = 0; i < words.count; i++) {
    NNTC_TRY(nntc_key_assign(&one_shape, words.items[i], region, &shapes->items[i]));
  }
  return NNTC_OK;
}

static nntc_status parse_engine_key(const nntc_key *key, char *text, nntc_region *region, void *field) {
  if (nntc_same_name(text, "cpu")) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_MODEL, "the engine '%s' is not supported: layers run on the cpu", text);
}

const nntc_key nntc_common_keys[] = {
    {NNTC_KEY_TEXT(nntc_common_config, type), .required = true, NNTC_HELP("One of the layer types below.")},
    {NNTC_KEY_TEXTS(nntc_common_config, input_layers),
     NNTC_HELP("The layers that it reads, where `name(1)` is a second output. Default: the section above.")},
    {NNTC_KEY(nntc_common_config, input_shape, parse_shapes_key),
     NNTC_HELP("C:H:W, where leading ones may be left out, and any may be the word `length`, which "
               "[varies](models.md#varying-lengths). Without input_layers it makes the layer a model input; "
               "with them it is checked. The first layer may [leave it out](data.md#the-inputs-shape).")},
    {NNTC_KEY_CHOICE(nntc_common_config, activation), NNTC_CHOICES(nntc_activation_names), .default_value = "none",
     NNTC_HELP("Applied to the output. softmax works along the width.")},
    {NNTC_KEY_BOOL(nntc_common_config, flatten), .default_value = "false",
     NNTC_HELP("Flattens the output to 1:1:C*H*W.")},
    {NNTC_KEY_BOOL(nntc_common_config, trainable), .default_value = "true",
     NNTC_HELP("false freezes the weights and running statistics. Gradients still pass through.")},
    {NNTC_KEY_TEXT(nntc_common_config, shared_from),
     NNTC_HELP(
         "Uses the weights of that layer, which has the same type and decides their keys. The gradients add up.")},
    {NNTC_KEY_BOOL(nntc_common_config, distribute), .default_value = "false",
     NNTC_HELP("Applies the layer to each row of 1:T:W by itself, with one set of weights. It turns flatten off.")},
    {NNTC_KEY_REAL(nntc_common_config, clip_grad_by_norm), .bounds = &nntc_non_negative,
     NNTC_HELP("Clips this layer's gradients by the joint norm of all layers that have the key.")},
    {NNTC_KEY_FORMAT(nntc_common_config, weight_dtype),
     NNTC_HELP(
         "The dtype of the matrix or filter. While that trains, it is fp32 in memory and is saved in this dtype.")},
    {NNTC_KEY_FORMAT(nntc_common_config, save_dtype),
     NNTC_HELP("The dtype in which the matrix or filter is saved. It overrides all other settings.")},
    {NNTC_KEY_BOOL(nntc_common_config, packed), .default_value = "true",
     NNTC_HELP("With false, its weights take the second dtype of model_tensor_type, not the first.")},
    {NNTC_KEY(nntc_common_config, engine, parse_engine_key), .default_value = "cpu", NNTC_HELP("Only cpu.")},
    {NNTC_KEY_REAL(nntc_common_config, loss_scale),
     NNTC_HELP("Has no effect: gradients are fp32 and need no scaling.")},
    {NNTC_KEY_REAL(nntc_common_config, loss), NNTC_HELP("Has no effect, as in NNTrainer.")},
    {NNTC_KEY_TEXT(nntc_common_config, name), NNTC_HELP("Has no effect: the section's name is the layer's.")},
    {0},
};

static nntc_status lower_case_name(const char *name, nntc_region *region, const char **lowered) {
  char *copy = nntc_region_text(region, name, strlen(name));
  if (!copy) return NNTC_NO_MEMORY;
  for (char *at = copy; *at; at++) {
    *at = nntc_lower(*at);
    if (nntc_is_digit(*at) || (*at >= 'a' && *at <= 'z') || (at > copy && strchr("-_./", *at))) continue;
    return NNTC_FAIL(NNTC_BAD_MODEL,
                     "a layer's name holds only letters, digits and -_./ and starts with a letter or digit");
  }
  *lowered = copy;
  return NNTC_OK;
}

static nntc_status find_type(const nntc_section *section, const nntc_context *context, const nntc_layer_type **type) {
  const nntc_entry *entry = nntc_section_find(section, "type");
  const nntc_status found = entry ? nntc_find_layer_type(context, entry->value, type) : NNTC_BAD_MODEL;
  if (found == NNTC_OK) return NNTC_OK;

  const char *reserved = nntc_reserved_name_like(section->name);
  if (reserved && !nntc_same_name(reserved, section->name)) {
    return nntc_locate_error(NNTC_FAIL(NNTC_BAD_MODEL, "it has no known layer type; did you mean [%s]?", reserved),
                             section, NULL);
  }
  if (entry && nntc_section_find(section, "path")) {
    nntc_error_append("datasets go in [train_set], [valid_set] and [test_set]");
  }
  if (entry) return nntc_locate_error(found, section, "type");
  const char *cause =
      section->line ? "the key 'type' is required" : "there is no such section, and a new layer needs a type";
  return nntc_locate_error(NNTC_FAIL(NNTC_BAD_MODEL, "%s", cause), section, NULL);
}

/* NNTrainer's manual offers the weight keys on every layer, so they are accepted where they mean nothing. */
static void report_unused_keys(const nntc_node *node, const nntc_context *context) {
  for (const nntc_key *key = nntc_weight_keys; key->name && !node->type->has_weight_keys; key++) {
    const nntc_entry *entry = nntc_section_find(node->section, key->name);
    if (!entry || nntc_key_find(node->type->keys, key->name) || nntc_same_name(entry->value, key->default_value)) {
      continue;
    }
    nntc_warn(context, "[%s] %s has no effect on a layer of type %s", node->name, key->name, node->type->name);
  }
  if (node->common.distribute && node->common.flatten) {
    nntc_warn(context, "[%s] flatten has no effect under distribute", node->name);
  }
}

static nntc_status parse_node(nntc_node *node, const nntc_section *section, nntc_region *region) {
  *node = (nntc_node){.section = section};
  NNTC_TRY(find_type(section, region->context, &node->type));
  NNTC_TRY(nntc_locate_error(lower_case_name(section->name, region, &node->name), section, NULL));
  node->config = nntc_region_allocate(region, 1, node->type->config_size);
  if (!node->config) return NNTC_NO_MEMORY;
  nntc_key weight_keys[NNTC_WEIGHT_KEY_COUNT + 1] = {0};
  for (size_t i = 0, kept = 0; i < NNTC_WEIGHT_KEY_COUNT; i++) {
    if (!nntc_key_find(node->type->keys, nntc_weight_keys[i].name)) weight_keys[kept++] = nntc_weight_keys[i];
  }
  const nntc_key_group groups[] = {
      {nntc_common_keys, &node->common},
      {node->type->keys, node->config},
      {weight_keys, node->type->has_weight_keys ? node->config : &(nntc_weight_config){0}}};
  NNTC_TRY(nntc_section_parse(section, groups, NNTC_COUNT(groups), region));
  report_unused_keys(node, region->context);
  node->common.flatten &= !node->common.distribute;

  if (node->type == &nntc_activation_layers[NNTC_ACTIVATION_ROW] && !nntc_section_find(section, "activation")) {
    return nntc_locate_error(NNTC_FAIL(NNTC_BAD_MODEL, "the key 'activation' is required"), section, NULL);
  }
  if (node->type->label && (node->common.activation != NNTC_IDENTITY || node->common.flatten)) {
    return nntc_locate_error(NNTC_FAIL(NNTC_BAD_MODEL, "a loss layer takes no activation and no flatten"), section,
                             NULL);
  }
  return NNTC_OK;
}

/* Returns the one layer that reads the node, besides any that count its steps, or else the node itself. */
static const nntc_node *only_reader(const nntc_network *network, const nntc_node *node) {
  const nntc_node *found = node;
  for (size_t i = 0; i < node->readers.count; i++) {
    const nntc_node *reader = &network->nodes.items[node->readers.items[i].node];
    if (reader->type == nntc_length_layers) continue;
    if (found != node) return node;
    found = reader;
  }
  return found;
}

int64_t nntc_count_indices(const nntc_network *network, const nntc_node *node) {
  int64_t count = 0;
  if (node->type == &nntc_source_layers[NNTC_INPUT_ROW]) node = only_reader(network, node);
  if (strcmp(node->type->name, "embedding") != 0) return 0;
  return nntc_parse_integer(nntc_section_find(node->section, "in_dim")->value, &count) ? count : 0;
}

static bool has_length(const nntc_node *node) {
  for (size_t i = 0; i < node->common.input_shape.count; i++) {
    if (nntc_length_axes(&node->common.input_shape.items[i])) return true;
  }
  return false;
}

static nntc_status check_max_length(const nntc_network *network, const nntc_settings *settings) {
  bool input_has_length = false;
  for (size_t i = 0; i < network->nodes.count; i++) {
    const nntc_node *node = &network->nodes.items[i];
    if (!has_length(node)) continue;
    input_has_length |= nntc_node_is_model_input(node);
    if (settings->model.max_length) continue;
    return nntc_locate_error(
        NNTC_FAIL(NNTC_BAD_MODEL, "length needs a limit: set [Model] max_length to the longest sequence"),
        node->section, "input_shape");
  }
  if (input_has_length || !settings->model.max_length) return NNTC_OK;
  return nntc_locate_error(NNTC_FAIL(NNTC_BAD_MODEL,
                                     "no input has a dimension that varies; write the word length in its input_shape, "
                                     "such as 1:length:32, or 1:1:length for token ids"),
                           settings->model_section, "max_length");
}

static nntc_status add_section(nntc_network *network, const nntc_section *section, nntc_settings *settings,
                               nntc_region *region) {
  nntc_node node = {.section = section};
  if (nntc_section_imports(section)) {
    NNTC_TRY(nntc_locate_error(lower_case_name(section->name, region, &node.name), section, NULL));
    return nntc_parse_imported(network, node, settings, region);
  }
  NNTC_TRY(parse_node(&node, section, region));
  NNTC_TRY(nntc_name_index_add(&network->by_name, region, node.name, network->nodes.count));
  return NNTC_APPEND(region, &network->nodes, node);
}

nntc_status nntc_network_parse(nntc_network *network, nntc_settings *settings, nntc_region *region) {
  const nntc_document *document = settings->document;
  *network = (nntc_network){0};
  NNTC_TRY(NNTC_RESERVE(region, &network->nodes, document->sections.count));
  for (size_t i = 0; i < document->sections.count; i++) {
    if (nntc_section_is_reserved(&document->sections.items[i])) continue;
    NNTC_TRY(add_section(network, &document->sections.items[i], settings, region));
  }
  if (!network->nodes.count) {
    return nntc_locate_error_in_file(NNTC_FAIL(NNTC_BAD_MODEL, "there are no layers"), document);
  }
  NNTC_TRY(nntc_network_connect(network, settings, region));
  NNTC_TRY(check_max_length(network, settings));
  nntc_lint(network, settings, region->context);
  return nntc_layer_checksums(network, settings->formulas.nntrainer, region, &(nntc_metadata){0});
}

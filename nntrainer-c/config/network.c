/* Turns each layer section into a node. */
#include "nntrainer-c/config/network.h"

#include <string.h>

#include "base/text.h"
#include "layers/activation.h"

static nntc_status parse_shapes_key(const nntc_key *key, char *text, nntc_region *region, void *field) {
  nntc_texts words;
  NNTC_TRY(nntc_parse_texts_key(key, text, region, &words));
  nntc_shapes *shapes = field;
  *shapes = (nntc_shapes){NNTC_NEW(region, nntc_shape, words.count), words.count};
  if (!shapes->items) return NNTC_NO_MEMORY;
  const nntc_key one_shape = {.parse = nntc_parse_shape_key};
  for (size_t i = 0; i < words.count; i++) {
    NNTC_TRY(nntc_key_assign(&one_shape, words.items[i], region, &shapes->items[i]));
  }
  return NNTC_OK;
}

const nntc_key nntc_common_keys[] = {
    {NNTC_KEY_TEXT(nntc_common_config, type), .required = true, .help = "One of the layer types below."},
    {NNTC_KEY_TEXTS(nntc_common_config, input_layers), .help = "The layers that it reads. Default: the section above."},
    {NNTC_KEY(nntc_common_config, input_shape, parse_shapes_key),
     .help = "C:H:W, where leading ones may be left out. Without input_layers it makes the layer a model input; "
             "with them it is checked."},
    {NNTC_KEY_CHOICE(nntc_common_config, activation), .choices = nntc_activation_names, .fallback = "none",
     .help = "Applied to the output. softmax works along the width."},
    {NNTC_KEY_BOOL(nntc_common_config, flatten), .fallback = "false", .help = "Then flattens it to 1:1:C*H*W."},
    {NNTC_KEY_BOOL(nntc_common_config, trainable), .fallback = "true",
     .help = "false freezes the weights and running statistics. Gradients still pass through."},
    {NNTC_KEY_REAL(nntc_common_config, clip_grad_by_norm), .bounds = &nntc_non_negative,
     .help = "Clips this layer's gradients by the joint norm of all layers that have the key."},
    {NNTC_KEY_FORMAT(nntc_common_config, weight_dtype),
     .help = "Its matrix or filter is held in it, or while it trains, held in fp32 and saved in it."},
    {NNTC_KEY_FORMAT(nntc_common_config, save_dtype),
     .help = "Its matrix or filter is saved in it, whatever else is asked."},
    {NNTC_KEY_TEXT(nntc_common_config, name), .help = "Has no effect: the section's name is the layer's."},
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

static nntc_status find_type(const nntc_section *section, const nntc_layer_type **type) {
  const nntc_entry *entry = nntc_section_find(section, "type");
  nntc_suggestion suggestion = {.unknown = entry ? entry->value : ""};
  for (size_t i = 0; entry && (*type = nntc_layer_type_at(i)); i++) {
    if (nntc_same_name((*type)->name, entry->value)) return NNTC_OK;
    nntc_suggestion_offer(&suggestion, (*type)->name);
  }

  const char *reserved = nntc_reserved_name_like(section->name);
  if (reserved && !suggestion.nearest) {
    return nntc_blame(NNTC_FAIL(NNTC_BAD_MODEL, "this is no layer; did you mean [%s]?", reserved), section, NULL);
  }
  if (entry) return nntc_blame(nntc_fail_unknown("layer type", &suggestion), section, "type");
  const char *cause =
      section->line ? "the key 'type' is required" : "there is no such section, and a new layer needs a type";
  return nntc_blame(NNTC_FAIL(NNTC_BAD_MODEL, "%s", cause), section, NULL);
}

static nntc_status parse_node(nntc_node *node, const nntc_section *section, nntc_region *region) {
  *node = (nntc_node){.section = section};
  NNTC_TRY(find_type(section, &node->type));
  NNTC_TRY(nntc_blame(lower_case_name(section->name, region, &node->name), section, NULL));
  node->config = nntc_region_allocate(region, 1, node->type->config_size);
  if (!node->config) return NNTC_NO_MEMORY;
  const nntc_key_group groups[] = {{nntc_common_keys, &node->common},
                                   {node->type->keys, node->config},
                                   {node->type->has_weight_keys ? nntc_weight_keys : NULL, node->config}};
  NNTC_TRY(nntc_section_parse(section, groups, NNTC_COUNT(groups), region));

  if (node->type == &nntc_layer_activation && !nntc_section_find(section, "activation")) {
    return nntc_blame(NNTC_FAIL(NNTC_BAD_MODEL, "the key 'activation' is required"), section, NULL);
  }
  if (node->type->label && (node->common.activation != NNTC_IDENTITY || node->common.flatten)) {
    return nntc_blame(NNTC_FAIL(NNTC_BAD_MODEL, "a loss layer takes no activation and no flatten"), section, NULL);
  }
  return NNTC_OK;
}

nntc_status nntc_network_parse(nntc_network *network, const nntc_settings *settings, nntc_region *region) {
  const nntc_document *document = settings->document;
  *network = (nntc_network){0};
  for (size_t i = 0; i < document->sections.count; i++) {
    if (nntc_section_is_reserved(&document->sections.items[i])) continue;
    nntc_node node;
    NNTC_TRY(parse_node(&node, &document->sections.items[i], region));
    NNTC_TRY(nntc_name_index_add(&network->by_name, region, node.name, network->nodes.count));
    NNTC_TRY(NNTC_APPEND(region, &network->nodes, node));
  }
  if (!network->nodes.count) return nntc_blame_document(NNTC_FAIL(NNTC_BAD_MODEL, "there are no layers"), document);
  return nntc_network_connect(network, settings, region);
}

/* Makes the nodes of an imported network, and keeps its names apart from those of the rest of the model. */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "nntrainer-c/frontends/ini/imported.h"

_Static_assert((int)NNTC_LENGTH_DIMENSION == (int)NNTC_FREE_LENGTH, "an input_shape is a pattern too");

const nntc_key nntc_backbone_keys[] = {
    {NNTC_KEY_TEXT(nntc_imported, backbone), .required = true,
     NNTC_HELP(
         "An ONNX or GGUF file, or a Hugging Face folder, whose network and weights take the place of this section.")},
    {NNTC_KEY_TEXTS(nntc_imported, output), NNTC_HELP("The names of inner values to take in place of its outputs.")},
    {NNTC_KEY_TEXTS(nntc_imported, trainable_except),
     NNTC_HELP("Its layers for which the opposite of trainable holds.")},
    {0},
};

static nntc_status parse_keys(nntc_node *node, nntc_region *region) {
  static const char *const shared[] = {"input_layers", "input_shape",       "activation",   "flatten",
                                       "trainable",    "clip_grad_by_norm", "weight_dtype", "save_dtype"};
  nntc_key common_keys[NNTC_COUNT(shared) + 1] = {0};
  for (size_t i = 0; i < NNTC_COUNT(shared); i++) common_keys[i] = *nntc_key_find(nntc_common_keys, shared[i]);
  const nntc_key_group groups[] = {{common_keys, &node->common}, {nntc_backbone_keys, node->imported}};
  node->common.packed = true;
  NNTC_TRY(nntc_section_parse(node->section, groups, NNTC_COUNT(groups), region));
  node->imported->input_shape = node->common.input_shape;
  node->common.input_shape.count = 0;
  return NNTC_OK;
}

static bool is_taken(const nntc_name_index *names, const nntc_document *document, const char *name) {
  return nntc_name_index_find(names, name, &(size_t){0}) || nntc_document_find(document, name);
}

/* A name that is taken gets that of the section before it, and if need be a number behind it. */
static nntc_status make_unique(const nntc_name_index *names, const nntc_document *document, const char *section,
                               nntc_region *region, const char **name) {
  if (!is_taken(names, document, *name)) return NNTC_OK;
  const char *prefixed = *name = nntc_region_join(region, section, ".", *name);
  for (size_t number = names->count; *name && is_taken(names, document, *name); number++) {
    char digits[24];
    (void)snprintf(digits, sizeof digits, "%zu", number);
    *name = nntc_region_join(region, prefixed, "_", digits);
  }
  return *name ? NNTC_OK : NNTC_NO_MEMORY;
}

/* The port keeps the file's name unless another part of the model has that. */
static nntc_status add_port_node(nntc_network *network, nntc_node node, const nntc_document *document,
                                 nntc_region *region) {
  const nntc_section *namesake = nntc_document_find(document, node.name);
  size_t other;
  if (nntc_name_index_find(&network->by_name, node.name, &other)) namesake = network->nodes.items[other].section;
  const bool keeps_name = !namesake || namesake == node.section || nntc_section_is_reserved(namesake);
  node.port_name = node.name;
  NNTC_TRY(make_unique(&network->by_name, document, node.section->name, region, &node.name));
  if (!keeps_name) node.port_name = node.name;
  node.owner = network->nodes.count;
  node.common.trainable = node.common.packed = true;
  NNTC_TRY(nntc_name_index_add(&network->by_name, region, node.name, network->nodes.count));
  return NNTC_APPEND(region, &network->nodes, node);
}

static nntc_status add_input_node(nntc_network *network, const nntc_node *importer, size_t index,
                                  const nntc_document *document, nntc_region *region) {
  nntc_imported *imported = importer->imported;
  const nntc_shape *sample = &imported->inputs[index].sample;
  nntc_shape *shape = nntc_region_copy(region, &NNTC_SHAPE(1), sizeof *shape);
  if (!shape) return NNTC_NO_MEMORY;
  for (int axis = 0; axis < sample->rank && !imported->is_unbatched; axis++) {
    shape->dims[shape->rank++] = sample->dims[axis];
  }
  const nntc_node node = {.name = nntc_backbone_of(imported)->inputs.items[index].name,
                          .section = importer->section,
                          .type = &nntc_imported_input_layer,
                          .common.input_shape = {shape, 1},
                          .imported = imported,
                          .imported_port = index};
  return add_port_node(network, node, document, region);
}

static nntc_status check_input_count(const nntc_node *node) {
  const nntc_backbone *backbone = nntc_backbone_of(node->imported);
  const size_t given = (size_t)nntc_max((int64_t)node->common.input_layers.count, 1);
  if (!node->imported->is_fed || given == backbone->inputs.count) return NNTC_OK;
  char names[NNTC_MESSAGE_BYTES / 2] = "";
  for (size_t i = 0; i < backbone->inputs.count; i++) {
    nntc_list_item(names, sizeof names, ", ", backbone->inputs.items[i].name);
  }
  return NNTC_FAIL(NNTC_BAD_MODEL, "the file has %zu inputs (%s), so input_layers must name as many, not %zu",
                   backbone->inputs.count, names, given);
}

static nntc_status parse_and_open(nntc_node *node, const nntc_document *document, nntc_region *region) {
  nntc_imported *imported = node->imported = NNTC_NEW(region, nntc_imported, 1);
  if (!imported) return NNTC_NO_MEMORY;
  node->type = &nntc_imported_layer;
  NNTC_TRY(parse_keys(node, region));
  const nntc_status status = nntc_backbones_open(document, node->section, imported->output, &imported->file);
  if (node->section->line) return nntc_locate_error(status, node->section, NULL);
  return status;
}

nntc_status nntc_open_first_imported(const nntc_document *document, nntc_region *work, nntc_open_backbone **file) {
  const nntc_section *section = document->sections.items, *end = section + document->sections.count;
  *file = NULL;
  while (section < end && nntc_section_is_reserved(section)) section++;
  if (section == end || !nntc_section_imports(section) || nntc_section_find(section, "input_layers")) return NNTC_OK;
  nntc_node node = {.section = section};
  NNTC_TRY(parse_and_open(&node, document, work));
  *file = node.imported->file;
  return NNTC_OK;
}

nntc_status nntc_parse_imported(nntc_network *network, nntc_node node, nntc_settings *settings, nntc_region *region) {
  NNTC_TRY(parse_and_open(&node, settings->document, region));
  nntc_imported *imported = node.imported;
  const nntc_backbone *backbone = nntc_backbone_of(imported);
  imported->is_fed = node.common.input_layers.count || (network->nodes.count && !imported->input_shape.count);
  imported->inputs = NNTC_NEW(region, nntc_imported_input, backbone->inputs.count);
  imported->outputs = NNTC_NEW(region, nntc_imported_output, backbone->outputs.count);
  if (!imported->inputs || !imported->outputs) return NNTC_NO_MEMORY;
  NNTC_TRY(nntc_locate_error(check_input_count(&node), node.section, NULL));
  NNTC_TRY(nntc_size_imported(imported, node.section, settings, region->context));

  for (size_t i = 0; i < backbone->inputs.count && !imported->is_fed; i++) {
    NNTC_TRY(add_input_node(network, &node, i, settings->document, region));
  }
  network->has_imports = true;
  network->is_unbatched = imported->is_unbatched;
  NNTC_TRY(nntc_name_index_add(&network->by_name, region, node.name, network->nodes.count));
  return NNTC_APPEND(region, &network->nodes, node);
}

/* The first output of floats takes the section's activation, so that a loss can take it over there. */
nntc_status nntc_add_imported_outputs(nntc_network *network, size_t index, const nntc_document *document,
                                      nntc_region *region) {
  nntc_imported *imported = network->nodes.items[index].imported;
  const nntc_backbone *backbone = nntc_backbone_of(imported);
  size_t first_float = 0;
  for (size_t i = backbone->outputs.count; i--;) {
    if (imported->outputs[i].is_float) first_float = i;
  }
  for (size_t i = 0; i < backbone->outputs.count; i++) {
    nntc_node *importer = &network->nodes.items[index];
    nntc_node node = {.name = backbone->outputs.items[i].name,
                      .section = importer->section,
                      .type = &nntc_imported_output_layer,
                      .imported = imported,
                      .imported_port = i,
                      .skips_loss = i != first_float};
    if (i == first_float) {
      node.common.activation = importer->common.activation;
      importer->common.activation = NNTC_IDENTITY;
    }
    NNTC_TRY(add_port_node(network, node, document, region));
  }
  return NNTC_OK;
}

void nntc_describe_imported_port(const nntc_node *node, nntc_port *port) {
  const nntc_imported *imported = node->imported;
  const nntc_backbone *backbone = nntc_backbone_of(imported);
  const bool is_input = node->type == &nntc_imported_input_layer;
  const nntc_backbone_port *declared =
      (is_input ? backbone->inputs.items : backbone->outputs.items) + node->imported_port;
  port->info.layer = node->port_name;
  port->info.is_imported = true;
  port->info.is_int64 = declared->is_int64;
  port->info.is_unbatched = imported->is_unbatched;
  if (!is_input) return;
  port->dtype = declared->dtype;
  port->indices = declared->indices;
  if (imported->is_unbatched) {
    port->info.shape = imported->inputs[node->imported_port].whole;
  } else {
    port->info.free_axes = imported->inputs[node->imported_port].free_axes;
  }
}

/* As an attribute's name goes before those of its weights in PyTorch. */
static nntc_status add_prefix(nntc_open_backbone *file, nntc_region *lasting) {
  if (file->prefix) return NNTC_OK;
  file->prefix = file->pretrained.name;
  for (size_t i = 0; i < file->backbone->layers.count; i++) {
    const char *name = nntc_region_join(lasting, file->prefix, ".", file->backbone->layers.items[i].name);
    if (!name) return NNTC_NO_MEMORY;
    file->backbone->layers.items[i].name = name;
  }
  return NNTC_OK;
}

static nntc_status prefix_colliding_weights(nntc_backbones *all, nntc_region *region) {
  nntc_name_index owners = {0};
  for (size_t i = 0; all->list.count > 1 && i < all->list.count; i++) {
    const nntc_backbone *backbone = all->list.items[i]->backbone;
    for (size_t w = 0, owner; w < backbone->weights.count; w++) {
      if (!nntc_name_index_find(&owners, backbone->weights.items[w], &owner)) {
        NNTC_TRY(nntc_name_index_add(&owners, region, backbone->weights.items[w], i));
      } else if (owner != i) {
        NNTC_TRY(add_prefix(all->list.items[owner], &all->region));
        NNTC_TRY(add_prefix(all->list.items[i], &all->region));
      }
    }
  }
  return NNTC_OK;
}

static nntc_status check_exceptions(const nntc_node *node, const nntc_module *module) {
  const nntc_texts *names = &node->imported->trainable_except;
  for (size_t i = 0, at; i < names->count; i++) {
    if (nntc_name_index_find(&module->layers_by_name, names->items[i], &at) &&
        module->layers[at].importer == node->name) {
      continue;
    }
    nntc_suggestion suggestion = {.unknown = names->items[i]};
    for (at = node->layer - nntc_inner_layer_count(node); at < node->layer; at++) {
      nntc_suggestion_offer(&suggestion, module->layers[at].name);
    }
    return nntc_locate_error(nntc_fail_unknown("layer", &suggestion), node->section, "trainable_except");
  }
  return NNTC_OK;
}

/* The new names last as long as the file stays open, and so do not collide again when the model is recompiled. */
static nntc_status list_inner_layers(const nntc_node *node, const nntc_document *document, nntc_region *region,
                                     nntc_module *module) {
  const size_t count = nntc_inner_layer_count(node);
  for (size_t i = 0; i < count; i++) {
    nntc_module_layer *layer = &node->imported->file->backbone->layers.items[i];
    NNTC_TRY(make_unique(&module->layers_by_name, document, node->name, &document->backbones->region, &layer->name));
    NNTC_TRY(nntc_name_index_add(&module->layers_by_name, region, layer->name, node->layer - count + i));
    module->layers[node->layer - count + i] = (nntc_module_layer){layer->name, layer->type, .importer = node->name};
  }
  return node->type == &nntc_imported_layer ? check_exceptions(node, module) : NNTC_OK;
}

nntc_status nntc_list_imported_layers(const nntc_network *network, const nntc_document *document, nntc_region *region,
                                      nntc_module *module) {
  const nntc_node *nodes = network->nodes.items;
  size_t *order = NNTC_NEW(region, size_t, module->layer_count);
  if (!order) return NNTC_NO_MEMORY;
  module->layer_order = order;
  NNTC_TRY(prefix_colliding_weights(document->backbones, region));
  for (size_t i = 0; i < network->nodes.count; i++) {
    NNTC_TRY(nntc_name_index_add(&module->layers_by_name, region, nodes[i].name, nodes[i].layer));
  }
  for (size_t i = 0; i < network->order.count; i++) {
    const nntc_node *node = &nodes[network->order.items[i]];
    NNTC_TRY(list_inner_layers(node, document, region, module));
    for (size_t layer = node->layer - nntc_inner_layer_count(node); layer <= node->layer; layer++) *order++ = layer;
  }
  return NNTC_OK;
}

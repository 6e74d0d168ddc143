#include "nntrainer-c/model/input_shapes.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "nntrainer-c/formats/shards.h"
#include "nntrainer-c/frontends/ini/backbone_files.h"
#include "nntrainer-c/frontends/ini/waveforms.h"
#include "nntrainer-c/frontends/nntrainer/bin_format.h"

static nntc_shape shape_of_port(const nntc_port *port) {
  nntc_shape shape = port->info.shape;
  for (int axis = 0; axis < shape.rank; axis++) {
    if (port->length_axes >> axis & 1) shape.dims[axis] = NNTC_LENGTH_DIMENSION;
  }
  return shape;
}

nntc_status nntc_record_input_shapes(const nntc_module *module, nntc_region *region, nntc_metadata *metadata) {
  const nntc_ports inputs = module->ports[NNTC_PORT_INPUT];
  for (size_t i = 0; i < inputs.count; i++) {
    const nntc_shape shape = shape_of_port(&inputs.items[i]);
    if (!shape.rank) continue;
    const nntc_shape_text text = nntc_shape_format(&shape);
    const nntc_metadata_entry entry = {nntc_region_join(region, NNTC_INPUT_KEY_PREFIX, "", inputs.items[i].info.layer),
                                       nntc_region_text(region, text.text, strlen(text.text))};
    NNTC_TRY(entry.key && entry.text ? NNTC_APPEND(region, metadata, entry) : NNTC_NO_MEMORY);
  }
  return NNTC_OK;
}

static nntc_status parse_shape(const char *text, nntc_shape *shape) {
  *shape = (nntc_shape){0};
  for (const char *at = text;; at++) {
    char digits[24];
    const size_t length = strcspn(at, ":");
    int64_t size;
    (void)snprintf(digits, sizeof digits, "%.*s", (int)nntc_min((int64_t)length, sizeof digits), at);
    const bool is_size = nntc_parse_integer(digits, &size) && (size > 0 || size == NNTC_LENGTH_DIMENSION);
    if (!is_size || shape->rank == NNTC_MAX_RANK) return NNTC_FAIL(NNTC_BAD_DATA, "'%.80s' is no input shape", text);
    shape->dims[shape->rank++] = size;
    at += length;
    if (!*at) return NNTC_OK;
  }
}

/* A file from elsewhere records no shapes, but a matrix shows how wide its input is. */
static void find_matrix_width(const nntc_weight_file *file, const char *name, nntc_shape *shape) {
  for (size_t i = 0; i < file->info.tensor_count; i++) {
    const nntc_stored_tensor_info *info = file->listed[i];
    if (info->shape.rank == 2 && nntc_same_name(info->name, name)) *shape = NNTC_SHAPE(info->shape.dims[1]);
  }
}

/* The last file that has the shape gives it: as recorded, or by the layer's matrix. */
static nntc_status read_stored_shape(const nntc_settings *settings, nntc_paths files, const char *layer, bool by_matrix,
                                     nntc_region *work, nntc_shape *shape) {
  const char *name = by_matrix ? nntc_region_join(work, layer, ".", "weight")
                               : nntc_region_join(work, NNTC_INPUT_KEY_PREFIX, "", layer);
  if (!name) return NNTC_NO_MEMORY;
  for (size_t i = files.count; i-- && !shape->rank;) {
    const nntc_file from = nntc_paths_at(&files, i);
    nntc_weight_file *file;
    if (nntc_is_bin_file(settings, from) || nntc_is_shard_index(from)) continue;
    NNTC_TRY(nntc_safetensors_open_unverified(work->context, from, &file));
    const char *text = by_matrix ? NULL : nntc_safetensors_metadata(file, name);
    const nntc_status status = text ? parse_shape(text, shape) : NNTC_OK;
    if (by_matrix) find_matrix_width(file, name, shape);
    nntc_safetensors_close(file);
    NNTC_TRY_IN(status, "%s", nntc_file_name(&from));
  }
  return NNTC_OK;
}

static nntc_status read_bundled_shape(const nntc_document *document, const char *layer, nntc_region *work,
                                      nntc_shape *shape) {
  const nntc_bundle *bundle = nntc_bundle_of(document);
  if (!bundle || shape->rank) return NNTC_OK;
  const char *key = nntc_region_join(work, NNTC_INPUT_KEY_PREFIX, "", layer);
  if (!key) return NNTC_NO_MEMORY;
  const char *text = nntc_safetensors_metadata(bundle->file, key);
  return text ? nntc_locate_error_in_file(parse_shape(text, shape), document) : NNTC_OK;
}

static nntc_status compare_shapes(const nntc_settings *settings, nntc_ports inputs, nntc_paths files, nntc_region *work,
                                  bool *differ) {
  for (size_t i = 0; i < inputs.count; i++) {
    const nntc_shape own = shape_of_port(&inputs.items[i]);
    nntc_shape stored = {0};
    NNTC_TRY(read_stored_shape(settings, files, inputs.items[i].info.layer, false, work, &stored));
    *differ |= stored.rank && !nntc_shape_equal(&own, &stored);
  }
  return NNTC_OK;
}

nntc_status nntc_files_have_other_shapes(const nntc_settings *settings, const nntc_module *module, nntc_paths files,
                                         bool *differ) {
  nntc_region work = {.context = settings->document->region.context};
  *differ = false;
  const nntc_status status = compare_shapes(settings, module->ports[NNTC_PORT_INPUT], files, &work, differ);
  nntc_region_release(&work);
  return status;
}

nntc_status nntc_find_input_shape(const nntc_splits *splits, nntc_shape_sources *sources,
                                  const nntc_shape_request *request, nntc_region *work, nntc_shape *shape) {
  const char *layer = request->inputs.items[request->port].info.layer;
  const nntc_ports known = sources->previous ? sources->previous->ports[NNTC_PORT_INPUT] : (nntc_ports){0};
  *shape = (nntc_shape){0};
  sources->is_needed = true;
  for (size_t i = 0; i < known.count; i++) {
    if (strcmp(known.items[i].info.layer, layer) == 0) *shape = shape_of_port(&known.items[i]);
  }
  NNTC_TRY(read_stored_shape(splits->settings, sources->weights, layer, false, work, shape));
  NNTC_TRY(read_bundled_shape(splits->settings->document, layer, work, shape));
  return shape->rank ? NNTC_OK : nntc_splits_measure(splits, request, work, shape);
}

/* Returns the first layer's section, if that layer is a model input with no shape. */
static const nntc_section *section_without_shape(const nntc_document *document) {
  for (size_t i = 0; !document->is_nntrainer && i < document->sections.count; i++) {
    const nntc_section *section = &document->sections.items[i];
    if (nntc_section_is_reserved(section)) continue;
    const nntc_entry *name = nntc_section_find(section, "type");
    const nntc_layer_type *type;
    if (!name || nntc_find_layer_type(document->region.context, name->value, &type) != NNTC_OK) return NULL;
    const bool is_complete = type->needs_no_input || nntc_section_find(section, "backbone") ||
                             nntc_section_find(section, "input_shape") || nntc_section_find(section, "input_layers");
    return is_complete ? NULL : section;
  }
  return NULL;
}

/* The first layer that knows of an axis of time decides. */
static nntc_window_layout window_layout_for(const nntc_network *network) {
  static const char *const indifferent[] = {
      "input",    "fully_connected", "batch_normalization", "activation", "layer_normalization", "dropout",
      "identity", "addition",        "sequence_length"};
  for (size_t i = 0; i < network->nodes.count; i++) {
    const nntc_layer_type *type = network->nodes.items[i].type;
    bool is_indifferent = type->label || strncmp(type->name, "preprocess_", strlen("preprocess_")) == 0;
    for (size_t at = 0; at < NNTC_COUNT(indifferent); at++) is_indifferent |= strcmp(type->name, indifferent[at]) == 0;
    const bool takes_signal = strcmp(type->name, "conv1d") == 0 || type == nntc_audio_layers;
    if (!is_indifferent) return takes_signal ? NNTC_CHANNELS_FIRST : NNTC_TIME_FIRST;
  }
  return NNTC_FLAT_WINDOW;
}

static nntc_status describe_inputs(const nntc_network *network, nntc_region *work, nntc_shape_request *request) {
  nntc_port *inputs = NNTC_NEW(work, nntc_port, network->inputs.count);
  if (!inputs) return NNTC_NO_MEMORY;
  *request = (nntc_shape_request){
      {inputs, network->inputs.count}, network->nodes.items[0].input_port, window_layout_for(network)};
  for (size_t i = 0; i < network->inputs.count; i++) {
    const nntc_node *node = &network->nodes.items[network->inputs.items[i]];
    inputs[i] = (nntc_port){.info.layer = node->name, .indices = nntc_count_indices(network, node)};
    if (i != request->port) (void)nntc_shape_checked_elements(node->common.input_shape.items, &inputs[i].info.elements);
  }
  return nntc_find_waveforms(network, work, inputs);
}

/* The document has given its region to the model, so it borrows that to grow. */
static nntc_status set_shape_key(nntc_ini_model *ini, const nntc_section *section, const nntc_shape *shape) {
  nntc_document *document = (nntc_document *)ini->settings.document;
  char text[sizeof(nntc_port_shape_text)] = "";
  for (int axis = 0; axis < shape->rank; axis++) {
    char digits[24];
    (void)snprintf(digits, sizeof digits, "%" PRId64, shape->dims[axis]);
    nntc_list_item(text, sizeof text, ":", shape->dims[axis] == NNTC_LENGTH_DIMENSION ? "length" : digits);
  }
  document->region = ini->region;
  const nntc_status status = nntc_document_set(document, section->name, "input_shape", text);
  ini->region = document->region;
  document->region = (nntc_region){.context = ini->region.context};
  return status;
}

static nntc_status fail_missing(const nntc_splits *splits, const nntc_section *section) {
  const nntc_data_config *config = &splits->configs[NNTC_TRAIN_SET];
  const bool is_absent = config->section && nntc_data_kind_at(config->type)->measure;
  nntc_error_set(NNTC_NO_INPUT_SHAPE "%s%s", is_absent ? "; there is no " : "", is_absent ? config->path : "");
  return nntc_locate_error(NNTC_BAD_MODEL, section, NULL);
}

/* The layers are parsed once with a stand-in, to learn what reads the input. */
static nntc_status complete(nntc_ini_model *ini, const nntc_section *section, const nntc_splits *splits,
                            nntc_shape_sources *sources, nntc_region *work) {
  nntc_shape shape = NNTC_SHAPE(ini->settings.model.max_length ? NNTC_LENGTH_DIMENSION : 1);
  nntc_network network;
  nntc_shape_request request;
  NNTC_TRY(set_shape_key(ini, section, &shape));
  NNTC_TRY(nntc_network_parse(&network, &ini->settings, work));
  NNTC_TRY(describe_inputs(&network, work, &request));
  NNTC_TRY(nntc_find_input_shape(splits, sources, &request, work, &shape));

  const nntc_node *first = network.nodes.items;
  if (strcmp(first->type->name, "fully_connected") == 0) {
    NNTC_TRY(read_stored_shape(&ini->settings, sources->weights, first->name, true, work, &shape));
  }
  sources->is_missing = !shape.rank;
  if (sources->is_missing) return fail_missing(splits, section);
  if (shape.rank > 3) shape = nntc_shape_squeeze(&shape);
  if (shape.rank > 3) {
    return nntc_locate_error(NNTC_FAIL(NNTC_BAD_MODEL, "the samples have the shape %s, but a layer takes only C:H:W",
                                       nntc_shape_format(&shape).text),
                             section, NULL);
  }
  shape = nntc_shape_with_rank(&shape, 3);
  return set_shape_key(ini, section, &shape);
}

nntc_status nntc_complete_input_shape(nntc_ini_model *ini, const nntc_splits *splits, nntc_shape_sources *sources) {
  const nntc_section *section = section_without_shape(ini->settings.document);
  if (!section) return NNTC_OK;
  nntc_context silent = *ini->region.context; /* Compiling and opening the dataset give the warnings. */
  silent.log = NULL;
  nntc_region work = {.context = &silent};
  const nntc_status status = complete(ini, section, splits, sources, &work);
  nntc_region_release(&work);
  return status;
}

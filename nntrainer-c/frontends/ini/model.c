#include "nntrainer-c/frontends/ini/model.h"

#include <string.h>

#include "base/text.h"
#include "nntrainer-c/frontends/ini/checksums.h"
#include "nntrainer-c/frontends/ini/class_weights.h"
#include "nntrainer-c/frontends/ini/imported.h"
#include "nntrainer-c/frontends/ini/lint.h"
#include "nntrainer-c/frontends/ini/lower.h"
#include "nntrainer-c/frontends/ini/masks.h"
#include "nntrainer-c/frontends/ini/waveforms.h"

/* The indices stay integers if they reach the embedding as they are. */
static const nntc_dtype *input_dtype(const nntc_network *network, const nntc_node *node) {
  if (!nntc_count_indices(network, node)) return &nntc_dtype_fp32;
  if (node->type != &nntc_source_layers[NNTC_INPUT_ROW]) return &nntc_dtype_int32;
  const bool is_altered = nntc_input_is_rescaled(node->config) || node->common.activation || node->added_loss;
  return is_altered ? &nntc_dtype_fp32 : &nntc_dtype_int32;
}

static bool gives_logits(const nntc_node *node) { return node->added_loss == &nntc_loss_layers[NNTC_CROSS_ROW]; }

static nntc_port output_port(const nntc_network *network, const nntc_node *node) {
  const nntc_node *activated = nntc_last_activated(network, node);
  const int activation = activated ? activated->common.activation : NNTC_IDENTITY;
  const nntc_label_kind label = nntc_node_label(node);
  return (nntc_port){.info.layer = node->name,
                     .label = label,
                     .has_absolute_loss = nntc_node_loss(node) == &nntc_loss_layers[NNTC_L1_ROW],
                     .output_range = nntc_activation_range(
                         label == NNTC_LABEL_REAL || gives_logits(node) ? activation : NNTC_SIGMOID)};
}

static nntc_status list_ports(nntc_ini_model *ini) {
  const nntc_network *network = &ini->network;
  nntc_port *inputs = NNTC_NEW(&ini->region, nntc_port, network->inputs.count);
  nntc_port *outputs = NNTC_NEW(&ini->region, nntc_port, network->outputs.count);
  nntc_port *labels = NNTC_NEW(&ini->region, nntc_port, network->label_count);
  if (!inputs || !outputs || !labels) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < network->inputs.count; i++) {
    const nntc_node *node = &network->nodes.items[network->inputs.items[i]];
    inputs[i] = (nntc_port){.info.layer = node->name,
                            .dtype = input_dtype(network, node),
                            .length_axes = nntc_length_axes(node->common.input_shape.items),
                            .indices = nntc_count_indices(network, node)};
    if (node->imported) nntc_describe_imported_port(node, &inputs[i]);
  }
  for (size_t i = 0; i < network->outputs.count; i++) {
    const nntc_node *node = &network->nodes.items[network->outputs.items[i]];
    outputs[i] = output_port(network, node);
    if (node->imported) nntc_describe_imported_port(node, &outputs[i]);
  }
  for (size_t i = 0; i < network->label_count; i++) {
    labels[i] = outputs[i];
    if (gives_logits(&network->nodes.items[network->outputs.items[i]])) labels[i].dtype = &nntc_dtype_int32;
  }
  ini->module.ports[NNTC_PORT_INPUT] = (nntc_ports){inputs, network->inputs.count};
  ini->module.ports[NNTC_PORT_LABEL] = (nntc_ports){labels, network->label_count};
  ini->module.ports[NNTC_PORT_OUTPUT] = (nntc_ports){outputs, network->outputs.count};

  nntc_region work = {.context = ini->region.context};
  nntc_status status = nntc_find_masks(network, &work, inputs);
  if (status == NNTC_OK) status = nntc_find_waveforms(network, &work, inputs);
  nntc_region_release(&work);
  return status;
}

static void locate_error(const nntc_module *module, const char *layer, const char *key) {
  const nntc_ini_model *ini = module->source;
  const nntc_document *document = ini->settings.document;
  const nntc_section *section = key ? ini->settings.model_section : NULL;
  if (key && nntc_key_find(nntc_optimizer_rate_keys, key))
    section = nntc_document_find(document, NNTC_OPTIMIZER_SECTION);
  size_t at;
  if (layer && nntc_name_index_find(&ini->module.layers_by_name, layer, &at) && ini->module.layers[at].importer) {
    nntc_error_context("layer '%s'", layer);
    layer = ini->module.layers[at].importer;
  }
  if (layer) {
    section = nntc_name_index_find(&ini->network.by_name, layer, &at) ? ini->network.nodes.items[at].section : NULL;
  }
  if (section) {
    nntc_error_at(section, key);
  } else if (document->file) {
    nntc_error_context("%s", document->file);
  }
}

/* Gives the module a layer for each node, behind those of the file that the node imports. */
static nntc_status list_layers(nntc_network *network, const nntc_document *document, nntc_region *region,
                               nntc_module *module) {
  nntc_node *nodes = network->nodes.items;
  for (size_t i = 0; i < network->nodes.count; i++) {
    nodes[i].layer = module->layer_count + nntc_inner_layer_count(&nodes[i]);
    module->layer_count = nodes[i].layer + 1;
  }
  module->layers = NNTC_NEW(region, nntc_module_layer, module->layer_count);
  if (!module->layers) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < network->nodes.count; i++) {
    module->layers[nodes[i].layer] = (nntc_module_layer){nodes[i].name, nodes[i].type->name};
  }
  if (network->has_imports) return nntc_list_imported_layers(network, document, region, module);
  module->layer_order = network->order.items;
  module->layers_by_name = network->by_name;
  return NNTC_OK;
}

nntc_status nntc_ini_model_build(nntc_ini_model *ini, nntc_mode mode) {
  nntc_network *network = &ini->network;
  NNTC_TRY(nntc_network_parse(network, &ini->settings, &ini->region));
  ini->module = (nntc_module){.forward = nntc_lower_network,
                              .locate_error = locate_error,
                              .source = ini,
                              .options = ini->settings.formulas.nntrainer,
                              .max_sizes = {ini->settings.model.batch_size, ini->settings.model.max_length},
                              .is_unbatched = network->is_unbatched};
  NNTC_TRY(list_layers(network, ini->settings.document, &ini->region, &ini->module));
  NNTC_TRY(list_ports(ini));
  const nntc_phase phase = mode == NNTC_TRAINING ? NNTC_PHASE_TRAIN : NNTC_PHASE_PREDICT;
  NNTC_TRY(nntc_ini_check_phase(ini, phase));
  NNTC_TRY(nntc_module_infer_shapes(&ini->module, ini->region.context, phase));
  return nntc_ini_set_class_weights(ini);
}

nntc_status nntc_ini_check_phase(const nntc_ini_model *ini, nntc_phase phase) {
  const nntc_settings *settings = &ini->settings;
  if (phase != NNTC_PHASE_PREDICT && !ini->network.label_count) {
    return nntc_locate_error(
        NNTC_FAIL(NNTC_BAD_MODEL, "the model has no loss: set loss = cross or mse, or add a loss layer"),
        settings->model_section, NULL);
  }
  if (phase == NNTC_PHASE_TRAIN && !settings->optimizer.type) {
    return nntc_locate_error_in_file(NNTC_FAIL(NNTC_BAD_MODEL, "training needs an [Optimizer] section"),
                                     settings->document);
  }
  return NNTC_OK;
}

nntc_status nntc_ini_model_create(const nntc_document *document, nntc_ini_model **ini) {
  nntc_region region = {.context = document->region.context};
  *ini = NNTC_NEW(&region, nntc_ini_model, 1);
  if (!*ini) return NNTC_NO_MEMORY;
  (*ini)->region = region;
  const nntc_status status = nntc_settings_parse(&(*ini)->settings, document, &(*ini)->region);
  if (status != NNTC_OK) {
    nntc_ini_model_destroy(*ini);
    *ini = NULL;
  }
  return status;
}

void nntc_ini_model_destroy(nntc_ini_model *ini) {
  if (ini) nntc_region_release(&ini->region);
}

unsigned nntc_ini_changed_formulas(const nntc_ini_model *ini, nntc_formulas formulas) {
  return (ini->settings.formulas.nntrainer ^ formulas.nntrainer) & ini->used_formulas[NNTC_FORMULA_UNSTATED];
}

nntc_status nntc_ini_set_formulas(nntc_ini_model *ini, nntc_formulas formulas) {
  NNTC_TRY(nntc_layer_checksums(&ini->network, formulas.nntrainer, &ini->region, &(nntc_metadata){0}));
  ini->settings.formulas = formulas;
  ini->module.options = formulas.nntrainer;
  return NNTC_OK;
}

nntc_integer_setup nntc_ini_integer_setup(const nntc_ini_model *ini, nntc_mode mode) {
  const nntc_model_config *keys = &ini->settings.model;
  const bool frozen_only = keys->integer_layers == NNTC_FROZEN_LAYERS;
  return (nntc_integer_setup){
      .type = (nntc_code_type)keys->activation_dtype,
      .frozen_only = frozen_only,
      .allows_islands = keys->float_islands,
      .mode = mode == NNTC_TRAINING && !frozen_only ? NNTC_SIMULATE_INTEGERS : NNTC_RUN_INTEGERS};
}

nntc_fine_tuning nntc_ini_fine_tuning(const nntc_ini_model *ini) {
  const nntc_model_config *keys = &ini->settings.model;
  const nntc_schedule *schedule = &ini->settings.schedule;
  return (nntc_fine_tuning){.train = keys->train,
                            .freeze = keys->freeze,
                            .lora_targets = keys->lora_targets,
                            .lora_rank = keys->lora_rank,
                            .lora_alpha = keys->lora_alpha,
                            .starts_as_nntrainer = ini->settings.formulas.saves_bin,
                            .frozen_dtype = keys->frozen_dtype,
                            .clip_grad_by_norm = keys->clip_grad_by_norm,
                            .learning_rate_for = schedule->config.learning_rate_for,
                            .learning_rate = schedule->type ? nntc_schedule_base_rate(schedule) : 0};
}

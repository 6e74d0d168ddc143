#include "nntrainer-c/model/model.h"

#include "nntrainer-c/frontends/ini/backbone_files.h"
#include "nntrainer-c/frontends/nntrainer/formulas.h"
#include "nntrainer-c/frontends/nntrainer/old_keys.h"
#include "nntrainer-c/model/bundled_model.h"
#include "nntrainer-c/model/free_sizes.h"
#include "nntrainer-c/model/imported_schema.h"
#include "nntrainer-c/params/bundled_weights.h"
#include "tensor/quant/groups.h"

static nntc_status parse_settings(const nntc_document *document, nntc_region *work, nntc_ini_model **ini) {
  NNTC_TRY(nntc_upgrade_old_keys(document, work, &document));
  NNTC_TRY(nntc_ini_model_create(document, ini));
  (*ini)->settings.formulas = nntc_initial_formulas(&(*ini)->settings);
  return nntc_take_bundled_formulas(&(*ini)->settings);
}

nntc_status nntc_description_parse(nntc_description *description, const nntc_document *document, nntc_mode mode,
                                   nntc_store *store, nntc_shape_sources *shapes) {
  *description = (nntc_description){0};
  nntc_region work = {.context = document->region.context};
  const nntc_status status = parse_settings(document, &work, &description->ini);
  nntc_region_release(&work);
  NNTC_TRY(status);
  nntc_ini_model *ini = description->ini;
  description->splits =
      nntc_region_copy(&ini->region, &(nntc_splits){&ini->settings, &ini->module, store}, sizeof(nntc_splits));
  if (!description->splits) return NNTC_NO_MEMORY;
  NNTC_TRY(nntc_data_configs_parse(description->splits->configs, &ini->settings, &ini->region));
  NNTC_TRY(nntc_complete_input_shape(ini, description->splits, shapes));
  if (!shapes->previous) NNTC_TRY(nntc_give_first_sizes(description->splits, shapes->weights));
  NNTC_TRY(nntc_ini_model_build(ini, mode));
  description->layers = NNTC_NEW(&ini->region, nntc_layer_info, ini->module.layer_count);
  return description->layers ? NNTC_OK : NNTC_NO_MEMORY;
}

void nntc_description_release(nntc_description *description) {
  if (description->splits) nntc_splits_close(description->splits);
  nntc_ini_model_destroy(description->ini);
  *description = (nntc_description){0};
}

nntc_status nntc_choose_device(const nntc_ini_model *ini, nntc_device *device) {
  const nntc_model_config *keys = &ini->settings.model;
  NNTC_TRY(nntc_device_choose(device, keys->isa, (int)keys->threads, keys->memory_budget != 0));
  device->winograd = keys->winograd;
  if (keys->compute_dtype != NNTC_COMPUTE_BF16) return NNTC_OK;
  device->bf16 = nntc_bf16_kernels_for(device->kernels);
  if (device->bf16) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_MODEL, "this build has no kernels for compute_dtype = bf16; build with -Dbf16=enabled");
}

static void report_unused_weights(const nntc_compiled_model *model) {
  const nntc_parameters *parameters = nntc_parameters_of(model);
  bool any_updated = false;
  const char *first_unused = NULL;
  size_t unused = 0;
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_parameter *parameter = &parameters->list.items[i];
    any_updated |= parameter->is_updated;
    if (parameter->is_updated || !nntc_parameter_is_trained(parameter)) continue;
    if (!first_unused) first_unused = parameter->name;
    unused++;
  }
  if (unused) {
    nntc_warn(model->context, "'%s' will not be trained: no loss depends on it (such weights in all: %zu)",
              first_unused, unused);
  }
  if (!any_updated) nntc_warn(model->context, "the model has no weights to train");
}

static void report_unused_frozen_dtype(const nntc_compiled_model *model) {
  const nntc_parameters *parameters = nntc_parameters_of(model);
  bool is_unused = nntc_settings_of(model)->model.frozen_dtype.dtype != NULL;
  for (size_t i = 0; i < parameters->list.count; i++) is_unused &= !parameters->list.items[i].frozen;
  if (!is_unused) return;
  nntc_warn(model->context, "frozen_dtype has no effect: no weight is frozen");
}

nntc_status nntc_open_session(nntc_compiled_model *model, nntc_mode mode, nntc_device device,
                              nntc_integer_setup integer, int64_t budget, nntc_session *session) {
  const nntc_settings *settings = nntc_settings_of(model);
  const nntc_model_config *keys = &settings->model;
  const bool has_new_parameters = !nntc_parameters_of(model)->is_complete;
  integer.weight_format = keys->save_dtype;
  const nntc_compiler compiler = {.module = model->description.ini->module,
                                  .optimizer = mode == NNTC_TRAINING ? settings->optimizer : (nntc_optimizer){0},
                                  .device = device,
                                  .fine_tuning = nntc_ini_fine_tuning(model->description.ini),
                                  .integer = integer,
                                  .saved_dtype = keys->saved_dtype,
                                  .reuses_memory = keys->memory_optimization,
                                  .chooses_compute_dtype = keys->compute_dtype == NNTC_COMPUTE_AUTO,
                                  .store = model->store};
  const char *swap_dir = model->context->create_swap_file ? "the application's file" : keys->swap_dir;
  const nntc_memory_options memory = {budget, swap_dir, keys->fsu_lookahead};
  NNTC_TRY(nntc_session_create(session, &compiler, memory, &model->hooks));
  if (!has_new_parameters) return NNTC_OK;

  nntc_mark_bundled_weights(model->store->bundle, nntc_parameters_of(model));
  if (keys->fsu && !keys->memory_budget) nntc_warn(model->context, "fsu pages nothing until there is a memory_budget");
  if (mode == NNTC_TRAINING) report_unused_weights(model);
  report_unused_frozen_dtype(model);
  return NNTC_OK;
}

void nntc_describe_layers(nntc_compiled_model *model) {
  const nntc_module *module = nntc_module_of(model);
  const nntc_parameters *parameters = nntc_parameters_of(model);
  nntc_layer_info *layers = model->description.layers;
  for (size_t i = 0; i < module->layer_count; i++) {
    const nntc_module_layer *layer = &module->layers[i];
    layers[i] = (nntc_layer_info){layer->name, layer->type, layer->output_shape,
                                  .output_bytes = model->session.layer_output_bytes[i], .backbone = layer->importer};
  }
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_parameter *parameter = &parameters->list.items[i];
    const nntc_role role = parameter->spec->role;
    const int64_t elements = nntc_tensor_elements(&parameter->tensor);
    nntc_layer_info *layer = &layers[nntc_module_find_layer(module, parameter->layer)];
    layer->state_bytes += nntc_tensor_footprint(&parameter->tensor);
    if (role != NNTC_ROLE_OPTIMIZER_STATE && role != NNTC_ROLE_STATISTIC) layer->parameters += elements;
    if (nntc_parameter_is_trained(parameter)) layer->trainable_parameters += elements;
  }
}

static nntc_status compile(nntc_compiled_model *model, const nntc_document *document, nntc_mode mode,
                           nntc_shape_sources *shapes) {
  NNTC_TRY(nntc_description_parse(&model->description, document, mode, model->store, shapes));
  const nntc_ini_model *ini = model->description.ini;
  nntc_device device;
  NNTC_TRY(nntc_choose_device(ini, &device));
  NNTC_TRY(nntc_store_init(model->store, model->context, (uint64_t)ini->settings.model.seed));
  model->store->maps_pretrained = ini->settings.model.map_weights;
  model->store->bundle = nntc_bundle_of(document);
  nntc_integer_setup integer = nntc_ini_integer_setup(ini, mode);
  NNTC_TRY(nntc_take_bundled_precision(&ini->settings, mode, &integer));
  NNTC_TRY(nntc_open_session(model, mode, device, integer, ini->settings.model.memory_budget, &model->session));
  nntc_describe_layers(model);
  NNTC_TRY(nntc_adopt_imported_schema(model));
  return nntc_adopt_bundle(model);
}

/* One allocation holds both. */
typedef struct {
  nntc_compiled_model model;
  nntc_store store;
} model_with_store;

nntc_status nntc_compiled_model_create(const nntc_document *document, nntc_mode mode, nntc_shape_sources *shapes,
                                       nntc_compiled_model **model) {
  const nntc_context *context = document->region.context;
  model_with_store *both = nntc_allocate(context, sizeof *both);
  *model = NULL;
  if (!both) return NNTC_NO_MEMORY;
  *both = (model_with_store){{.context = context, .store = &both->store, .saved.region.context = context}};

  const nntc_status status = compile(&both->model, document, mode, shapes);
  if (status != NNTC_OK) {
    nntc_compiled_model_destroy(&both->model);
    return status;
  }
  *model = &both->model;
  return NNTC_OK;
}

void nntc_compiled_model_destroy(nntc_compiled_model *model) {
  if (!model) return;
  if (model->text) model->release_text(model->text);
  nntc_session_release(&model->session);
  nntc_description_release(&model->description);
  nntc_store_release(model->store);
  nntc_region_release(&model->saved.region);
  nntc_region_release(&model->quantization_region);
  nntc_region_release(&model->run_region);
  nntc_workspace_release(&model->metric_memory);
  nntc_release(model->context, model);
}

nntc_status nntc_prepare_program(nntc_compiled_model *model, nntc_phase phase, nntc_sizes sizes,
                                 nntc_program **program) {
  if (phase == NNTC_PHASE_TRAIN && !nntc_session_trains(&model->session)) {
    return NNTC_FAIL(NNTC_BAD_CALL, "the model was compiled for inference, so it cannot train");
  }
  if (nntc_module_of(model)->is_unbatched) {
    return NNTC_FAIL(NNTC_BAD_CALL,
                     "the model has no batch axis, so it runs only on whole tensors, by nntc_model_run_once");
  }
  const bool uses_labels = phase == NNTC_PHASE_TRAIN || phase == NNTC_PHASE_EVALUATE;
  NNTC_TRY(nntc_ini_check_phase(model->description.ini, phase));
  NNTC_TRY(nntc_check_port_order(nntc_network_of(model), nntc_settings_of(model), uses_labels));
  return nntc_session_prepare(&model->session, phase, sizes, program);
}

static bool is_initial(const nntc_parameter *parameter) {
  return parameter->provenance == NNTC_INITIALIZED && !parameter->is_accepted;
}

/* A pair of adapters adds nothing while one of the two has its initial zeros. */
static bool adds_nothing(const nntc_parameter *pair) {
  return is_initial(pair[0].spec->initializer == NNTC_ZEROS ? &pair[0] : &pair[1]);
}

const nntc_parameter *nntc_find_initial_weight(const nntc_compiled_model *model) {
  const nntc_parameters *parameters = nntc_parameters_of(model);
  const nntc_parameter *all = parameters->list.items;
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_parameter_spec *spec = all[i].spec;
    if (!is_initial(&all[i]) || spec->role == NNTC_ROLE_OPTIMIZER_STATE || spec->is_optional) continue;
    if (spec->role == NNTC_ROLE_ADAPTER && adds_nothing(&all[all[i].lora.down])) continue;
    return &all[i];
  }
  return NULL;
}

nntc_status nntc_check_has_weights(const nntc_compiled_model *model) {
  const nntc_parameter *initial = nntc_find_initial_weight(model);
  if (!initial) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_CALL, "the model has no weights yet for '%s': load them, set them or train first",
                   initial->name);
}

#include "nntrainer-c/model/edit.h"

#include "base/text.h"
#include "nntrainer-c/frontends/nntrainer/old_keys.h"
#include "nntrainer-c/model/reconfigure.h"

bool nntc_is_live_key(const char *section, const char *key, const char *value) {
  if (!nntc_same_name(section, NNTC_MODEL_SECTION)) return false;
  return nntc_same_name(key, "memory_budget") || (value && nntc_same_name(key, "epochs"));
}

nntc_status nntc_set_live_key(nntc_compiled_model *model, const char *key, const char *value) {
  nntc_model_config changed = {0};
  nntc_region work = {.context = model->context};
  const nntc_status status =
      value ? nntc_key_assign(nntc_key_find(nntc_model_keys, key), value, &work, &changed) : NNTC_OK;
  nntc_region_release(&work);
  NNTC_TRY_IN(status, "[Model] %s", key);
  if (nntc_same_name(key, "memory_budget")) {
    return nntc_reconfigure(model, (nntc_change){.memory_budget = &changed.memory_budget});
  }
  nntc_settings_of(model)->model.epochs = changed.epochs;
  return NNTC_OK;
}

static const nntc_parameter *find_parameter(const nntc_parameters *parameters, const char *name) {
  size_t at;
  return nntc_name_index_find(&parameters->by_name, name, &at) ? &parameters->list.items[at] : NULL;
}

static nntc_status check_has_ranges(const nntc_parameters *from, const nntc_parameters *to) {
  for (size_t i = 0; from->activations && i < to->list.count; i++) {
    const nntc_parameter *fresh = &to->list.items[i];
    if (!fresh->spec->is_range || find_parameter(from, fresh->name)) continue;
    return NNTC_FAIL(NNTC_BAD_CALL, "'%s' is not loaded; freeze layers before loading an integer model", fresh->name);
  }
  return NNTC_OK;
}

static nntc_status check_carries_over(const nntc_parameters *from, const nntc_parameters *to, bool grows) {
  for (size_t i = 0; i < from->list.count; i++) {
    const nntc_parameter *old = &from->list.items[i], *fresh = find_parameter(to, old->name);
    if (old->spec->role == NNTC_ROLE_OPTIMIZER_STATE) continue;
    if (!fresh) return NNTC_FAIL(NNTC_BAD_CALL, "the change would lose '%s'", old->name);
    nntc_shape shape = old->tensor.shape;
    if (grows && shape.dims[0] < fresh->tensor.shape.dims[0]) shape.dims[0] = fresh->tensor.shape.dims[0];
    if (nntc_shape_equal(&shape, &fresh->tensor.shape)) continue;
    return NNTC_FAIL(NNTC_BAD_CALL, "'%s' would go from the shape %s to %s", old->name,
                     nntc_shape_format(&old->tensor.shape).text, nntc_shape_format(&fresh->tensor.shape).text);
  }
  return NNTC_OK;
}

static nntc_status carry_over(nntc_compiled_model *model, nntc_previous_configuration *previous, bool grows) {
  NNTC_TRY(check_has_ranges(&previous->state.parameters, nntc_parameters_of(model)));
  NNTC_TRY(check_carries_over(&previous->state.parameters, nntc_parameters_of(model), grows));
  for (nntc_split split = NNTC_TRAIN_SET; !grows && split <= NNTC_TEST_SET; split++) {
    const nntc_app_samples *given = nntc_app_samples_of(&previous->description.splits->datasets[split]);
    if (given) NNTC_TRY(nntc_splits_set_samples(nntc_splits_of(model), split, given));
  }
  if (grows) nntc_state_of(model)->summary = (nntc_training_summary){.steps = previous->state.summary.steps};
  return nntc_inherit_parameters(model, previous, !grows);
}

/* The schema now counts as that of loaded weights. */
static void readopt_schema(const nntc_compiled_model *model) {
  nntc_schema schema = model->store->schema;
  model->store->schema = (nntc_schema){.region.context = model->context};
  nntc_splits_adopt_schema(nntc_splits_of(model), &schema);
  nntc_schema_clear(&schema);
}

/* Inserts the mean of each row's values after them, up to the new width. */
static nntc_status widen_rows(nntc_region *region, size_t old_width, size_t width, nntc_reals *values) {
  const size_t rows = values->count / old_width;
  double *wider = NNTC_NEW(region, double, rows *width);
  if (!wider) return NNTC_NO_MEMORY;
  for (size_t row = 0; row < rows; row++) {
    const double *old = values->items + row * old_width;
    double sum = 0;
    for (size_t i = 0; i < old_width; i++) sum += old[i];
    for (size_t i = 0; i < width; i++) wider[row * width + i] = i < old_width ? old[i] : sum / (double)old_width;
  }
  *values = (nntc_reals){wider, rows * width};
  return NNTC_OK;
}

static size_t output_width(const nntc_compiled_model *model) {
  return (size_t)nntc_shape_last(&nntc_module_of(model)->ports[NNTC_PORT_OUTPUT].items->info.shape);
}

/* A regression's outputs keep their units, and new ones take the mean of those, as their weights do. */
static nntc_status widen_target_scale(nntc_compiled_model *model, size_t old_width, nntc_reals *mean,
                                      nntc_reals *deviation) {
  const size_t width = output_width(model);
  if (!mean->count || width <= old_width) return NNTC_OK;
  NNTC_TRY(widen_rows(&model->store->schema.region, old_width, width, mean));
  return widen_rows(&model->store->schema.region, old_width, width, deviation);
}

nntc_status nntc_replace_description(nntc_compiled_model *model, const nntc_document *document, bool grows) {
  nntc_previous_configuration previous;
  nntc_schema *schema = &model->store->schema;
  nntc_reals mean = schema->target_mean, deviation = schema->target_deviation;
  const size_t old_width = mean.count ? output_width(model) : 0;
  if (grows) NNTC_TRY(nntc_session_start(&model->session)); /* New rows start from the values of the old ones. */
  NNTC_TRY(nntc_reconfigure_begin(model, (nntc_change){.document = document}, &previous));
  nntc_status status = widen_target_scale(model, old_width, &mean, &deviation);
  if (status == NNTC_OK) status = carry_over(model, &previous, grows);
  NNTC_TRY(nntc_reconfigure_end(model, &previous, status));
  schema->target_mean = mean;
  schema->target_deviation = deviation;
  readopt_schema(model);
  return NNTC_OK;
}

nntc_status nntc_check_is_run_setting(const char *section, const char *key) {
  static const char *const run_keys[] = {"epochs",    "batch_size",     "drop_last",      "continue_train",
                                         "save_path", "save_best_path", "checkpoint_path"};
  if (nntc_split_of_section(section) < NNTC_SPLITS) return NNTC_OK;
  for (size_t i = 0; key && i < NNTC_COUNT(run_keys); i++) {
    if (nntc_same_name(section, NNTC_MODEL_SECTION) && nntc_same_name(key, run_keys[i])) return NNTC_OK;
  }
  return NNTC_FAIL(NNTC_BAD_CALL,
                   "the model is already compiled, so only its datasets can change, and [Model] epochs, memory_budget, "
                   "batch_size, seed, threads, drop_last, continue_train, train, freeze and the paths that it saves "
                   "to, and the learning rate");
}

/* Samples that the application has given stay, whether or not their split has a section. */
static void take_data_config(nntc_splits *splits, int split, const nntc_data_config *config) {
  const bool has_samples = nntc_app_samples_of(&splits->datasets[split]) != NULL;
  if (!has_samples) nntc_dataset_close(&splits->datasets[split]);
  if (config->section || !has_samples) {
    splits->configs[split] = *config;
  } else {
    splits->configs[split].drop_last = splits->settings->model.drop_last;
  }
}

static void take_run_settings(nntc_compiled_model *model, const nntc_model_config *wanted,
                              const nntc_data_config *configs) {
  nntc_model_config *keys = &nntc_settings_of(model)->model;
  keys->epochs = wanted->epochs;
  keys->continue_train = wanted->continue_train;
  keys->save_path = wanted->save_path;
  keys->save_best_path = wanted->save_best_path;
  keys->checkpoint_path = wanted->checkpoint_path;
  keys->drop_last = wanted->drop_last;
  for (int split = 0; split < NNTC_SPLITS; split++) take_data_config(nntc_splits_of(model), split, &configs[split]);
}

static nntc_status update_run_settings(nntc_compiled_model *model, const nntc_document *document, nntc_region *region) {
  nntc_settings wanted;
  nntc_data_config configs[NNTC_SPLITS];
  const nntc_document *upgraded;
  NNTC_TRY(nntc_upgrade_old_keys(document, region, &upgraded));
  NNTC_TRY(nntc_settings_parse(&wanted, upgraded, region));
  NNTC_TRY(nntc_data_configs_parse(configs, &wanted, region));
  if (wanted.model.batch_size != nntc_module_of(model)->max_sizes.batch) {
    return nntc_replace_description(model, document, false);
  }
  take_run_settings(model, &wanted.model, configs);
  return NNTC_OK;
}

nntc_status nntc_update_run_settings(nntc_compiled_model *model, const nntc_document *document) {
  nntc_region region = {.context = &model->store->silent}; /* Compiling has given the warnings. */
  const nntc_status status = update_run_settings(model, document, &region);
  nntc_region_release(status == NNTC_OK ? &model->run_region : &region);
  if (status == NNTC_OK) model->run_region = region;
  return status;
}

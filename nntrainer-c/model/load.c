#include "nntrainer-c/model/load.h"

#include <string.h>
#include "nntrainer-c/data/splits.h"
#include "nntrainer-c/frontends/nntrainer/bin_format.h"
#include "nntrainer-c/frontends/nntrainer/formulas.h"
#include "nntrainer-c/model/loaded_files.h"
#include "nntrainer-c/model/reconfigure.h"

static nntc_status load_weights(nntc_compiled_model *model, nntc_paths paths, bool partial,
                                nntc_loaded_position *position) {
  const nntc_settings *settings = nntc_settings_of(model);
  /* Through nntrainer.h, continue_train may be given as late as the run, which otherwise restarts by itself. */
  const bool continues = settings->model.continue_train || settings->document->is_nntrainer;
  nntc_parameters *parameters = nntc_parameters_of(model);
  nntc_run_progress loaded = {0};

  paths.computations = nntc_ini_computations(model->description.ini);
  nntc_training_summary summary;
  NNTC_TRY(nntc_register_input_files(model, paths, &summary));
  NNTC_TRY(nntc_session_start_to_load(&model->session));
  if (!parameters->has_values && !paths.maps) nntc_pool_advise_huge_pages(&nntc_state_of(model)->pool);
  nntc_schema schema = {.region.context = model->context};
  const nntc_status status =
      nntc_weights_load(model->store, paths, partial, continues && !model->is_training ? &loaded : NULL, &schema);
  if (status == NNTC_OK && !model->is_training) {
    /* Weights that state no scale for their outputs give them in the data's own units. */
    if (!partial) model->store->schema.target_mean.count = model->store->schema.target_deviation.count = 0;
    nntc_splits_adopt_schema(nntc_splits_of(model), &schema);
  }
  nntc_schema_clear(&schema);
  NNTC_TRY(status);
  if (loaded.is_known) {
    nntc_store_set_steps(model->store, loaded.steps);
    *position = (nntc_loaded_position){true, loaded.epochs};
  }
  /* The moments belong to the weights that were replaced. */
  const bool keeps_moments = loaded.is_known || (continues && !parameters->is_inconsistent);
  if (!model->is_training && !keeps_moments) {
    nntc_store_reset_optimizer(model->store);
    *position = (nntc_loaded_position){.is_reset = true};
  }
  parameters->is_inconsistent &= partial;
  nntc_adopt_summary(model, &summary);
  return NNTC_OK;
}

static nntc_status keep_overrides(nntc_integer_setup *setup, nntc_region *region) {
  if (!setup->overrides) return NNTC_OK;
  setup->overrides = nntc_region_text(region, setup->overrides, strlen(setup->overrides));
  return setup->overrides ? NNTC_OK : NNTC_NO_MEMORY;
}

nntc_integer_setup nntc_integer_setup_for_weights(const nntc_settings *settings, bool trains,
                                                  const nntc_integer_setup *current, nntc_integer_setup found) {
  if (nntc_section_find(settings->model_section, "activation_dtype")) {
    nntc_integer_setup stated = *current;
    stated.overrides = found.overrides;
    return stated;
  }
  found.mode = NNTC_RUN_INTEGERS;
  found.frozen_only |= trains || settings->model.integer_layers == NNTC_FROZEN_LAYERS;
  found.allows_islands |= settings->model.float_islands;
  return found;
}

/* The last file that states its activations decides. */
static nntc_status setup_for_files(const nntc_compiled_model *model, nntc_paths paths, bool partial, nntc_region *work,
                                   nntc_integer_setup *setup) {
  const nntc_settings *settings = nntc_settings_of(model);
  const bool is_stated = nntc_section_find(settings->model_section, "activation_dtype");
  nntc_integer_setup found = partial || is_stated ? model->session.compiler.integer : (nntc_integer_setup){0};
  for (size_t i = 0; i < paths.count; i++) {
    const nntc_weight_file *file = paths.opened[i];
    const char *text = file ? nntc_safetensors_metadata(file, NNTC_ACTIVATIONS_KEY) : NULL;
    if (!text) continue;
    NNTC_TRY_IN(nntc_parse_integer_setup(text, &found), "%s", file->path);
    NNTC_TRY(keep_overrides(&found, work));
  }
  *setup = nntc_integer_setup_for_weights(settings, nntc_session_trains(&model->session),
                                          &model->session.compiler.integer, found);
  return NNTC_OK;
}

nntc_status nntc_check_can_change_precision(const nntc_compiled_model *model, const nntc_integer_setup *wanted) {
  if (model->is_training) return NNTC_FAIL(NNTC_BAD_CALL, "a model cannot change to or from integers while it trains");
  if (model->store->external.start && (!wanted->type || !model->session.compiler.integer.type)) {
    return NNTC_FAIL(NNTC_BAD_CALL,
                     "a model in the application's block cannot change to or from integers; set [Model] "
                     "activation_dtype before compiling");
  }
  return NNTC_OK;
}

/* Leaves `setup` null if the model keeps its precision. */
static nntc_status choose_precision(const nntc_compiled_model *model, nntc_paths paths, bool partial, nntc_region *work,
                                    const nntc_integer_setup **setup) {
  const nntc_integer_setup *current = &model->session.compiler.integer;
  nntc_integer_setup wanted;
  NNTC_TRY(setup_for_files(model, paths, partial, work, &wanted));
  /* Files that need a base leave an integer model in integers, since its memory is that base. */
  bool keeps_base = false;
  if (current->type && !wanted.type) {
    NNTC_TRY(nntc_files_keep_base(model->context, nntc_parameters_of(model), paths, &keeps_base));
  }
  if (keeps_base || nntc_same_integer_setup(&wanted, current)) return NNTC_OK;

  NNTC_TRY(nntc_check_can_change_precision(model, &wanted));
  *setup = nntc_region_copy(work, &wanted, sizeof wanted);
  return *setup ? NNTC_OK : NNTC_NO_MEMORY;
}

static bool replaces_originals(const nntc_compiled_model *model, const nntc_paths *paths) {
  const nntc_parameters *parameters = nntc_parameters_of(model);
  for (size_t i = 0; !model->is_training && i < parameters->list.count; i++) {
    if (nntc_files_replace_original(paths, &parameters->list.items[i])) return true;
  }
  return false;
}

/* If the load fails, the old weights stay, under their old formulas and in their old precision. */
static nntc_status reconfigure_and_load(nntc_compiled_model *model, const nntc_integer_setup *integer, nntc_paths paths,
                                        bool partial, nntc_loaded_position *position) {
  nntc_formulas formulas;
  nntc_previous_configuration previous;
  NNTC_TRY(
      nntc_formulas_after_load(model->description.ini, paths, partial, nntc_state_of(model)->steps != 0, &formulas));
  const nntc_change change = {
      .formulas = &formulas, .integer = integer, .files = replaces_originals(model, &paths) ? &paths : NULL};
  NNTC_TRY(nntc_reconfigure_begin(model, change, &previous));
  *position = (nntc_loaded_position){.is_reset = integer != NULL};
  const bool inherits = integer ? partial : change.files != NULL;
  nntc_status status = inherits ? nntc_inherit_parameters(model, &previous, !integer) : NNTC_OK;
  if (status == NNTC_OK) status = load_weights(model, paths, partial, position);
  return nntc_reconfigure_end(model, &previous, status);
}

static nntc_status open_paths(const nntc_compiled_model *model, nntc_paths *paths) {
  paths->format = nntc_bin_format(nntc_settings_of(model));
  paths->renames = nntc_settings_of(model)->model.rename;
  return nntc_paths_open(paths, model->context);
}

nntc_status nntc_load_weights_as_compiled(nntc_compiled_model *model, nntc_paths paths) {
  NNTC_TRY(open_paths(model, &paths));
  const nntc_status status = reconfigure_and_load(model, NULL, paths, false, &(nntc_loaded_position){0});
  return nntc_paths_close(&paths, model->context, status);
}

nntc_status nntc_load_weights(nntc_compiled_model *model, nntc_paths paths, bool partial,
                              nntc_loaded_position *position) {
  paths.maps |= nntc_settings_of(model)->model.map_weights;
  NNTC_TRY(open_paths(model, &paths));
  nntc_region work = {.context = model->context};
  const nntc_integer_setup *integer = NULL;
  nntc_status status = choose_precision(model, paths, partial, &work, &integer);
  if (status == NNTC_OK) status = reconfigure_and_load(model, integer, paths, partial, position);
  nntc_region_release(&work);
  return nntc_paths_close(&paths, model->context, status);
}

#include "nntrainer-c/runtime/storage.h"

#include "base/text.h"
#include "nntrainer-c/runtime/datasets.h"
#include "nntrainer-c/runtime/destinations.h"
#include "nntrainer-c/runtime/forms.h"

static nntc_bin_dialect dialect_of(const nntc_settings *settings) {
  return (nntc_bin_dialect){settings->model.activation_type, settings->document->is_classic};
}

nntc_status nntc_engine_load_as_compiled(nntc_engine *engine, nntc_paths paths, bool partial) {
  const nntc_settings *settings = &engine->blueprint.settings;
  /* Through nntrainer.h, continue_train may be given as late as the run, which otherwise restarts by itself. */
  const bool continues = settings->model.continue_train || settings->document->is_classic;
  nntc_variables *variables = &engine->blueprint.variables;
  nntc_loaded_progress loaded = {0};
  paths.dialect = dialect_of(settings);
  paths.renames = settings->model.rename;
  paths.computations = engine->blueprint.network.computations;
  NNTC_TRY(nntc_engine_start_to_load(engine));
  nntc_schema schema = {.region.context = engine->region.context};
  const nntc_status status = nntc_weights_load(engine->region.context, variables, paths, partial,
                                               continues && !engine->is_training ? &loaded : NULL, &schema);
  if (status == NNTC_OK && !engine->is_training) nntc_engine_adopt_schema(engine, &schema);
  nntc_schema_clear(&schema);
  NNTC_TRY(status);
  if (loaded.is_known) {
    nntc_engine_set_position(engine, (nntc_position){.steps = loaded.counters.steps, .epochs = loaded.counters.epochs});
  }
  /* The moments belong to the weights that were replaced. */
  const bool keeps_moments = loaded.is_known || (continues && !variables->is_torn);
  if (!engine->is_training && !keeps_moments) nntc_engine_restart_training(engine);
  variables->is_torn &= partial;
  return NNTC_OK;
}

/* The last file that states its activations decides. Training runs only its frozen backbone in integers. */
static nntc_status follow_files(const nntc_engine *engine, nntc_paths paths, nntc_integer_setup *setup) {
  const nntc_settings *settings = &engine->blueprint.settings;
  const nntc_bin_dialect dialect = dialect_of(settings);
  for (size_t i = 0; i < paths.count; i++) {
    const nntc_file from = nntc_paths_at(&paths, i);
    if (nntc_is_bin_file(&dialect, from)) continue;
    nntc_weight_file *file;
    NNTC_TRY(nntc_safetensors_glance(engine->region.context, from, &file));
    const nntc_status status =
        file->info.activations ? nntc_parse_integer_setup(file->info.activations, setup) : NNTC_OK;
    nntc_safetensors_close(file);
    NNTC_TRY_IN(status, "%s", nntc_file_name(&from));
  }
  setup->frozen_only |= engine->mode == NNTC_TRAINING || settings->model.integer_layers == NNTC_FROZEN_LAYERS;
  setup->allows_islands |= settings->model.float_islands;
  return NNTC_OK;
}

nntc_status nntc_engine_load(nntc_engine *engine, nntc_paths paths, bool partial) {
  const nntc_integer_setup now = engine->blueprint.integer;
  nntc_integer_setup setup = partial ? now : (nntc_integer_setup){0};
  if (nntc_section_find(engine->blueprint.settings.model_section, "activation_dtype")) {
    return nntc_engine_load_as_compiled(engine, paths, partial);
  }
  NNTC_TRY(follow_files(engine, paths, &setup));
  if (setup.type == now.type && (!setup.type || setup.frozen_only == now.frozen_only)) {
    return nntc_engine_load_as_compiled(engine, paths, partial);
  }
  if (engine->is_training) return NNTC_FAIL(NNTC_BAD_CALL, "a model cannot change to or from integers while it trains");

  nntc_engine waiting;
  setup.mode = NNTC_RUN_INTEGERS;
  nntc_status status = nntc_engine_change_form(engine, engine->mode, setup, &waiting);
  if (status == NNTC_OK && partial) status = nntc_engine_inherit(engine, &waiting, false);
  if (status == NNTC_OK) status = nntc_engine_load_as_compiled(engine, paths, partial);
  if (status != NNTC_OK) nntc_swap_forms(engine, &waiting);
  nntc_drop_form(&waiting);
  return status;
}

static nntc_status check_flags(const nntc_variables *variables, uint32_t flags) {
  bool has_adapters = false, has_trained = false;
  for (size_t i = 0; i < variables->list.count; i++) {
    has_adapters |= variables->list.items[i].spec.role == NNTC_ROLE_ADAPTER;
    has_trained |= !variables->list.items[i].frozen || variables->list.items[i].was_trained;
  }
  if ((flags & NNTC_SAVE_MERGE_LORA) && !has_adapters) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "no layer has a lora_rank, so there is nothing to merge");
  }
  if ((flags & NNTC_SAVE_TRAINED_ONLY) && !has_trained) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "all weights are frozen, so there is nothing to save");
  }
  return NNTC_OK;
}

static nntc_status check_calibrated(const nntc_variables *variables) {
  for (size_t i = 0; i < variables->list.count; i++) {
    const nntc_variable *variable = &variables->list.items[i];
    const nntc_interval *range = variable->tensor.data;
    if (!variable->spec.is_range || range->low < range->high) continue;
    return NNTC_FAIL(NNTC_BAD_CALL, "'%s' is not calibrated; take a training step, or quantize instead",
                     variable->name);
  }
  return NNTC_OK;
}

nntc_status nntc_engine_save(nntc_engine *engine, nntc_paths from, const char *path, const char *dtype,
                             uint32_t flags) {
  const nntc_variables *variables = &engine->blueprint.variables;
  const nntc_settings *settings = &engine->blueprint.settings;
  const nntc_bin_trailer trailer = {
      settings->optimizer.type && nntc_same_name(settings->optimizer.type->name, NNTC_BIN_TAG),
      {(uint32_t)nntc_min(engine->position.epochs, UINT32_MAX),
       (uint32_t)nntc_min(engine->position.steps, UINT32_MAX)}};
  from.dialect = dialect_of(settings);
  from.renames = settings->model.rename;
  from.computations = engine->blueprint.network.computations;
  nntc_save_request request = {path,
                               settings->model.save_dtype,
                               flags,
                               from,
                               .as_bin = nntc_names_bin_file(&from.dialect, path),
                               .trailer = engine->mode == NNTC_TRAINING ? &trailer : NULL,
                               .schema = engine->schema};
  if (dtype && nntc_parse_format(engine->region.context, dtype, &request.format) != NNTC_OK) return NNTC_BAD_CALL;
  if (request.as_bin && variables->activations) {
    return NNTC_FAIL(NNTC_BAD_CALL, "saving %s: a .bin file cannot hold an integer model; name it .safetensors", path);
  }
  NNTC_TRY_IN(check_flags(variables, flags), "saving %s", path);
  NNTC_TRY_IN(nntc_check_replaceable(settings, path), "saving %s", path);
  if (flags & NNTC_SAVE_DRY_RUN) {
    nntc_report_shared_destination(settings, path);
    return nntc_weights_check_save(variables, &request);
  }
  if (!from.count) {
    NNTC_TRY(nntc_engine_start(engine));
    NNTC_TRY_IN(check_calibrated(variables), "saving %s", path);
  }
  return nntc_weights_save(variables, &request, &engine->saved);
}

nntc_status nntc_engine_save_as_held(const nntc_engine *engine, const char *path, const nntc_file_extras *extras) {
  const nntc_save_request request = {path, .from.computations = engine->blueprint.network.computations,
                                     .schema = engine->schema, .extras = extras};
  nntc_save_report report = {.region.context = engine->region.context};
  const nntc_status status = nntc_weights_save(&engine->blueprint.variables, &request, &report);
  nntc_region_release(&report.region);
  return status;
}

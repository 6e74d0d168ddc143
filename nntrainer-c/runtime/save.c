#include "nntrainer-c/runtime/save.h"

#include "base/text.h"
#include "nntrainer-c/runtime/destinations.h"
#include "nntrainer-c/runtime/load.h"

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
  from.dialect = nntc_bin_dialect_of(settings);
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

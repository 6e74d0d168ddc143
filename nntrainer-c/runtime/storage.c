#include "nntrainer-c/runtime/storage.h"

#include "nntrainer-c/files/tensor_writer.h"

nntc_status nntc_engine_load(nntc_engine *engine, nntc_paths paths, bool partial) {
  NNTC_TRY(nntc_engine_start(engine));
  return nntc_weights_load(engine->region.context, &engine->blueprint.variables, paths, partial);
}

static nntc_status check_formats(const nntc_variables *variables, const nntc_format *common) {
  for (size_t i = 0; i < variables->list.count; i++) {
    const nntc_variable *variable = &variables->list.items[i];
    const nntc_format *format = variable->storage.saved.dtype ? &variable->storage.saved : common;
    if (!nntc_role_is_quantized(variable->spec.role) || !format->dtype) continue;
    NNTC_TRY(nntc_weight_in_format(nntc_context_or_default(NULL), variable, format, &(nntc_raw_tensor){0}));
  }
  return NNTC_OK;
}

nntc_status nntc_engine_save(nntc_engine *engine, nntc_paths from, const char *path, const char *dtype,
                             uint32_t flags) {
  const nntc_variables *variables = &engine->blueprint.variables;
  nntc_save_request request = {path, engine->blueprint.settings.model.save_dtype, flags, from};
  if (dtype && nntc_parse_format(engine->region.context, dtype, &request.format) != NNTC_OK) return NNTC_BAD_CALL;
  if (flags & NNTC_SAVE_DRY_RUN) {
    NNTC_TRY(check_formats(variables, &request.format));
    return nntc_check_destination(path);
  }
  if (!from.count) NNTC_TRY(nntc_engine_start(engine));
  return nntc_weights_save(variables, &request, &engine->saved);
}

#include "nntrainer-c/files/weights.h"

#include "api/handles.h"
#include "nntrainer-c/files/safetensors.h"

nntc_status nntc_model_load_weights(nntc_model *model, const char *const *paths, size_t path_count, uint32_t flags) {
  NNTC_REQUIRE_COMPILED(model);
  NNTC_REQUIRE(paths && path_count, "there are no paths");
  for (size_t i = 0; i < path_count; i++) NNTC_REQUIRE_GIVEN(paths[i]);
  NNTC_REQUIRE(flags <= NNTC_LOAD_PARTIAL, "a flag is unknown");
  nntc_engine *engine = model->engine;
  NNTC_TRY(nntc_engine_start(engine));
  return nntc_weights_load(engine->region.context, &engine->blueprint.variables, paths, path_count,
                           flags & NNTC_LOAD_PARTIAL);
}

nntc_status nntc_model_save_weights(nntc_model *model, const char *path, uint32_t flags) {
  NNTC_REQUIRE_COMPILED(model);
  NNTC_REQUIRE_GIVEN(path);
  NNTC_REQUIRE(flags <= (NNTC_SAVE_TRAINED_ONLY | NNTC_SAVE_DRY_RUN), "a flag is unknown");
  if (flags & NNTC_SAVE_DRY_RUN) return nntc_weights_check_destination(path);
  nntc_engine *engine = model->engine;
  NNTC_TRY(nntc_engine_start(engine));
  return nntc_weights_save(engine->region.context, &engine->blueprint.variables, path, flags & NNTC_SAVE_TRAINED_ONLY);
}

nntc_status nntc_weight_file_open(const nntc_context *context, const char *path, nntc_weight_file **file) {
  NNTC_REQUIRE_GIVEN(path);
  NNTC_REQUIRE_GIVEN(file);
  return nntc_safetensors_open(nntc_context_or_default(context), path, file);
}

void nntc_weight_file_close(nntc_weight_file *file) { nntc_safetensors_close(file); }

const nntc_weight_file_info *nntc_weight_file_describe(const nntc_weight_file *file) {
  return file ? &file->info : NULL;
}

const nntc_stored_tensor_info *nntc_weight_file_tensor(const nntc_weight_file *file, size_t index) {
  return file && index < file->info.tensor_count ? &file->tensors[index].info : NULL;
}

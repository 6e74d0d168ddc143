#include "api/handles.h"
#include "nntrainer-c/formats/safetensors.h"
#include "nntrainer-c/formats/tensor_files.h"
#include "nntrainer-c/model/save.h"
#include "nntrainer-c/train/finalize.h"

enum { ALL_LOAD_FLAGS = NNTC_LOAD_PARTIAL | NNTC_LOAD_MAP };
enum { ALL_SAVE_FLAGS = NNTC_SAVE_TRAINED_ONLY | NNTC_SAVE_DRY_RUN | NNTC_SAVE_MERGE_LORA | NNTC_SAVE_MODEL };

static nntc_status load(nntc_model *model, nntc_paths files, uint32_t flags) {
  files.maps = flags & NNTC_LOAD_MAP;
  NNTC_TRY(nntc_compile_for_files(model, files));
  return nntc_trainer_load(&model->trainer, files, flags & NNTC_LOAD_PARTIAL);
}

nntc_status nntc_model_load_weights_from(nntc_model *model, const nntc_file *files, size_t file_count, uint32_t flags) {
  NNTC_ENTER_TO_LOAD(model);
  NNTC_REQUIRE(files && file_count, "there are no files");
  NNTC_REQUIRE(flags <= ALL_LOAD_FLAGS, "a flag is unknown");
  return load(model, (nntc_paths){.count = file_count, .files = files}, flags);
}

nntc_status nntc_model_load_weights(nntc_model *model, const char *const *paths, size_t path_count, uint32_t flags) {
  NNTC_ENTER_TO_LOAD(model);
  NNTC_REQUIRE(nntc_all_given(paths, path_count), "there are no paths, or one is null");
  NNTC_REQUIRE(flags <= ALL_LOAD_FLAGS, "a flag is unknown");
  return load(model, (nntc_paths){paths, path_count}, flags);
}

nntc_status nntc_model_save_weights(nntc_model *model, const char *path, const char *dtype, uint32_t flags) {
  NNTC_REQUIRE_COMPILED(model);
  const bool is_in_generator = nntc_guard_is_in_generator(&model->guard) && nntc_compiled(model)->is_training;
  NNTC_ENTER_AS(model, is_in_generator);
  NNTC_REQUIRE_GIVEN(path);
  NNTC_REQUIRE(flags <= ALL_SAVE_FLAGS, "a flag is unknown");
  if (!is_in_generator) return nntc_trainer_save(&model->trainer, nntc_to_path(path), dtype, flags);

  /* A batch is being loaded, so no other may run to score the weights. */
  const nntc_save_options options = {.dtype = dtype, .flags = flags, .epochs = model->trainer.position.epochs};
  return nntc_save_weights(nntc_compiled(model), path, options);
}

nntc_status nntc_model_save_weights_to(nntc_model *model, const nntc_destination *to, const char *dtype,
                                       uint32_t flags) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE_GIVEN(to);
  NNTC_REQUIRE(flags <= ALL_SAVE_FLAGS, "a flag is unknown");
  return nntc_trainer_save(&model->trainer, *to, dtype, flags);
}

nntc_status nntc_model_convert_weights(nntc_model *model, const char *const *sources, size_t source_count,
                                       const char *path, const char *dtype, uint32_t flags) {
  NNTC_ENTER_TO_LOAD(model);
  const bool has_own = model->backbones.bundle ||
                       (nntc_compiled(model) && nntc_has_pretrained(nntc_parameters_of(nntc_compiled(model))));
  NNTC_REQUIRE((has_own && !source_count) || nntc_all_given(sources, source_count),
               "there are no sources, or one is null");
  NNTC_REQUIRE_GIVEN(path);
  NNTC_REQUIRE(flags <= ALL_SAVE_FLAGS, "a flag is unknown");
  NNTC_TRY(nntc_compile_for_files(model, (nntc_paths){sources, source_count}));
  return nntc_save_weights(
      nntc_compiled(model), path,
      (nntc_save_options){
          {sources, source_count, .is_conversion = true}, dtype, flags, model->trainer.position.epochs});
}

nntc_status nntc_model_save_report(nntc_model *model, const char *path, const char *signature, const char *text) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE(path && signature && *signature, "the path or the signature is null or empty");
  return nntc_save_text_report(nntc_compiled(model), path, signature, text);
}

const nntc_saved_tensor_info *nntc_model_saved_tensor(const nntc_model *model, size_t index) {
  return nntc_compiled(model) && index < nntc_compiled(model)->saved.tensors.count
             ? &nntc_compiled(model)->saved.tensors.items[index]
             : NULL;
}

nntc_status nntc_weight_file_open(const nntc_context *context, const char *path, nntc_weight_file **file) {
  NNTC_REQUIRE_PLACE_FOR(file);
  NNTC_REQUIRE_GIVEN(path);
  return nntc_safetensors_open(nntc_context_or_default(context), nntc_file_at(path), file);
}

void nntc_weight_file_close(nntc_weight_file *file) { nntc_safetensors_close(file); }

const nntc_weight_file_info *nntc_weight_file_describe(const nntc_weight_file *file) {
  return file ? &file->info : NULL;
}

const nntc_stored_tensor_info *nntc_weight_file_tensor(const nntc_weight_file *file, size_t index) {
  return file && index < file->info.tensor_count ? file->listed[index] : NULL;
}

nntc_status nntc_weight_file_read(const nntc_weight_file *file, const char *name, nntc_tensor **tensor) {
  NNTC_REQUIRE_PLACE_FOR(tensor);
  NNTC_REQUIRE(file && name, "the file or the name is null");
  return nntc_read_tensor(file, name, tensor);
}

nntc_status nntc_weight_file_write(const char *path, const char *const *names, nntc_tensor *const *tensors,
                                   size_t count) {
  NNTC_REQUIRE(path && tensors, "the path or the tensors are null");
  NNTC_REQUIRE(nntc_all_given(names, count), "there are no names, or one is null");
  for (size_t i = 0; i < count; i++) NNTC_REQUIRE_MEMORY(tensors[i]);
  return nntc_save_tensors(path, names, (const nntc_tensor *const *)tensors, count);
}

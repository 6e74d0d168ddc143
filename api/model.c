#include "api/handles.h"
#include "nntrainer-c/frontends/ini/reader.h"
#include "nntrainer-c/frontends/ini/writer.h"
#include "nntrainer-c/frontends/nntrainer/old_keys.h"
#include "nntrainer-c/model/stored_adapters.h"

nntc_status nntc_model_create(const nntc_context *context, nntc_model **model) {
  NNTC_REQUIRE_GIVEN(model);
  context = nntc_context_or_default(context);
  *model = nntc_allocate(context, sizeof **model);
  if (!*model) return NNTC_NO_MEMORY;
  **model = (nntc_model){.document = {.region.context = context, .backbones = &(*model)->backbones},
                         .backbones.region.context = context};
  return NNTC_OK;
}

void nntc_model_destroy(nntc_model *model) {
  if (!model) return;
  model->guard.is_destroyed = true;
  nntc_model_cancel(model);
  if (model->guard.depth) return;
  model->guard.depth++; /* The allocator is a callback too. */
  nntc_trainer_release(&model->trainer);
  nntc_destination_release(model->document.region.context, model->trainer.checkpoint_destination);
  nntc_trainer_end_rounds(&model->trainer);
  nntc_compiled_model_destroy(nntc_compiled(model));
  nntc_document_clear(&model->document);
  nntc_backbones_release(&model->backbones);
  nntc_release(model->document.region.context, model);
}

nntc_status nntc_model_read(nntc_model *model, const nntc_file *file) {
  NNTC_REQUIRE_GIVEN(model);
  NNTC_REQUIRE_GIVEN(file);
  NNTC_ENTER(model);
  NNTC_REQUIRE(!model->document.sections.count, "the model is not empty; read the file first, then set keys");
  return nntc_read_model_file(&model->document, *file);
}

nntc_status nntc_model_read_ini(nntc_model *model, const char *path) {
  NNTC_REQUIRE_GIVEN(model);
  NNTC_REQUIRE_GIVEN(path);
  const nntc_file file = nntc_file_at(path);
  return nntc_model_read_ini_from(model, &file);
}

nntc_status nntc_model_read_ini_from(nntc_model *model, const nntc_file *file) {
  NNTC_REQUIRE_GIVEN(model);
  NNTC_REQUIRE_GIVEN(file);
  NNTC_ENTER(model);
  NNTC_REQUIRE(!model->document.sections.count, "the model is not empty; read the file first, then set keys");
  return nntc_ini_read(&model->document, *file);
}

static nntc_status write_ini(const nntc_document *document, const char *path, nntc_region *work) {
  NNTC_TRY_IN(nntc_upgrade_old_keys(document, work, &document), "saving %s", path);
  return nntc_ini_write(document, path);
}

nntc_status nntc_model_write_ini(const nntc_model *model, const char *path) {
  NNTC_REQUIRE_GIVEN(model);
  NNTC_REQUIRE_GIVEN(path);
  NNTC_ENTER_TO_READ((nntc_model *)model);
  nntc_region work = {.context = model->document.region.context};
  const nntc_status status = write_ini(&model->document, path, &work);
  nntc_region_release(&work);
  return status;
}

void nntc_refuse_call(const char *function, const char *complaint) { nntc_error_set("%s: %s", function, complaint); }

void nntc_refuse_uncompiled(const nntc_model *model, const char *function) {
  nntc_refuse_call(function,
                   model && model->awaits_weights ? NNTC_NO_INPUT_SHAPE : "the model is null or not compiled");
}

/* A model that is compiled already is replaced, unless this fails. */
static nntc_status compile(nntc_model *model, nntc_mode mode, nntc_shape_sources *shapes) {
  nntc_compiled_model *previous = nntc_compiled(model);
  nntc_compiled_model *compiled;                          /* The log must not find a model that is half compiled. */
  if (!previous) nntc_backbones_close(&model->backbones); /* A description that failed may have been corrected. */
  NNTC_TRY(nntc_compiled_model_create(&model->document, mode, shapes, &compiled));
  compiled->hooks = previous ? previous->hooks : (nntc_hooks){.is_stopped = &model->guard.is_destroyed};
  if (previous) nntc_trainer_release(&model->trainer);
  model->trainer.model = compiled;
  nntc_compiled_model_destroy(previous);
  model->mode = mode;
  model->has_inferred_shape = shapes->is_needed;
  model->awaits_weights = false;
  return NNTC_OK;
}

/* A network that came without keys has a default batch size, unless it only works at the one that it was exported with.
 */
static nntc_status compile_first(nntc_model *model, nntc_mode mode, nntc_shape_sources *shapes) {
  nntc_document *document = &model->document;
  if (mode != NNTC_TRAINING || !document->is_bare_network || nntc_model_get(model, NNTC_MODEL_SECTION, "batch_size")) {
    return compile(model, mode, shapes);
  }
  NNTC_TRY(nntc_document_set(document, NNTC_MODEL_SECTION, "batch_size", NNTC_IMPORTED_BATCH_SIZE));
  const nntc_status status = compile(model, mode, shapes);
  if (status == NNTC_OK) return NNTC_OK;
  NNTC_TRY(nntc_document_set(document, NNTC_MODEL_SECTION, "batch_size", NULL));
  return status == NNTC_BAD_MODEL ? compile(model, mode, shapes) : status;
}

nntc_status nntc_compile_for_files(nntc_model *model, nntc_paths files) {
  const nntc_compiled_model *compiled = nntc_compiled(model);
  bool is_needed = model->awaits_weights, gains_adapters = false;
  /* A model that has begun to use its memory stays as it is, and the load checks the weights against it. */
  const bool is_unused = compiled && !nntc_parameters_of(compiled)->has_values && !compiled->store->external.start;
  if (is_unused && model->has_inferred_shape) {
    NNTC_TRY(nntc_files_have_other_shapes(nntc_settings_of(compiled), nntc_module_of(compiled), files, &is_needed));
  }
  if (is_unused && model->mode == NNTC_INFERENCE) {
    NNTC_TRY(nntc_set_lora_keys_from_files(&model->document, files, &gains_adapters));
  }
  if (!is_needed && !gains_adapters) return NNTC_OK;
  const nntc_status status = compile(model, model->mode, &(nntc_shape_sources){.weights = files});
  if (status != NNTC_OK && gains_adapters) nntc_remove_lora_keys(&model->document);
  return status;
}

nntc_status nntc_model_compile(nntc_model *model, nntc_mode mode) {
  NNTC_REQUIRE_GIVEN(model);
  NNTC_ENTER(model);
  NNTC_REQUIRE(!nntc_compiled(model), "the model is already compiled");
  NNTC_REQUIRE(mode == NNTC_TRAINING || mode == NNTC_INFERENCE, "there is no such mode");
  nntc_shape_sources shapes = {0};
  const nntc_status status = compile_first(model, mode, &shapes);
  model->mode = mode;
  model->awaits_weights = shapes.is_missing;
  return shapes.is_missing ? NNTC_OK : status;
}

nntc_status nntc_model_compile_for_weights(nntc_model *model, nntc_mode mode, const char *const *paths,
                                           size_t path_count) {
  NNTC_REQUIRE_GIVEN(model);
  NNTC_ENTER(model);
  NNTC_REQUIRE(!nntc_compiled(model), "the model is already compiled");
  NNTC_REQUIRE(mode == NNTC_TRAINING || mode == NNTC_INFERENCE, "there is no such mode");
  NNTC_REQUIRE(!path_count || nntc_all_given(paths, path_count), "a path is null");
  const nntc_paths files = {paths, path_count};
  bool gains_adapters = false;
  if (mode == NNTC_INFERENCE) NNTC_TRY(nntc_set_lora_keys_from_files(&model->document, files, &gains_adapters));
  const nntc_status status = compile_first(model, mode, &(nntc_shape_sources){.weights = files});
  if (status != NNTC_OK && gains_adapters) nntc_remove_lora_keys(&model->document);
  return status;
}

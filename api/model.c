#include "api/handles.h"
#include "nntrainer-c/frontends/ini/reader.h"
#include "nntrainer-c/frontends/ini/writer.h"
#include "nntrainer-c/frontends/nntrainer/old_keys.h"

nntc_status nntc_model_create(const nntc_context *context, nntc_model **model) {
  NNTC_REQUIRE_GIVEN(model);
  context = nntc_context_or_default(context);
  *model = nntc_allocate(context, sizeof **model);
  if (!*model) return NNTC_NO_MEMORY;
  **model = (nntc_model){.document.region.context = context};
  return NNTC_OK;
}

void nntc_model_destroy(nntc_model *model) {
  if (!model) return;
  model->guard.is_destroyed = true;
  nntc_model_cancel(model);
  if (model->guard.depth) return;
  model->guard.depth++; /* The allocator is a callback too. */
  nntc_trainer_release(&model->trainer);
  nntc_compiled_model_destroy(nntc_compiled(model));
  nntc_document_clear(&model->document);
  nntc_release(model->document.region.context, model);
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

nntc_status nntc_model_compile(nntc_model *model, nntc_mode mode) {
  NNTC_REQUIRE_GIVEN(model);
  NNTC_ENTER(model);
  NNTC_REQUIRE(!nntc_compiled(model), "the model is already compiled");
  NNTC_REQUIRE(mode == NNTC_TRAINING || mode == NNTC_INFERENCE, "there is no such mode");
  nntc_compiled_model *compiled; /* The log must not find a model that is half compiled. */
  NNTC_TRY(nntc_compiled_model_create(&model->document, mode, &compiled));
  model->trainer.model = compiled;
  return NNTC_OK;
}

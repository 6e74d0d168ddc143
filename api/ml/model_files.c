/* Loading and saving. */
#include <string.h>
#include <unistd.h>

#include "api/ml/model.h"
#include "base/text.h"
#include "nntrainer-c/formats/io.h"
#include "nntrainer-c/frontends/ini/reader.h"
#include "nntrainer-c/frontends/ini/writer.h"
#include "nntrainer-c/frontends/nntrainer/old_keys.h"
#include "nntrainer-c/model/load.h"
#include "nntrainer-c/model/save.h"

static nntc_status add_layers(nntc_ml_model *model, const nntc_document *file) {
  const size_t before = model->layers.count;
  for (size_t i = 0; i < file->sections.count; i++) {
    const nntc_section *section = &file->sections.items[i];
    if (nntc_section_is_reserved(section)) continue;
    nntc_ml_layer *layer;
    NNTC_TRY(nntc_ml_layer_from_section(section, &layer));
    const nntc_status status = nntc_locate_error(nntc_ml_append_layer(model, layer), section, NULL);
    if (status != NNTC_OK) return nntc_ml_destroy(&layer->object), status;
  }
  return model->layers.count > before
             ? NNTC_OK
             : nntc_locate_error_in_file(NNTC_FAIL(NNTC_BAD_MODEL, "there are no layers"), file);
}

static nntc_status take_description(nntc_ml_model *model, nntc_document *file, bool with_weights) {
  nntc_document *own = &model->object.keys;
  nntc_settings settings;
  memcpy(file->generators, own->generators, sizeof own->generators);
  const nntc_document *upgraded;
  NNTC_TRY(nntc_upgrade_old_keys(file, &file->region, &upgraded));
  NNTC_TRY(nntc_settings_parse(&settings, upgraded, &file->region));
  const char *weights = with_weights ? settings.model.save_path : NULL;
  if (weights && access(weights, F_OK) != 0) return NNTC_FAIL_SYSTEM("%s", weights);
  NNTC_TRY(add_layers(model, settings.document));

  NNTC_TRY(nntc_document_copy_origin(own, settings.document));
  for (size_t i = 0; i < settings.document->sections.count; i++) {
    const nntc_section *section = &settings.document->sections.items[i];
    if (nntc_section_is_reserved(section)) NNTC_TRY(nntc_ml_put_section(own, section));
  }
  model->weights_to_load = weights ? nntc_region_text(&own->region, weights, strlen(weights)) : NULL;
  return weights && !model->weights_to_load ? NNTC_NO_MEMORY : NNTC_OK;
}

static nntc_status load_ini(nntc_ml_model *model, const char *path, bool with_weights) {
  if (model->trainer.model || model->has_read_ini) {
    return NNTC_FAIL(NNTC_BAD_CALL, "%s: a model takes one INI file, before it is compiled", path);
  }
  const size_t layers_before = model->layers.count;
  nntc_document file = {.region.context = &model->context, .is_nntrainer = true};
  nntc_status status = nntc_ini_read(&file, nntc_file_at(path));
  if (status == NNTC_OK) status = take_description(model, &file, with_weights);
  nntc_document_clear(&file);
  model->has_read_ini = status == NNTC_OK;
  while (status != NNTC_OK && model->layers.count > layers_before) {
    nntc_ml_destroy(&model->layers.items[--model->layers.count]->object);
  }
  return status;
}

static int check_format(ml_train_model_format_e format) {
  if ((size_t)format <= ML_TRAIN_MODEL_FORMAT_INI_WITH_BIN) return ML_ERROR_NONE;
  return NNTC_ML_REFUSE("format %d is not supported: only BIN, INI and INI_WITH_BIN are", (int)format);
}

int ml_train_model_load(ml_train_model_h model, const char *file_path, ml_train_model_format_e format) {
  nntc_ml_model *m = nntc_ml_find_idle(model);
  NNTC_ML_REQUIRE_FOUND(m);
  NNTC_ML_REQUIRE_GIVEN(file_path);
  if (check_format(format)) return ML_ERROR_INVALID_PARAMETER;
  if (format != ML_TRAIN_MODEL_FORMAT_BIN) {
    return nntc_ml_code(load_ini(m, file_path, format == ML_TRAIN_MODEL_FORMAT_INI_WITH_BIN));
  }
  if (!m->trainer.model) return NNTC_FAIL(ML_ERROR_UNKNOWN, "%s: compile the model before loading weights", __func__);
  /* In "a;b", the first file is for an accelerator. */
  if (strchr(file_path, ';') && nntc_is_missing(file_path)) file_path = strchr(file_path, ';') + 1;
  return nntc_ml_code(nntc_trainer_load(&m->trainer, (nntc_paths){&file_path, 1}, false));
}

int ml_train_model_construct_with_conf(const char *model_conf, ml_train_model_h *model) {
  NNTC_ML_REQUIRE_GIVEN(model_conf);
  int code = ml_train_model_construct(model);
  if (code) return code;
  code = ml_train_model_load(*model, model_conf, ML_TRAIN_MODEL_FORMAT_INI);
  if (!code) return code;
  ml_train_model_destroy(*model);
  *model = NULL;
  return code;
}

static nntc_status save_weights_beside(nntc_ml_model *model, const char *ini_path, nntc_document *document) {
  const char *whole = nntc_absolute_path(ini_path, &document->region);
  if (!whole) return NNTC_NO_MEMORY;
  if (nntc_ends_with(whole, ".bin")) {
    return NNTC_FAIL(NNTC_BAD_CALL, "%s: that name is needed for the weights", ini_path);
  }
  const char *dot = strrchr(strrchr(whole, '/'), '.');
  const char *stem = nntc_region_text(&document->region, whole, dot ? (size_t)(dot - whole) : strlen(whole));
  const char *path = stem ? nntc_region_join(&document->region, stem, "", ".bin") : NULL;
  if (!path) return NNTC_NO_MEMORY;
  NNTC_TRY(nntc_document_set(document, NNTC_MODEL_SECTION, "save_path", path));
  return nntc_save_weights(model->trainer.model, path, (nntc_save_options){.epochs = model->trainer.position.epochs});
}

static nntc_status save_ini(nntc_ml_model *model, const char *path, bool with_weights) {
  if (!nntc_is_missing(path)) return NNTC_FAIL(NNTC_BAD_CALL, "%s exists already", path);
  nntc_document document = {.region.context = model->object.keys.region.context};
  nntc_status status = nntc_ml_describe(model, &document);
  if (status == NNTC_OK && with_weights) status = save_weights_beside(model, path, &document);
  if (status == NNTC_OK) status = nntc_ini_write(&document, path);
  nntc_document_clear(&document);
  return status;
}

int ml_train_model_save(ml_train_model_h model, const char *file_path, ml_train_model_format_e format) {
  nntc_ml_model *m = nntc_ml_find(model, NNTC_ML_MODEL);
  NNTC_ML_REQUIRE_FOUND(m);
  NNTC_ML_REQUIRE_GIVEN(file_path);
  if (check_format(format)) return ML_ERROR_INVALID_PARAMETER;
  if (!m->trainer.model) return NNTC_FAIL(ML_ERROR_UNKNOWN, "%s: compile the model before saving it", __func__);
  if (format == ML_TRAIN_MODEL_FORMAT_BIN) {
    return nntc_ml_code(
        nntc_save_weights(m->trainer.model, file_path, (nntc_save_options){.epochs = m->trainer.position.epochs}));
  }
  return nntc_ml_code(save_ini(m, file_path, format == ML_TRAIN_MODEL_FORMAT_INI_WITH_BIN));
}

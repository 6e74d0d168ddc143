/* Loading and saving. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api/ml/model.h"
#include "base/paths.h"
#include "base/text.h"

/* Finds the file that [Model] save_path names, if there is such a key. It is relative to the INI file's folder. */
static nntc_status find_weights(const nntc_model *file, const char *ini_path, nntc_region *region, const char **path) {
  const char *written = nntc_model_get(file, NNTC_ML_MODEL_SECTION, "save_path");
  if (!written) return NNTC_OK;
  char folder[PATH_MAX] = "";
  if (written[0] != '/') {
    if (!realpath(ini_path, folder)) return NNTC_FAIL_SYSTEM("%s", ini_path);
    strrchr(folder, '/')[1] = '\0';
  }
  *path = nntc_region_join(region, folder, "", written);
  if (!*path) return NNTC_NO_MEMORY;
  return access(*path, F_OK) == 0 ? NNTC_OK : NNTC_FAIL_SYSTEM("%s", *path);
}

static nntc_status add_layers(nntc_ml_model *model, nntc_model *file, const char *path) {
  const size_t before = model->layers.count;
  const nntc_section_info *section;
  for (size_t i = 0; (section = nntc_model_section(file, i)); i++) {
    if (section->kind == NNTC_SECTION_LAYER) NNTC_TRY(nntc_ml_append_section(model, file, section));
  }
  return model->layers.count > before ? NNTC_OK : NNTC_FAIL(NNTC_BAD_MODEL, "%s: there are no layers", path);
}

static nntc_status read_description(nntc_ml_model *model, nntc_model *file, const char *path, bool with_weights) {
  const char *weights = NULL;
  NNTC_TRY(nntc_model_read_ini(file, path));
  NNTC_TRY(nntc_model_expand(file));
  if (with_weights) NNTC_TRY(find_weights(file, path, &model->object.region, &weights));
  NNTC_TRY(add_layers(model, file, path));
  const nntc_section_info *section;
  for (size_t i = 0; (section = nntc_model_section(file, i)); i++) {
    if (section->kind == NNTC_SECTION_LAYER) continue;
    NNTC_TRY(nntc_model_copy_section(model->object.description, section->name, file, section->name));
  }
  model->weights_to_load = weights;
  return NNTC_OK;
}

static nntc_status load_ini(nntc_ml_model *model, const char *path, bool with_weights) {
  if (model->compiled || model->has_read_ini) {
    return NNTC_FAIL(NNTC_BAD_CALL, "%s: a model takes one INI file, before it is compiled", path);
  }
  const size_t layers_before = model->layers.count;
  nntc_model *file;
  NNTC_TRY(nntc_model_create(model->context, &file));
  const nntc_status status = read_description(model, file, path, with_weights);
  nntc_model_destroy(file);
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
  NNTC_ML_TRY(check_format(format));
  if (format != ML_TRAIN_MODEL_FORMAT_BIN) {
    return nntc_ml_code(load_ini(m, file_path, format == ML_TRAIN_MODEL_FORMAT_INI_WITH_BIN));
  }
  if (!m->compiled) return NNTC_FAIL(ML_ERROR_UNKNOWN, "%s: compile the model before loading weights", __func__);
  /* In "a;b", the first file is for an accelerator. */
  if (strchr(file_path, ';') && nntc_is_missing(file_path)) file_path = strchr(file_path, ';') + 1;
  return nntc_ml_code(nntc_model_load_weights(m->compiled, &file_path, 1, 0));
}

int ml_train_model_construct_with_conf(const char *model_conf, ml_train_model_h *model) {
  NNTC_ML_REQUIRE_GIVEN(model_conf);
  NNTC_ML_TRY(ml_train_model_construct(model));
  const int code = ml_train_model_load(*model, model_conf, ML_TRAIN_MODEL_FORMAT_INI);
  if (code == ML_ERROR_NONE) return code;
  ml_train_model_destroy(*model);
  *model = NULL;
  return code;
}

static nntc_status save_weights_beside(const nntc_ml_model *model, const char *ini_path, nntc_region *work,
                                       nntc_model *description) {
  const char *absolute = nntc_absolute_path(ini_path, work);
  if (!absolute) return NNTC_NO_MEMORY;
  if (nntc_ends_with(absolute, ".bin")) {
    return NNTC_FAIL(NNTC_BAD_CALL, "%s: that name is needed for the weights", ini_path);
  }
  const char *dot = strrchr(strrchr(absolute, '/'), '.');
  const char *stem = nntc_region_text(work, absolute, dot ? (size_t)(dot - absolute) : strlen(absolute));
  const char *path = stem ? nntc_region_join(work, stem, "", ".bin") : NULL;
  if (!path) return NNTC_NO_MEMORY;
  NNTC_TRY(nntc_model_set(description, NNTC_ML_MODEL_SECTION, "save_path", path));
  return nntc_model_save_weights(model->compiled, path, NULL, 0);
}

static nntc_status write_files(const nntc_ml_model *model, const char *path, bool with_weights, nntc_region *work,
                               nntc_model **description) {
  NNTC_TRY(nntc_ml_assemble(model, NULL, description));
  if (with_weights) NNTC_TRY(save_weights_beside(model, path, work, *description));
  return nntc_model_write_ini(*description, path);
}

static nntc_status save_ini(const nntc_ml_model *model, const char *path, bool with_weights) {
  if (!nntc_is_missing(path)) return NNTC_FAIL(NNTC_BAD_CALL, "%s exists already", path);
  nntc_region work = {.context = model->context};
  nntc_model *description = NULL;
  const nntc_status status = write_files(model, path, with_weights, &work, &description);
  nntc_model_destroy(description);
  nntc_region_release(&work);
  return status;
}

int ml_train_model_save(ml_train_model_h model, const char *file_path, ml_train_model_format_e format) {
  const nntc_ml_model *m = nntc_ml_find(model, NNTC_ML_MODEL);
  NNTC_ML_REQUIRE_FOUND(m);
  NNTC_ML_REQUIRE_GIVEN(file_path);
  NNTC_ML_TRY(check_format(format));
  if (!m->compiled) return NNTC_FAIL(ML_ERROR_UNKNOWN, "%s: compile the model before saving it", __func__);
  if (format == ML_TRAIN_MODEL_FORMAT_BIN) {
    return nntc_ml_code(nntc_model_save_weights(m->compiled, file_path, NULL, 0));
  }
  return nntc_ml_code(save_ini(m, file_path, format == ML_TRAIN_MODEL_FORMAT_INI_WITH_BIN));
}

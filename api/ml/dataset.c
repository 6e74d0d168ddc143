/* A dataset is a section for each mode that has a source. */
#include <string.h>

#include "api/ml/model.h"
#include "base/io.h"
#include "base/paths.h"
#include "base/properties.h"
#include "base/text.h"

const char *const nntc_ml_dataset_sections[NNTC_ML_MODES] = {"train_set", "valid_set", "test_set"};

typedef struct {
  nntc_ml_object object;
  ml_train_datagen_cb generators[NNTC_ML_MODES]; /* Null for a file. */
} ml_dataset;

/* A generator if it has a function, and else a file. */
typedef struct {
  ml_train_datagen_cb generator;
  void *user_data;
  const char *path;
} data_source;

static nntc_status check_mode(ml_train_dataset_mode_e mode) {
  return (size_t)mode < NNTC_ML_MODES ? NNTC_OK : NNTC_FAIL(NNTC_BAD_CALL, "there is no dataset mode %d", (int)mode);
}

static nntc_status check_readable(const char *path) {
  int fd;
  NNTC_TRY_IN(nntc_open_for_reading(path, &fd, &(int64_t){0}) == NNTC_OK ? NNTC_OK : NNTC_BAD_CALL, "%s", path);
  nntc_close(&fd);
  return NNTC_OK;
}

/* The section is made in an empty draft, so that none of its former keys remain. */
static nntc_status replace_section(ml_dataset *dataset, ml_train_dataset_mode_e mode, data_source source,
                                   nntc_model *draft) {
  const char *section = nntc_ml_dataset_sections[mode];
  if (source.generator) {
    NNTC_TRY(nntc_model_set_generator(draft, (nntc_split)mode, source.generator, source.user_data));
  } else {
    NNTC_TRY(nntc_model_set(draft, section, "type", "file"));
    NNTC_TRY(nntc_model_set(draft, section, "path", source.path));
  }
  NNTC_TRY(nntc_model_copy_section(dataset->object.description, section, draft, section));
  dataset->generators[mode] = source.generator;
  return NNTC_OK;
}

static nntc_status set_source(ml_dataset *dataset, ml_train_dataset_mode_e mode, data_source source) {
  nntc_model *draft;
  NNTC_TRY(nntc_model_create(NULL, &draft));
  const nntc_status status = replace_section(dataset, mode, source, draft);
  nntc_model_destroy(draft);
  return status;
}

static nntc_status set_generator(ml_dataset *dataset, ml_train_dataset_mode_e mode, ml_train_datagen_cb generator,
                                 void *user_data) {
  NNTC_TRY(check_mode(mode));
  if (!generator) return NNTC_FAIL(NNTC_BAD_CALL, "the generator is null");
  return set_source(dataset, mode, (data_source){generator, user_data});
}

static nntc_status set_file(ml_dataset *dataset, ml_train_dataset_mode_e mode, const char *path) {
  NNTC_TRY(check_mode(mode));
  if (!path) return NNTC_FAIL(NNTC_BAD_CALL, "the path is null");
  NNTC_TRY(check_readable(path));
  const char *absolute = nntc_absolute_path(path, &dataset->object.region);
  return absolute ? set_source(dataset, mode, (data_source){.path = absolute}) : NNTC_NO_MEMORY;
}

int ml_train_dataset_create(ml_train_dataset_h *dataset) {
  NNTC_ML_REQUIRE_GIVEN(dataset);
  nntc_ml_object *object;
  const nntc_status status = nntc_ml_create(NNTC_ML_DATASET, sizeof(ml_dataset), &object);
  return nntc_ml_return_handle(status, object, dataset);
}

static nntc_status create_with_generators(const ml_train_datagen_cb *generators, nntc_ml_object **object) {
  NNTC_TRY(nntc_ml_create(NNTC_ML_DATASET, sizeof(ml_dataset), object));
  for (ml_train_dataset_mode_e mode = 0; mode <= ML_TRAIN_DATASET_MODE_TEST; mode++) {
    if (!generators[mode] && mode != ML_TRAIN_DATASET_MODE_TRAIN) continue;
    NNTC_TRY(set_generator((ml_dataset *)*object, mode, generators[mode], NULL));
  }
  return NNTC_OK;
}

int ml_train_dataset_create_with_generator(ml_train_dataset_h *dataset, ml_train_datagen_cb train_cb,
                                           ml_train_datagen_cb valid_cb, ml_train_datagen_cb test_cb) {
  NNTC_ML_REQUIRE_GIVEN(dataset);
  nntc_ml_object *object;
  const nntc_status status = create_with_generators((ml_train_datagen_cb[]){train_cb, valid_cb, test_cb}, &object);
  return nntc_ml_return_handle(status, object, dataset);
}

static nntc_status create_with_files(const char *const *paths, nntc_ml_object **object) {
  NNTC_TRY(nntc_ml_create(NNTC_ML_DATASET, sizeof(ml_dataset), object));
  for (ml_train_dataset_mode_e mode = 0; mode <= ML_TRAIN_DATASET_MODE_TEST; mode++) {
    if (!paths[mode] && mode != ML_TRAIN_DATASET_MODE_TRAIN) continue;
    NNTC_TRY(set_file((ml_dataset *)*object, mode, paths[mode]));
  }
  return NNTC_OK;
}

int ml_train_dataset_create_with_file(ml_train_dataset_h *dataset, const char *train_file, const char *valid_file,
                                      const char *test_file) {
  NNTC_ML_REQUIRE_GIVEN(dataset);
  nntc_ml_object *object;
  const nntc_status status = create_with_files((const char *[]){train_file, valid_file, test_file}, &object);
  return nntc_ml_return_handle(status, object, dataset);
}

int ml_train_dataset_destroy(ml_train_dataset_h dataset) {
  return nntc_ml_destroy_unattached(dataset, NNTC_ML_DATASET);
}

int ml_train_dataset_add_generator(ml_train_dataset_h dataset, ml_train_dataset_mode_e mode, ml_train_datagen_cb cb,
                                   void *user_data) {
  ml_dataset *object = nntc_ml_find(dataset, NNTC_ML_DATASET);
  NNTC_ML_REQUIRE_FOUND(object);
  return nntc_ml_code(set_generator(object, mode, cb, user_data));
}

int ml_train_dataset_add_file(ml_train_dataset_h dataset, ml_train_dataset_mode_e mode, const char *file) {
  ml_dataset *object = nntc_ml_find(dataset, NNTC_ML_DATASET);
  NNTC_ML_REQUIRE_FOUND(object);
  return nntc_ml_code(set_file(object, mode, file));
}

typedef struct {
  ml_dataset *dataset;
  int mode;
} dataset_mode;

static bool takes_key(bool is_generator, const char *key) {
  if (strcmp(key, "buffer_size") == 0 || strcmp(key, "drop_last") == 0) return true;
  return !is_generator && (strcmp(key, "path") == 0 || strcmp(key, "shuffle") == 0);
}

static nntc_status set_on_source(void *self, nntc_key_names key, const char *value) {
  const dataset_mode *target = self;
  const bool is_generator = target->dataset->generators[target->mode] != NULL;
  if (!takes_key(is_generator, key.name)) {
    return NNTC_FAIL(NNTC_BAD_CALL, "a %s takes no '%s'", is_generator ? "generator" : "file", key.name);
  }
  if (nntc_key_is_path(key.name)) NNTC_TRY(check_readable(value));
  return nntc_ml_store(target->dataset->object.description, nntc_ml_dataset_sections[target->mode], key, value);
}

static bool has_source(const ml_dataset *dataset, int mode) {
  return nntc_model_has_data(dataset->object.description, (nntc_split)mode);
}

static nntc_status set_properties(ml_dataset *dataset, int mode, va_list texts) {
  if (!has_source(dataset, mode)) {
    return NNTC_FAIL(NNTC_BAD_CALL, "[%s] has no source yet", nntc_ml_dataset_sections[mode]);
  }
  const nntc_ml_target target = {NNTC_SECTION_DATASET, NULL, set_on_source, &(dataset_mode){dataset, mode}};
  for (const char *text; (text = va_arg(texts, const char *));) {
    if (!nntc_same_name(text, "user_data")) {
      NNTC_TRY(nntc_ml_set_text(target, text));
      continue;
    }
    void *user_data = va_arg(texts, void *);
    if (!user_data) return NNTC_FAIL(NNTC_BAD_CALL, "a pointer must follow \"user_data\"");
    /* A file has no use for it, but may share the call with a generator. */
    if (!dataset->generators[mode]) continue;
    NNTC_TRY(
        nntc_model_set_generator(dataset->object.description, (nntc_split)mode, dataset->generators[mode], user_data));
  }
  return NNTC_OK;
}

int ml_train_dataset_set_property_for_mode(ml_train_dataset_h dataset, ml_train_dataset_mode_e mode, ...) {
  ml_dataset *object = nntc_ml_find(dataset, NNTC_ML_DATASET);
  NNTC_ML_REQUIRE_FOUND(object);
  if (check_mode(mode) != NNTC_OK) return ML_ERROR_INVALID_PARAMETER;
  va_list texts;
  va_start(texts, mode);
  const nntc_status status = set_properties(object, (int)mode, texts);
  va_end(texts);
  return nntc_ml_code(status);
}

int ml_train_dataset_set_property_for_mode_with_single_param(ml_train_dataset_h dataset, ml_train_dataset_mode_e mode,
                                                             const char *single_param) {
  return ml_train_dataset_set_property_for_mode(dataset, mode, single_param, NULL);
}

int ml_train_dataset_set_property(ml_train_dataset_h dataset, ...) {
  ml_dataset *object = nntc_ml_find(dataset, NNTC_ML_DATASET);
  NNTC_ML_REQUIRE_FOUND(object);
  if (!nntc_model_section(object->object.description, 0)) {
    return NNTC_ML_REFUSE("%s: the dataset has no source yet", __func__);
  }
  for (int mode = 0; mode < NNTC_ML_MODES; mode++) {
    if (!has_source(object, mode)) continue;
    va_list texts;
    va_start(texts, dataset);
    const nntc_status status = set_properties(object, mode, texts);
    va_end(texts);
    NNTC_ML_TRY(nntc_ml_code(status));
  }
  return ML_ERROR_NONE;
}

/* A dataset is a section for each mode that has a source. Modes and splits have the same numbers. */
#include <string.h>

#include "api/ml/model.h"
#include "base/properties.h"
#include "base/text.h"
#include "nntrainer-c/data/config.h"
#include "nntrainer-c/formats/io.h"

static nntc_status check_mode(ml_train_dataset_mode_e mode) {
  return (size_t)mode < NNTC_SPLITS ? NNTC_OK : NNTC_FAIL(NNTC_BAD_CALL, "there is no dataset mode %d", (int)mode);
}

static nntc_status check_readable(const char *path) {
  int fd;
  NNTC_TRY_IN(nntc_open_for_reading(path, &fd, &(int64_t){0}) == NNTC_OK ? NNTC_OK : NNTC_BAD_CALL, "%s", path);
  nntc_close(&fd);
  return NNTC_OK;
}

static nntc_status set_generator(nntc_ml_object *dataset, ml_train_dataset_mode_e mode, nntc_generator generator) {
  NNTC_TRY(check_mode(mode));
  if (!generator.make) return NNTC_FAIL(NNTC_BAD_CALL, "the generator is null");
  nntc_entry type = {"type", nntc_data_generator.name};
  NNTC_TRY(nntc_ml_put_section(&dataset->keys, &(nntc_section){nntc_split_sections[mode], .entries = {&type, 1}}));
  dataset->keys.generators[mode] = generator;
  return NNTC_OK;
}

static nntc_status set_file(nntc_ml_object *dataset, ml_train_dataset_mode_e mode, const char *path) {
  NNTC_TRY(check_mode(mode));
  if (!path) return NNTC_FAIL(NNTC_BAD_CALL, "the path is null");
  NNTC_TRY(check_readable(path));
  nntc_entry entries[] = {{"type", nntc_data_file.name}, {"path", nntc_absolute_path(path, &dataset->keys.region)}};
  if (!entries[1].value) return NNTC_NO_MEMORY;
  NNTC_TRY(nntc_ml_put_section(&dataset->keys, &(nntc_section){nntc_split_sections[mode], .entries = {entries, 2}}));
  dataset->keys.generators[mode] = (nntc_generator){0};
  return NNTC_OK;
}

int ml_train_dataset_create(ml_train_dataset_h *dataset) {
  NNTC_ML_REQUIRE_GIVEN(dataset);
  nntc_ml_object *object;
  const nntc_status status = nntc_ml_create(NNTC_ML_DATASET, sizeof *object, &object);
  return nntc_ml_hand_out(status, object, dataset);
}

int ml_train_dataset_create_with_generator(ml_train_dataset_h *dataset, ml_train_datagen_cb train_cb,
                                           ml_train_datagen_cb valid_cb, ml_train_datagen_cb test_cb) {
  NNTC_ML_REQUIRE_GIVEN(dataset);
  const ml_train_datagen_cb callbacks[NNTC_SPLITS] = {train_cb, valid_cb, test_cb};
  nntc_ml_object *object;
  nntc_status status = nntc_ml_create(NNTC_ML_DATASET, sizeof *object, &object);
  for (ml_train_dataset_mode_e mode = 0; status == NNTC_OK && mode <= ML_TRAIN_DATASET_MODE_TEST; mode++) {
    if (callbacks[mode] || mode == ML_TRAIN_DATASET_MODE_TRAIN) {
      status = set_generator(object, mode, (nntc_generator){callbacks[mode]});
    }
  }
  return nntc_ml_hand_out(status, object, dataset);
}

int ml_train_dataset_create_with_file(ml_train_dataset_h *dataset, const char *train_file, const char *valid_file,
                                      const char *test_file) {
  NNTC_ML_REQUIRE_GIVEN(dataset);
  const char *const paths[NNTC_SPLITS] = {train_file, valid_file, test_file};
  nntc_ml_object *object;
  nntc_status status = nntc_ml_create(NNTC_ML_DATASET, sizeof *object, &object);
  for (ml_train_dataset_mode_e mode = 0; status == NNTC_OK && mode <= ML_TRAIN_DATASET_MODE_TEST; mode++) {
    if (paths[mode] || mode == ML_TRAIN_DATASET_MODE_TRAIN) status = set_file(object, mode, paths[mode]);
  }
  return nntc_ml_hand_out(status, object, dataset);
}

int ml_train_dataset_destroy(ml_train_dataset_h dataset) {
  return nntc_ml_destroy_unattached(dataset, NNTC_ML_DATASET);
}

int ml_train_dataset_add_generator(ml_train_dataset_h dataset, ml_train_dataset_mode_e mode, ml_train_datagen_cb cb,
                                   void *user_data) {
  nntc_ml_object *object = nntc_ml_find(dataset, NNTC_ML_DATASET);
  NNTC_ML_REQUIRE_FOUND(object);
  return nntc_ml_code(set_generator(object, mode, (nntc_generator){cb, user_data}));
}

int ml_train_dataset_add_file(ml_train_dataset_h dataset, ml_train_dataset_mode_e mode, const char *file) {
  nntc_ml_object *object = nntc_ml_find(dataset, NNTC_ML_DATASET);
  NNTC_ML_REQUIRE_FOUND(object);
  return nntc_ml_code(set_file(object, mode, file));
}

typedef struct {
  nntc_document *keys;
  const char *section;
  nntc_generator *generator; /* Null for a file. */
} source;

static nntc_status set_on_source(void *self, const nntc_key *key, const char *value) {
  const source *s = self;
  const bool is_path = strcmp(key->name, "path") == 0, shuffles = strcmp(key->name, "shuffle") == 0;
  if (s->generator ? nntc_key_is_path(key->name) || shuffles : nntc_key_is_path(key->name) && !is_path) {
    return NNTC_FAIL(NNTC_BAD_CALL, "a %s takes no '%s'", s->generator ? "generator" : "file", key->name);
  }
  if (is_path) NNTC_TRY(check_readable(value));
  return nntc_ml_store(s->keys, s->section, key, value);
}

static nntc_status set_properties(nntc_ml_object *dataset, int mode, va_list texts) {
  static const nntc_ml_keys keys = {{{nntc_data_keys, sizeof(nntc_data_config)}}};
  nntc_generator *generator = &dataset->keys.generators[mode];
  source s = {&dataset->keys, nntc_split_sections[mode], generator->make ? generator : NULL};
  if (!nntc_document_find(s.keys, s.section)) return NNTC_FAIL(NNTC_BAD_CALL, "[%s] has no source yet", s.section);
  for (const char *text; (text = va_arg(texts, const char *));) {
    if (!nntc_same_name(text, "user_data")) {
      NNTC_TRY(nntc_ml_set_text(text, &keys, set_on_source, &s));
      continue;
    }
    void *user_data = va_arg(texts, void *);
    if (!user_data) return NNTC_FAIL(NNTC_BAD_CALL, "a pointer must follow \"user_data\"");
    generator->user_data = user_data; /* A file has no use for it, but may share the call with a generator. */
  }
  return NNTC_OK;
}

int ml_train_dataset_set_property_for_mode(ml_train_dataset_h dataset, ml_train_dataset_mode_e mode, ...) {
  nntc_ml_object *object = nntc_ml_find(dataset, NNTC_ML_DATASET);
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
  nntc_ml_object *object = nntc_ml_find(dataset, NNTC_ML_DATASET);
  NNTC_ML_REQUIRE_FOUND(object);
  if (!object->keys.sections.count) return NNTC_ML_REFUSE("%s: the dataset has no source yet", __func__);
  nntc_status status = NNTC_OK;
  for (int mode = 0; status == NNTC_OK && mode < NNTC_SPLITS; mode++) {
    va_list texts;
    va_start(texts, dataset);
    if (nntc_document_find(&object->keys, nntc_split_sections[mode])) status = set_properties(object, mode, texts);
    va_end(texts);
  }
  return nntc_ml_code(status);
}

/* Compiling and running. */
#include <string.h>

#include "api/ml/model.h"
#include "base/sizes.h"

static nntc_status assemble_and_compile(const nntc_ml_model *model, nntc_model **compiled) {
  NNTC_TRY(nntc_ml_assemble(model, model->context, compiled));
  NNTC_TRY(nntc_model_compile_for_weights(*compiled, NNTC_TRAINING, NULL, 0));
  return model->weights_to_load ? nntc_model_load_weights(*compiled, &model->weights_to_load, 1, 0) : NNTC_OK;
}

static nntc_status compile(nntc_ml_model *model, va_list texts) {
  NNTC_TRY(nntc_ml_set_list((nntc_ml_target){NNTC_SECTION_MODEL, NULL, nntc_ml_set_on_object, model}, texts));
  nntc_model *compiled = NULL;
  const nntc_status status = assemble_and_compile(model, &compiled);
  if (status != NNTC_OK) {
    nntc_model_destroy(compiled);
    return status;
  }
  model->compiled = compiled;
  model->object.is_compiled = true;
  return NNTC_OK;
}

int ml_train_model_compile(ml_train_model_h model, ...) {
  nntc_ml_model *m = nntc_ml_find(model, NNTC_ML_MODEL);
  NNTC_ML_REQUIRE_FOUND(m);
  if (m->compiled) return NNTC_ML_REFUSE("%s: the model is already compiled", __func__);
  va_list texts;
  va_start(texts, model);
  const nntc_status status = compile(m, texts);
  va_end(texts);
  return nntc_ml_code(status);
}

int ml_train_model_compile_with_single_param(ml_train_model_h model, const char *single_param) {
  return ml_train_model_compile(model, single_param, NULL);
}

static const char *const run_keys[] = {"epochs",    "batch_size", "continue_train",
                                       "drop_last", "save_path",  "save_best_path"};

/* NNTrainer takes these for a run too, and likewise to no effect. */
static const char *const ignored_keys[] = {"memory_optimization", "fsu",           "fsu_path",
                                           "fsu_lookahead",       "tensor_format", "model_tensor_type"};

static bool contains(const char *const *names, size_t count, const char *name) {
  for (size_t i = 0; i < count; i++) {
    if (strcmp(names[i], name) == 0) return true;
  }
  return false;
}

static nntc_status set_for_run(void *self, nntc_key_names key, const char *value) {
  nntc_ml_model *model = self;
  if (contains(ignored_keys, NNTC_COUNT(ignored_keys), key.name)) return NNTC_OK;
  if (!contains(run_keys, NNTC_COUNT(run_keys), key.name)) {
    return NNTC_FAIL(NNTC_BAD_CALL, "'%s' must be given when compiling", key.name);
  }
  return nntc_ml_store(model->object.description, NNTC_ML_MODEL_SECTION, key, value);
}

static nntc_status update_run_keys(const nntc_ml_model *model) {
  for (size_t i = 0; i < NNTC_COUNT(run_keys); i++) {
    const char *wanted = nntc_model_get(model->object.description, NNTC_ML_MODEL_SECTION, run_keys[i]);
    const char *current = nntc_model_get(model->compiled, NNTC_ML_MODEL_SECTION, run_keys[i]);
    if (!wanted || (current && strcmp(wanted, current) == 0)) continue;
    NNTC_TRY(nntc_model_set(model->compiled, NNTC_ML_MODEL_SECTION, run_keys[i], wanted));
  }
  return NNTC_OK;
}

/* Even a dataset that has not changed is set again, so that each run opens its files anew and starts a whole epoch. */
static nntc_status update_datasets(const nntc_ml_model *model) {
  for (nntc_split split = NNTC_TRAIN_SET; split <= NNTC_TEST_SET; split++) {
    const bool is_attached = model->dataset && nntc_model_has_data(model->dataset->description, split);
    const nntc_model *from = is_attached ? model->dataset->description : model->object.description;
    const char *section = nntc_ml_dataset_sections[split];
    if (nntc_model_has_data(from, split)) NNTC_TRY(nntc_model_copy_section(model->compiled, section, from, section));
  }
  return NNTC_OK;
}

static bool record_progress(void *user_data, const nntc_progress *progress) {
  nntc_ml_model *model = user_data;
  if (progress->epoch_step == progress->epoch_steps) model->training_loss = progress->loss;
  if (progress->validation) model->validation = *progress->validation;
  return true;
}

static nntc_status run(nntc_ml_model *model, va_list texts) {
  NNTC_TRY(nntc_ml_set_list((nntc_ml_target){NNTC_SECTION_MODEL, NULL, set_for_run, model}, texts));
  NNTC_TRY(update_run_keys(model));
  NNTC_TRY(update_datasets(model));
  NNTC_TRY(nntc_model_train(model->compiled, record_progress, model));
  if (!nntc_model_has_data(model->compiled, NNTC_TEST_SET)) return NNTC_OK;
  const nntc_metrics *test;
  NNTC_TRY(nntc_model_evaluate(model->compiled, NNTC_TEST_SET, &test));
  model->test = *test;
  return NNTC_OK;
}

int ml_train_model_run(ml_train_model_h model, ...) {
  nntc_ml_model *m = nntc_ml_find_idle(model) ? nntc_ml_find_compiled(model) : NULL;
  NNTC_ML_REQUIRE_FOUND(m);
  va_list texts;
  va_start(texts, model);
  m->is_running = true;
  const nntc_status status = run(m, texts);
  m->is_running = false;
  va_end(texts);
  return nntc_ml_code(status);
}

int ml_train_model_run_with_single_param(ml_train_model_h model, const char *single_param) {
  return ml_train_model_run(model, single_param, NULL);
}

/* Compiling and running. */
#include <string.h>

#include "api/ml/model.h"
#include "nntrainer-c/model/edit.h"
#include "nntrainer-c/model/load.h"
#include "nntrainer-c/train/evaluate.h"
#include "nntrainer-c/train/train.h"

static const nntc_ml_keys model_keys = {{{nntc_model_keys, sizeof(nntc_model_config)}}};

static nntc_status compile(nntc_ml_model *model) {
  nntc_document document = {.region.context = &model->context};
  nntc_status status = nntc_ml_describe(model, &document);
  if (status == NNTC_OK) status = nntc_compiled_model_create(&document, NNTC_TRAINING, &model->trainer.model);
  nntc_document_clear(&document);
  if (status == NNTC_OK && model->weights_to_load) {
    status = nntc_trainer_load(&model->trainer, (nntc_paths){&model->weights_to_load, 1}, false);
  }
  model->object.is_fixed = status == NNTC_OK;
  if (status == NNTC_OK) return status;
  nntc_compiled_model_destroy(model->trainer.model);
  model->trainer.model = NULL;
  return status;
}

int ml_train_model_compile(ml_train_model_h model, ...) {
  nntc_ml_model *m = nntc_ml_find(model, NNTC_ML_MODEL);
  NNTC_ML_REQUIRE_FOUND(m);
  if (m->trainer.model) return NNTC_ML_REFUSE("%s: the model is already compiled", __func__);
  va_list texts;
  va_start(texts, model);
  const nntc_status status = nntc_ml_set_list(texts, &model_keys, nntc_ml_set_on_object, m);
  va_end(texts);
  return nntc_ml_code(status == NNTC_OK ? compile(m) : status);
}

int ml_train_model_compile_with_single_param(ml_train_model_h model, const char *single_param) {
  return ml_train_model_compile(model, single_param, NULL);
}

static bool is_among(const char *name, const char *const *names) {
  while (*names && strcmp(*names, name) != 0) names++;
  return *names;
}

static nntc_status set_for_run(void *self, const nntc_key *key, const char *value) {
  static const char *const in_time[] = {"epochs",         "batch_size", "continue_train", "drop_last", "save_path",
                                        "save_best_path", NULL};
  /* NNTrainer takes these too, and likewise to no effect. */
  static const char *const too_late[] = {"memory_optimization", "fsu", "fsu_path", "fsu_lookahead", "tensor_format",
                                         "model_tensor_type",   NULL};
  nntc_ml_model *model = self;
  if (is_among(key->name, in_time)) return nntc_ml_store(&model->object.keys, NNTC_MODEL_SECTION, key, value);
  if (is_among(key->name, too_late)) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_CALL, "'%s' must be given when compiling", key->name);
}

static nntc_status reconfigure(nntc_ml_model *model) {
  nntc_document document = {.region.context = &model->context};
  nntc_status status = nntc_ml_describe(model, &document);
  if (status == NNTC_OK) status = nntc_update_run_settings(model->trainer.model, &document);
  nntc_document_clear(&document);
  return status;
}

static bool note_progress(void *user_data, const nntc_progress *progress) {
  nntc_ml_model *model = user_data;
  if (progress->epoch_step == progress->epoch_steps) model->training_loss = progress->loss;
  if (progress->validation) model->validation = *progress->validation;
  return true;
}

static nntc_status run(nntc_ml_model *model) {
  NNTC_TRY(reconfigure(model));
  const int64_t epochs = model->trainer.position.epochs;
  model->trainer = (nntc_trainer){model->trainer.model, .position.epochs = epochs, .record.reviewed_epochs = epochs};
  const nntc_status status = nntc_trainer_train(&model->trainer, note_progress, model);
  nntc_trainer_release(&model->trainer);
  NNTC_TRY(status);
  if (!nntc_splits_of(model->trainer.model)->configs[NNTC_TEST_SET].section) return NNTC_OK;
  return nntc_evaluate(model->trainer.model, NNTC_TEST_SET, (nntc_prediction_callback){0}, &model->test);
}

int ml_train_model_run(ml_train_model_h model, ...) {
  nntc_ml_model *m = nntc_ml_find_idle(model) ? nntc_ml_find_compiled(model) : NULL;
  NNTC_ML_REQUIRE_FOUND(m);
  va_list texts;
  va_start(texts, model);
  nntc_status status = nntc_ml_set_list(texts, &model_keys, set_for_run, m);
  va_end(texts);
  m->is_running = true;
  if (status == NNTC_OK) status = run(m);
  m->is_running = false;
  return nntc_ml_code(status);
}

int ml_train_model_run_with_single_param(ml_train_model_h model, const char *single_param) {
  return ml_train_model_run(model, single_param, NULL);
}

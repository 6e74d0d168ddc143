#include <string.h>

#include "api/handles.h"
#include "nntrainer-c/data/splits.h"
#include "nntrainer-c/frontends/ini/expand.h"
#include "nntrainer-c/model/batches.h"
#include "nntrainer-c/train/evaluate.h"
#include "nntrainer-c/train/finalize.h"
#include "nntrainer-c/train/train.h"

bool nntc_model_has_data(const nntc_model *model, nntc_split split) {
  if (!model || (size_t)split >= NNTC_SPLITS) return false;
  if (model->engine) return model->engine->blueprint.settings.data[split].section != NULL;
  return nntc_document_has_split(&model->document, split);
}

static bool is_initial(const nntc_parameter *parameter) {
  return parameter->provenance == NNTC_INITIALIZED && !parameter->is_accepted;
}

static nntc_status check_has_weights(const nntc_parameters *parameters) {
  const nntc_parameter *all = parameters->list.items;
  for (size_t i = 0; i < parameters->list.count; i++) {
    const nntc_parameter_spec *spec = &all[i].spec;
    if (!is_initial(&all[i]) || spec->role == NNTC_ROLE_OPTIMIZER_STATE || spec->is_optional) continue;
    /* A new adapter adds nothing, since the first of its two matrices starts at zero. */
    if (spec->role == NNTC_ROLE_ADAPTER && (strcmp(spec->name, NNTC_LORA_DOWN) == 0 || is_initial(&all[i - 1])))
      continue;
    return NNTC_FAIL(NNTC_BAD_CALL, "the model has no weights yet for '%s': load them, set them or train first",
                     all[i].name);
  }
  return NNTC_OK;
}

/* A model that is about to train may evaluate its initial weights, as a baseline. */
static nntc_status prepare_to_run(nntc_model *model, bool evaluates) {
  NNTC_TRY(nntc_check_consistent(&model->engine->blueprint.parameters));
  if (!evaluates || model->engine->mode != NNTC_TRAINING)
    NNTC_TRY(check_has_weights(&model->engine->blueprint.parameters));
  return nntc_trainer_update_statistics(nntc_trainer_of(model));
}

nntc_status nntc_model_train(nntc_model *model, nntc_progress_fn on_step, void *user_data) {
  NNTC_ENTER_COMPILED(model);
  return nntc_trainer_train(nntc_trainer_of(model), nntc_guard_progress,
                            &(nntc_guarded_progress){model, on_step, user_data});
}

nntc_status nntc_model_evaluate(nntc_model *model, nntc_split split, const nntc_metrics **metrics) {
  return nntc_model_evaluate_each(model, split, NULL, NULL, metrics);
}

nntc_status nntc_model_evaluate_each(nntc_model *model, nntc_split split, nntc_prediction_fn on_row, void *user_data,
                                     const nntc_metrics **metrics) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE_GIVEN(metrics);
  NNTC_REQUIRE((size_t)split < NNTC_SPLITS, "there is no such split");
  *metrics = NULL;
  NNTC_TRY(prepare_to_run(model, true));
  const nntc_status status = nntc_engine_evaluate(model->engine, split, (nntc_prediction_callback){on_row, user_data},
                                                  &model->engine->metrics);
  *metrics = NULL;
  if (model->guard.is_destroyed) return NNTC_FAIL(NNTC_CANCELLED, "the model has been destroyed");
  *metrics = status == NNTC_OK ? &model->engine->metrics : NULL;
  return status;
}

nntc_status nntc_model_train_batch(nntc_model *model, int64_t samples, const float *const *inputs,
                                   const float *const *labels, double *loss) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE_GIVEN(inputs);
  NNTC_REQUIRE_GIVEN(labels);
  return nntc_trainer_train_batch(nntc_trainer_of(model), samples, inputs, labels, loss);
}

nntc_status nntc_model_predict(nntc_model *model, int64_t samples, const float *const *inputs, float *const *outputs) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE_GIVEN(inputs);
  NNTC_REQUIRE_GIVEN(outputs);
  NNTC_TRY(prepare_to_run(model, false));
  return nntc_engine_predict(model->engine, samples, inputs, outputs);
}

nntc_status nntc_model_predict_files(nntc_model *model, const char *const *input_paths,
                                     const char *const *output_paths) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE_GIVEN(input_paths);
  NNTC_REQUIRE_GIVEN(output_paths);
  NNTC_TRY(prepare_to_run(model, false));
  return nntc_engine_predict_files(model->engine, input_paths, output_paths, (nntc_prediction_callback){0});
}

nntc_status nntc_model_predict_each(nntc_model *model, const char *const *input_paths, const char *const *output_paths,
                                    nntc_prediction_fn on_row, void *user_data) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE_GIVEN(input_paths);
  NNTC_TRY(prepare_to_run(model, false));
  return nntc_engine_predict_files(model->engine, input_paths, output_paths,
                                   (nntc_prediction_callback){on_row, user_data});
}

const char *nntc_model_class_name(const nntc_model *model, size_t index) {
  return model && model->engine ? nntc_engine_class_name(model->engine, index) : NULL;
}

nntc_status nntc_model_observe(nntc_model *model, nntc_op_fn on_op, void *user_data) {
  NNTC_REQUIRE_COMPILED(model);
  model->engine->hooks.on_op = on_op;
  model->engine->hooks.user_data = user_data;
  return NNTC_OK;
}

#include "api/handles.h"
#include "nntrainer-c/config/expand.h"
#include "nntrainer-c/runtime/batches.h"
#include "nntrainer-c/runtime/datasets.h"
#include "nntrainer-c/runtime/evaluate.h"
#include "nntrainer-c/training/train.h"

bool nntc_model_has_data(const nntc_model *model, nntc_split split) {
  if (!model || (size_t)split >= NNTC_SPLITS) return false;
  if (model->engine) return model->engine->blueprint.settings.data[split].section != NULL;
  return nntc_document_has_split(&model->document, split);
}

static bool has_only_initial_weights(const nntc_engine *engine) {
  const nntc_variables *variables = &engine->blueprint.variables;
  for (size_t i = 0; i < variables->list.count; i++) {
    if (variables->list.items[i].was_trained) return false;
  }
  return variables->list.count && !engine->position.steps;
}

static nntc_engine *engine_to_run(nntc_model *model) {
  if (!model->was_given_weights && has_only_initial_weights(model->engine)) {
    nntc_log(model->engine->region.context,
             "no weights have been loaded or trained, so the model runs on its initial ones");
  }
  model->was_given_weights = true;
  return model->engine;
}

nntc_status nntc_model_train(nntc_model *model, nntc_progress_fn on_step, void *user_data) {
  NNTC_REQUIRE_COMPILED(model);
  return nntc_run_train(nntc_run_of(model), on_step, user_data);
}

nntc_status nntc_model_evaluate(nntc_model *model, nntc_split split, const nntc_metrics **metrics) {
  return nntc_model_evaluate_each(model, split, NULL, NULL, metrics);
}

nntc_status nntc_model_evaluate_each(nntc_model *model, nntc_split split, nntc_prediction_fn on_row, void *user_data,
                                     const nntc_metrics **metrics) {
  NNTC_REQUIRE_COMPILED(model);
  NNTC_REQUIRE_GIVEN(metrics);
  NNTC_REQUIRE((size_t)split < NNTC_SPLITS, "there is no such split");
  const nntc_status status =
      nntc_engine_evaluate(engine_to_run(model), split, (nntc_audience){on_row, user_data}, &model->engine->metrics);
  *metrics = status == NNTC_OK ? &model->engine->metrics : NULL;
  return status;
}

nntc_status nntc_model_train_batch(nntc_model *model, int64_t samples, const float *const *inputs,
                                   const float *const *labels, double *loss) {
  NNTC_REQUIRE_COMPILED(model);
  NNTC_REQUIRE_GIVEN(inputs);
  NNTC_REQUIRE_GIVEN(labels);
  return nntc_run_train_batch(nntc_run_of(model), samples, inputs, labels, loss);
}

nntc_status nntc_model_predict(nntc_model *model, int64_t samples, const float *const *inputs, float *const *outputs) {
  NNTC_REQUIRE_COMPILED(model);
  NNTC_REQUIRE_GIVEN(inputs);
  NNTC_REQUIRE_GIVEN(outputs);
  return nntc_engine_predict(engine_to_run(model), samples, inputs, outputs);
}

nntc_status nntc_model_predict_files(nntc_model *model, const char *const *input_paths,
                                     const char *const *output_paths) {
  NNTC_REQUIRE_COMPILED(model);
  NNTC_REQUIRE_GIVEN(input_paths);
  NNTC_REQUIRE_GIVEN(output_paths);
  return nntc_engine_predict_files(engine_to_run(model), input_paths, output_paths, (nntc_audience){0});
}

nntc_status nntc_model_predict_each(nntc_model *model, const char *const *input_paths, const char *const *output_paths,
                                    nntc_prediction_fn on_row, void *user_data) {
  NNTC_REQUIRE_COMPILED(model);
  NNTC_REQUIRE_GIVEN(input_paths);
  return nntc_engine_predict_files(engine_to_run(model), input_paths, output_paths, (nntc_audience){on_row, user_data});
}

const char *nntc_model_class_name(const nntc_model *model, size_t index) {
  return model && model->engine ? nntc_engine_class_name(model->engine, index) : NULL;
}

nntc_status nntc_model_observe(nntc_model *model, nntc_op_fn on_op, void *user_data) {
  NNTC_REQUIRE_COMPILED(model);
  model->engine->watch.on_op = on_op;
  model->engine->watch.user_data = user_data;
  return NNTC_OK;
}

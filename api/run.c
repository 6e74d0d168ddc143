
#include "api/handles.h"
#include "nntrainer-c/data/images/frames.h"
#include "nntrainer-c/frontends/nntrainer/old_keys.h"
#include "nntrainer-c/model/batches.h"
#include "nntrainer-c/model/row_prediction.h"
#include "nntrainer-c/model/run_once.h"
#include "nntrainer-c/train/edit.h"
#include "nntrainer-c/train/evaluate.h"
#include "nntrainer-c/train/finalize.h"
#include "nntrainer-c/train/train.h"

bool nntc_model_has_data(const nntc_model *model, nntc_split split) {
  if (!model || (size_t)split >= NNTC_SPLITS) return false;
  if (nntc_compiled(model)) return nntc_splits_of(nntc_compiled(model))->configs[split].section != NULL;
  return nntc_document_has_split(&model->document, split);
}

nntc_status nntc_fit_to_data(nntc_model *model, nntc_sized_data data) {
  nntc_size_change change;
  NNTC_TRY(nntc_begin_size_change(nntc_compiled(model), data, &change));
  if (!change.file) return NNTC_OK;
  return nntc_end_size_change(&change, nntc_trainer_recompile(&model->trainer, &model->document));
}

/* A model that is about to train may evaluate its initial weights, as a baseline. */
static nntc_status prepare_to_run(nntc_model *model, bool evaluates) {
  NNTC_TRY(nntc_check_consistent(nntc_parameters_of(nntc_compiled(model))));
  if (!evaluates || !nntc_session_trains(&nntc_compiled(model)->session)) {
    NNTC_TRY(nntc_check_has_weights(nntc_compiled(model)));
  }
  return nntc_trainer_update_statistics(&model->trainer);
}

nntc_status nntc_model_train(nntc_model *model, nntc_progress_fn on_step, void *user_data) {
  NNTC_ENTER_COMPILED(model);
  nntc_trainer_drop_late_cancel(&model->trainer, !nntc_trainer_continues(&model->trainer));
  NNTC_TRY(nntc_fit_to_data(model, (nntc_sized_data){0}));
  return nntc_trainer_train(&model->trainer, nntc_guard_progress, &(nntc_guarded_progress){model, on_step, user_data});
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
  NNTC_TRY(nntc_fit_to_data(model, (nntc_sized_data){0}));
  NNTC_TRY(prepare_to_run(model, true));
  const nntc_status status = nntc_evaluate(nntc_compiled(model), split, (nntc_prediction_callback){on_row, user_data},
                                           &model->trainer.evaluation);
  model->metrics = nntc_metrics_of(&model->trainer.evaluation);
  *metrics = NULL;
  if (model->guard.is_destroyed) return NNTC_FAIL(NNTC_CANCELLED, "the model has been destroyed");
  *metrics = status == NNTC_OK ? &model->metrics : NULL;
  return status;
}

const nntc_metric_info *nntc_model_metric(nntc_model *model, nntc_evaluation evaluation, size_t index) {
  return nntc_compiled(model) ? nntc_trainer_metric(&model->trainer, evaluation, index) : NULL;
}

nntc_status nntc_model_train_batch(nntc_model *model, int64_t samples, const float *const *inputs,
                                   const float *const *labels, double *loss) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE_GIVEN(inputs);
  NNTC_REQUIRE_GIVEN(labels);
  return nntc_trainer_train_batch(&model->trainer, samples, inputs, labels, loss);
}

nntc_status nntc_model_predict(nntc_model *model, int64_t samples, const float *const *inputs, float *const *outputs) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE_GIVEN(inputs);
  NNTC_REQUIRE_GIVEN(outputs);
  NNTC_TRY(prepare_to_run(model, false));
  return nntc_predict(nntc_compiled(model), samples, inputs, outputs);
}

nntc_status nntc_model_convert_frame(nntc_model *model, size_t input, const nntc_frame *frame, float *sample) {
  NNTC_REQUIRE_COMPILED(model);
  NNTC_REQUIRE(frame && sample, "the frame or the sample is null");
  NNTC_REQUIRE(nntc_model_port(model, NNTC_PORT_INPUT, input), "there is no such input");
  NNTC_ENTER_TO_READ(model);
  nntc_splits *splits = nntc_splits_of(nntc_compiled(model));
  NNTC_TRY(nntc_splits_fit_image_preprocessing(splits));
  NNTC_TRY_IN(nntc_convert_frame(splits, input, frame, sample), "the frame");
  return NNTC_OK;
}

nntc_status nntc_model_train_frames(nntc_model *model, int64_t count, const nntc_frame *frames, const int32_t *classes,
                                    double *loss) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE(frames && classes, "the frames or the classes are null");
  NNTC_TRY(nntc_check_frames(nntc_module_of(nntc_compiled(model)), count, frames, classes));
  return nntc_trainer_train_frames(&model->trainer, count, frames, classes, loss);
}

nntc_status nntc_model_predict_frames(nntc_model *model, int64_t count, const nntc_frame *frames,
                                      float *const *outputs) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE(frames && outputs, "the frames or the outputs are null");
  NNTC_TRY(nntc_check_frames(nntc_module_of(nntc_compiled(model)), count, frames, NULL));
  NNTC_TRY(prepare_to_run(model, false));
  return nntc_predict_frames(nntc_compiled(model), count, frames, outputs);
}

nntc_status nntc_model_predict_row(nntc_model *model, const char *text, float *const *outputs) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE_GIVEN(text);
  NNTC_REQUIRE_GIVEN(outputs);
  NNTC_TRY(prepare_to_run(model, false));
  return nntc_predict_row(nntc_compiled(model), text, outputs);
}

nntc_status nntc_model_run(nntc_model *model, nntc_tensor *const *inputs, nntc_tensor **outputs) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE_GIVEN(inputs);
  NNTC_REQUIRE_GIVEN(outputs);
  NNTC_TRY(nntc_fit_to_data(model, (nntc_sized_data){.tensors = inputs}));
  NNTC_TRY(prepare_to_run(model, false));
  if (nntc_module_of(nntc_compiled(model))->is_unbatched && !outputs[0]) {
    return nntc_run_once(nntc_compiled(model), (const nntc_tensor *const *)inputs, outputs);
  }
  return nntc_run_tensors(nntc_compiled(model), (const nntc_tensor *const *)inputs, outputs);
}

nntc_status nntc_model_run_once(nntc_model *model, nntc_tensor *const *inputs, nntc_tensor **outputs) {
  NNTC_ENTER_COMPILED(model);
  const nntc_ports *ports = nntc_module_of(nntc_compiled(model))->ports;
  NNTC_REQUIRE_GIVEN(outputs);
  for (size_t i = 0; i < ports[NNTC_PORT_OUTPUT].count; i++) outputs[i] = NULL;
  NNTC_REQUIRE(inputs || !ports[NNTC_PORT_INPUT].count, "inputs is null");
  NNTC_TRY(prepare_to_run(model, false));
  return nntc_run_once(nntc_compiled(model), (const nntc_tensor *const *)inputs, outputs);
}

nntc_status nntc_model_train_tensors(nntc_model *model, nntc_tensor *const *inputs, nntc_tensor *const *labels,
                                     double *loss) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE_GIVEN(inputs);
  NNTC_REQUIRE_GIVEN(labels);
  NNTC_TRY(nntc_fit_to_data(model, (nntc_sized_data){.tensors = inputs}));
  return nntc_trainer_train_tensors(&model->trainer, (const nntc_tensor *const *)inputs,
                                    (const nntc_tensor *const *)labels, loss);
}

nntc_status nntc_model_predict_files(nntc_model *model, const char *const *input_paths,
                                     const char *const *output_paths) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE_GIVEN(input_paths);
  NNTC_REQUIRE_GIVEN(output_paths);
  NNTC_TRY(nntc_fit_to_data(model, (nntc_sized_data){.paths = input_paths}));
  NNTC_TRY(prepare_to_run(model, false));
  return nntc_predict_files(nntc_compiled(model), input_paths, output_paths, (nntc_prediction_callback){0});
}

nntc_status nntc_model_predict_each(nntc_model *model, const char *const *input_paths, const char *const *output_paths,
                                    nntc_prediction_fn on_row, void *user_data) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE_GIVEN(input_paths);
  NNTC_TRY(nntc_fit_to_data(model, (nntc_sized_data){.paths = input_paths}));
  NNTC_TRY(prepare_to_run(model, false));
  return nntc_predict_files(nntc_compiled(model), input_paths, output_paths,
                            (nntc_prediction_callback){on_row, user_data});
}

const char *nntc_model_class_name(const nntc_model *model, size_t index) {
  return nntc_compiled(model) ? nntc_splits_class_name(nntc_splits_of(nntc_compiled(model)), index) : NULL;
}

nntc_status nntc_model_observe(nntc_model *model, nntc_op_fn on_op, void *user_data) {
  NNTC_REQUIRE_COMPILED(model);
  nntc_compiled(model)->hooks.on_op = on_op;
  nntc_compiled(model)->hooks.user_data = user_data;
  return NNTC_OK;
}

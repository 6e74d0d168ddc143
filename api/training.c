#include "api/handles.h"
#include "nntrainer-c/data/images/frames.h"
#include "nntrainer-c/model/batches.h"
#include "nntrainer-c/train/checkpoint.h"
#include "nntrainer-c/train/train.h"
#include "nntrainer-c/train/trainer_data.h"

static nntc_status give_samples(nntc_model *model, nntc_split split, const nntc_app_samples *samples) {
  if ((size_t)split >= NNTC_SPLITS) return NNTC_FAIL(NNTC_BAD_CALL, "there is no such split");
  if (samples->count < 0 || samples->count > INT32_MAX) {
    return NNTC_FAIL(NNTC_BAD_CALL, "the number of samples must be from 0 to %d", INT32_MAX);
  }
  return nntc_trainer_set_samples(&model->trainer, split, samples);
}

nntc_status nntc_model_set_samples(nntc_model *model, nntc_split split, int64_t count, const float *const *inputs,
                                   const float *const *labels) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE(!count || (inputs && labels), "the inputs or the labels are null");
  return give_samples(model, split, &(nntc_app_samples){count, inputs, labels});
}

nntc_status nntc_model_set_sample_tensors(nntc_model *model, nntc_split split, nntc_tensor *const *inputs,
                                          nntc_tensor *const *labels) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE(inputs && labels, "the inputs or the labels are null");
  nntc_app_samples samples = {.input_tensors = (const nntc_tensor *const *)inputs,
                              .label_tensors = (const nntc_tensor *const *)labels};
  nntc_sizes sizes;
  NNTC_TRY(nntc_fit_to_data(model, (nntc_sized_data){.tensors = inputs}));
  NNTC_TRY(nntc_measure_labeled_tensors(nntc_compiled(model), NNTC_PHASE_EVALUATE, samples.input_tensors,
                                        samples.label_tensors, &sizes));
  samples.count = sizes.batch;
  samples.length = sizes.length;
  return give_samples(model, split, &samples);
}

nntc_status nntc_model_set_sample_frames(nntc_model *model, nntc_split split, int64_t count, const nntc_frame *frames,
                                         const int32_t *classes) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE(!count || (frames && classes), "the frames or the classes are null");
  if (count) NNTC_TRY(nntc_check_frames(nntc_module_of(nntc_compiled(model)), count, frames, classes));
  return give_samples(model, split, &(nntc_app_samples){count, .frames = frames, .classes = classes});
}

nntc_status nntc_model_set_sample_function(nntc_model *model, nntc_split split, int64_t count, nntc_sample_fn make,
                                           void *user_data) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE(!count || make, "the function is null");
  return give_samples(model, split, &(nntc_app_samples){count, .make = make, .user_data = user_data});
}

nntc_status nntc_model_train_steps(nntc_model *model, int64_t steps, nntc_progress_fn on_step, void *user_data) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE(steps >= 0, "the number of steps is negative");
  nntc_trainer_drop_late_cancel(&model->trainer, false);
  NNTC_TRY(nntc_fit_to_data(model, (nntc_sized_data){0}));
  return nntc_trainer_train_steps(&model->trainer, steps, nntc_guard_progress,
                                  &(nntc_guarded_progress){model, on_step, user_data});
}

void nntc_model_cancel(nntc_model *model) {
  if (model) __atomic_store_n(&model->trainer.is_cancelled, true, __ATOMIC_RELAXED);
}

void nntc_cancel(nntc_cancel_token *token) {
  if (token) __atomic_store_n(&token->is_cancelled, true, __ATOMIC_RELAXED);
}

nntc_status nntc_model_set_cancel_token(nntc_model *model, const nntc_cancel_token *token) {
  NNTC_REQUIRE_GIVEN(model);
  NNTC_ENTER(model);
  model->trainer.cancel_token = token;
  return NNTC_OK;
}

const nntc_run_info *nntc_model_run_info(nntc_model *model) {
  return nntc_compiled(model) ? nntc_trainer_describe(&model->trainer) : NULL;
}

nntc_status nntc_model_save_checkpoint(nntc_model *model, const char *path) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE_GIVEN(path);
  return nntc_checkpoint_save(&model->trainer, nntc_to_path(path));
}

nntc_status nntc_model_save_checkpoint_to(nntc_model *model, const nntc_destination *to) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE_GIVEN(to);
  return nntc_checkpoint_save(&model->trainer, *to);
}

nntc_status nntc_model_set_checkpoint_destination(nntc_model *model, const nntc_destination *to) {
  NNTC_REQUIRE_GIVEN(model);
  NNTC_ENTER(model);
  NNTC_REQUIRE(!nntc_compiled(model) || !nntc_compiled(model)->is_training, "the model is training");
  const nntc_context *context = model->document.region.context;
  nntc_destination *kept = NULL;
  if (to) NNTC_TRY(nntc_destination_keep(context, to, &kept));
  nntc_destination_release(context, model->trainer.checkpoint_destination);
  model->trainer.checkpoint_destination = kept;
  model->trainer.is_checked = false;
  return NNTC_OK;
}

static nntc_status resume(nntc_model *model, const nntc_file *file) {
  NNTC_TRY(nntc_compile_for_files(model, (nntc_paths){.count = 1, .files = file}));
  if (nntc_compiled(model)->is_training) return NNTC_FAIL(NNTC_BAD_CALL, "cannot resume: the model is training");
  return nntc_checkpoint_resume(&model->trainer, file);
}

nntc_status nntc_model_resume(nntc_model *model, const char *path) {
  NNTC_ENTER_TO_LOAD(model);
  NNTC_REQUIRE_GIVEN(path);
  const nntc_file file = nntc_file_at(path);
  return resume(model, &file);
}

nntc_status nntc_model_resume_from(nntc_model *model, const nntc_file *file, bool *found) {
  NNTC_ENTER_TO_LOAD(model);
  NNTC_REQUIRE_GIVEN(file);
  if (found) NNTC_TRY(nntc_checkpoint_exists(file, found));
  return !found || *found ? resume(model, file) : NNTC_OK;
}

#include "nntrainer-c/train/train.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "graph/tokens.h"
#include "nntrainer-c/data/images/frames.h"
#include "nntrainer-c/frontends/nntrainer/bin_format.h"
#include "nntrainer-c/model/batches.h"
#include "nntrainer-c/train/calibration/calibrate.h"
#include "nntrainer-c/train/checkpoint.h"
#include "nntrainer-c/train/class_balance.h"
#include "nntrainer-c/train/early_stopping.h"
#include "nntrainer-c/train/evaluate.h"
#include "nntrainer-c/train/finalize.h"
#include "nntrainer-c/train/metrics.h"
#include "nntrainer-c/train/statistics.h"

typedef struct {
  nntc_trainer *trainer;
  nntc_compiled_model *model;
  const nntc_model_config *keys;
  nntc_trainer_data data;
  bool pauses; /* The call has taken its steps, and the run is not over. */
} training_loop;

static nntc_status save_to(const training_loop *t, const char *path, uint32_t flags) {
  return path ? nntc_trainer_save(t->trainer, nntc_to_path(path), NULL, flags) : NNTC_OK;
}

static bool saves_checkpoints(const training_loop *t) {
  return t->trainer->checkpoint_destination || t->keys->checkpoint_path;
}

static nntc_destination checkpoint_target(const training_loop *t) {
  const nntc_destination *to = t->trainer->checkpoint_destination;
  return to ? *to : nntc_to_path(t->keys->checkpoint_path);
}

static nntc_status save_checkpoint(training_loop *t) {
  if (saves_checkpoints(t)) NNTC_TRY(nntc_checkpoint_save(t->trainer, checkpoint_target(t)));
  t->trainer->has_unsaved_steps = false;
  return NNTC_OK;
}

static bool names_bin_file(const training_loop *t, const char *path) {
  return nntc_is_bin_file(nntc_settings_of(t->model), nntc_file_at(path));
}

static nntc_status check_destinations(const training_loop *t) {
  const nntc_section *section = nntc_settings_of(t->model)->model_section;
  NNTC_TRY(nntc_locate_error(save_to(t, t->keys->save_path, NNTC_SAVE_DRY_RUN), section, "save_path"));
  NNTC_TRY(nntc_locate_error(save_to(t, t->keys->save_best_path, NNTC_SAVE_DRY_RUN), section, "save_best_path"));
  if (saves_checkpoints(t)) return nntc_checkpoint_check_target(t->trainer, checkpoint_target(t));
  if (!t->keys->checkpoint_every) return NNTC_OK;
  return nntc_locate_error(NNTC_FAIL(NNTC_BAD_MODEL, "it needs a checkpoint_path"), section, "checkpoint_every");
}

/* Decoding every training image twice would cost too much. A bad one stops the first epoch, whose steps are saved. */
static nntc_status check_samples(const training_loop *t) {
  const nntc_loader *training = &t->data.training;
  if (training->dataset->source.kind != &nntc_data_dir) NNTC_TRY(nntc_loader_check_samples(training));
  if (t->data.validates && nntc_has_validation_dataset(&t->data)) {
    NNTC_TRY(nntc_loader_check_samples(&t->data.validation));
  }
  /* In federated learning, the [test_set] of a shared model file is the server's. */
  if (!nntc_splits_of(t->model)->configs[NNTC_TEST_SET].section || t->trainer->round.has_begun) return NNTC_OK;
  nntc_loader test;
  NNTC_TRY(nntc_loader_open(&test, t->model, NNTC_TEST_SET, NNTC_PHASE_EVALUATE));
  test.trainer = training->trainer;
  return nntc_loader_check_samples(&test);
}

/* Fails if the schedule depends on the length of a run whose samples come from that source. */
static nntc_status refuse_unknown_length(const nntc_compiled_model *model, const char *source) {
  const nntc_settings *settings = nntc_settings_of(model);
  const char *key = settings->schedule.type ? nntc_schedule_missing_steps(&settings->schedule) : NULL;
  if (!key) return NNTC_OK;
  return nntc_locate_error_in_file(
      NNTC_FAIL(NNTC_BAD_MODEL, "the schedule needs %s, since a run on %s has no known length", key, source),
      settings->document);
}

static nntc_status check_metrics(const training_loop *t) {
  if (t->keys->has_monitor && !nntc_tracks_best(t->keys) && !t->keys->save_best_path) {
    nntc_warn(t->model->context, "monitor has no effect without keep_best, patience or save_best_path");
  }
  const nntc_loader *loader = t->data.validation.dataset ? &t->data.validation : &t->data.training;
  return nntc_check_metrics(nntc_settings_of(t->model), loader->dataset);
}

/* Whatever could fail after hours of training is tried before the first step. */
static nntc_status prepare(training_loop *t, bool restarts) {
  const nntc_settings *settings = nntc_settings_of(t->model);
  if (!t->trainer->is_checked) NNTC_TRY(check_destinations(t));
  t->model->store->keeps_moving_averages =
      names_bin_file(t, t->keys->save_path) || names_bin_file(t, t->keys->save_best_path);
  NNTC_TRY(nntc_trainer_data_open(t->trainer, &t->data));
  const bool is_stream = !t->data.training.dataset->samples;
  if (is_stream) NNTC_TRY(refuse_unknown_length(t->model, "a generator"));
  t->trainer->steps_per_epoch = is_stream ? 0 : t->data.training.batches;
  if (t->keys->save_best_path && !t->data.validates) {
    return nntc_locate_error(NNTC_FAIL(NNTC_BAD_MODEL, "it needs a [valid_set]"), settings->model_section,
                             "save_best_path");
  }
  if (!t->trainer->is_checked) NNTC_TRY(check_metrics(t));
  if (!t->trainer->is_checked) NNTC_TRY(check_samples(t));
  NNTC_TRY(nntc_trainer_compare_data(t->trainer, &t->data));
  NNTC_TRY(nntc_balance_over_dataset(&t->data.training));
  if (saves_checkpoints(t)) NNTC_TRY(nntc_trainer_checksum_data(t->trainer, &t->data));
  if (!restarts && !t->trainer->is_checked && t->trainer->position.epochs >= t->keys->epochs) {
    nntc_warn(t->model->context, "all epochs are done; raise [Model] epochs to continue");
  }
  if (t->model->session.has_batch_norm && t->data.training.dataset->samples) {
    const nntc_loader statistics = nntc_loader_for_statistics(&t->data.training);
    NNTC_TRY(nntc_loader_compile_last_batch(&statistics));
  }
  NNTC_TRY(nntc_calibrate_simulation(t->model, NULL, (nntc_sizes){0}));
  t->trainer->is_checked = true;
  t->trainer->can_reread_data = t->data.training.dataset->samples > 0;
  return NNTC_OK;
}

static nntc_status evaluate_baseline(training_loop *t) {
  nntc_scores scores;
  bool is_best;
  if (!nntc_tracks_best(t->keys) || t->trainer->record.before.samples) return NNTC_OK;
  NNTC_TRY(nntc_loader_evaluate(t->data.validation, &scores));
  return nntc_track_best(t->trainer, &scores, &is_best);
}

/* Warns if the loss is at chance level, as after zero initialization, too high a learning rate or constant inputs. */
static void report_chance_loss(const training_loop *t) {
  enum { MIN_STEPS = 30 };
  const nntc_network *network = nntc_network_of(t->model);
  const nntc_node *output = &network->nodes.items[network->outputs.items[0]];
  if (network->label_count > 1 || nntc_node_loss(output) != &nntc_loss_layers[NNTC_CROSS_SOFTMAX_ROW]) return;
  const nntc_port_info *port = &t->data.training.dataset->source.label_ports.items->info;
  const double classes = (double)nntc_shape_last(&port->shape),
               chance_loss = (double)port->elements / classes * log(classes);
  if (nntc_state_of(t->model)->steps < MIN_STEPS || t->trainer->record.loss < 0.99 * chance_loss) return;
  nntc_warn(t->model->context, "the loss, %.4g, is no better than that of guessing, %.4g", t->trainer->record.loss,
            chance_loss);
}

/* Validates and saves after an epoch. If it is cancelled or fails, the next training call repeats it. */
static nntc_status finalize_epoch(training_loop *t) {
  nntc_run_state *record = &t->trainer->record;
  nntc_scores scores = {0};
  bool is_best = false;
  if (t->data.validation.dataset) {
    NNTC_TRY(nntc_trainer_update_statistics(t->trainer));
    NNTC_TRY(nntc_loader_evaluate(t->data.validation, &scores));
  }
  if (t->data.validates) {
    nntc_state_of(t->model)->summary =
        (nntc_training_summary){.steps = nntc_state_of(t->model)->summary.steps, .validation = nntc_score_of(&scores)};
  }
  if (!t->keys->keep_best) NNTC_TRY(save_to(t, t->keys->save_path, 0));
  if (t->data.validates && nntc_beats_saved_best(t->trainer, &scores)) {
    NNTC_TRY(save_to(t, t->keys->save_best_path, 0));
    record->best_saved = scores;
  }
  if (nntc_tracks_best(t->keys)) NNTC_TRY(nntc_track_best(t->trainer, &scores, &is_best));
  record->finalized_epochs = t->trainer->position.epochs;
  if (t->data.validates) record->validation = scores;
  t->trainer->validation = nntc_metrics_of(&scores);
  if (t->keys->keep_best && is_best) NNTC_TRY(save_to(t, t->keys->save_path, 0));
  if (nntc_trainer_is_finished(t->trainer)) report_chance_loss(t);
  if (record->finalized_epochs < t->keys->epochs && nntc_trainer_is_finished(t->trainer)) {
    nntc_warn(t->model->context, "stopping after epoch %" PRId64 ": the last %" PRId64 " brought no improvement",
              record->finalized_epochs, record->epochs_without_improvement);
  }
  return save_checkpoint(t);
}

static void record_loss(nntc_trainer *trainer, double loss) {
  const double share = 0.2;
  if (!trainer->model->session.labeled_samples) return;
  trainer->recent_loss =
      trainer->recent_loss == 0 ? loss : trainer->recent_loss + share * (loss - trainer->recent_loss);
}

static nntc_status run_step(nntc_trainer *trainer, nntc_program *program) {
  const double learning_rate = nntc_trainer_learning_rate(trainer, nntc_state_of(trainer->model)->steps);
  nntc_balance_over_batch(trainer->model, program);
  NNTC_TRY(nntc_session_train(&trainer->model->session, program, learning_rate));
  trainer->round.samples += program->sizes.batch;
  trainer->round.steps++;
  return NNTC_OK;
}

/* What follows a sample's last label is padding. The module has the inputs, since the program may take features. */
static int64_t count_tokens(const nntc_module *module, const nntc_program *program) {
  if (!program || !nntc_labels_are_tokens(module->ports[NNTC_PORT_INPUT], module->ports[NNTC_PORT_LABEL])) return 0;
  int64_t tokens = 0;
  for (int64_t sample = 0; sample < program->sizes.batch; sample++) {
    const int32_t *labels = nntc_sample_of(nntc_tensor_of(&program->graph, program->labels[0]), sample);
    int64_t length = program->ports[NNTC_PORT_LABEL].items->info.elements;
    while (length && labels[length - 1] == NNTC_IGNORE_INDEX) length--;
    tokens += length;
  }
  return tokens;
}

static nntc_status take_step(training_loop *t, nntc_progress *progress) {
  nntc_position *position = &t->trainer->position;
  const nntc_state *state = nntc_state_of(t->model);
  nntc_loader *loader = &t->data.training;
  nntc_program *program;
  if (!position->epoch_steps) t->model->store->shuffle_seed = t->model->store->seed;
  NNTC_TRY(nntc_loader_read(loader, position->epochs, position->epoch_steps, &program));
  const int64_t tokens = count_tokens(nntc_module_of(t->model), program);
  if (program) {
    NNTC_TRY(run_step(t->trainer, program));
    position->epoch_steps++;
    position->epoch_samples += program->sizes.batch;
    const double loss = *nntc_program_result(program, NNTC_RESULT_LOSS);
    position->epoch_loss_weight += t->model->session.loss_weight;
    position->epoch_loss += t->model->session.loss_weight * loss;
    record_loss(t->trainer, loss);
    t->trainer->has_unsaved_steps = true;
    t->trainer->has_stale_statistics = t->model->session.has_batch_norm;
  }
  if (position->epoch_loss_weight > 0) t->trainer->record.loss = position->epoch_loss / position->epoch_loss_weight;
  *progress = (nntc_progress){.epoch = position->epochs + 1,
                              .epochs = t->keys->epochs,
                              .epoch_step = position->epoch_steps,
                              .epoch_steps = loader->batches,
                              .steps = state->steps,
                              .samples = position->epoch_samples,
                              .loss = t->trainer->record.loss,
                              .step_tokens = tokens};
  const bool ends_epoch = position->epoch_steps == loader->batches;
  if (ends_epoch) *position = (nntc_position){.epochs = position->epochs + 1};
  if (program) NNTC_TRY(nntc_pull_to_base(t->trainer));
  if (ends_epoch && t->data.validates) progress->validation = &t->trainer->validation;
  if (ends_epoch) return finalize_epoch(t);
  return t->keys->checkpoint_every && state->steps % t->keys->checkpoint_every == 0 ? save_checkpoint(t) : NNTC_OK;
}

static nntc_status take_steps(training_loop *t, int64_t steps, nntc_progress_fn on_step, void *user_data) {
  if (!nntc_trainer_is_finished(t->trainer)) NNTC_TRY(nntc_trainer_use_features(t->trainer, &t->data));
  NNTC_TRY(nntc_restore_latest(t->trainer));
  NNTC_TRY(nntc_snapshot_base(t->trainer));
  NNTC_TRY(evaluate_baseline(t));
  NNTC_TRY(nntc_trainer_score_saved_best(t->trainer, &t->data));
  if (t->trainer->record.finalized_epochs < t->trainer->position.epochs) NNTC_TRY(finalize_epoch(t));
  while (!nntc_trainer_is_finished(t->trainer)) {
    nntc_progress progress;
    t->pauses = steps-- == 0;
    if (t->pauses) break;
    NNTC_TRY(take_step(t, &progress));
    if (on_step && !on_step(user_data, &progress)) break;
  }
  return NNTC_OK;
}

/* Saves as training stops. Bad samples leave the weights valid, so they are saved. A diverged run must not replace an
 * earlier file. */
static nntc_status finish_training(training_loop *t, nntc_status cause, bool pauses) {
  nntc_trainer *trainer = t->trainer;
  const bool finishes = cause == NNTC_OK && !pauses;
  const bool stops = finishes || cause == NNTC_CANCELLED || (cause == NNTC_BAD_DATA && trainer->has_unsaved_steps);
  const bool is_stale = t->trainer->position.epoch_steps || t->keys->keep_best ||
                        trainer->record.finalized_epochs < t->trainer->position.epochs;
  if (cause == NNTC_BAD_DATA || cause == NNTC_IO_ERROR) trainer->can_reread_data = false;

  nntc_status status = finishes ? nntc_trainer_update_statistics(trainer) : NNTC_OK;
  if (status == NNTC_OK && (cause == NNTC_CANCELLED || (stops && trainer->has_unsaved_steps))) {
    status = save_checkpoint(t);
  }
  NNTC_TRY(nntc_restore_best(trainer));
  NNTC_TRY(status);
  return stops && is_stale ? save_to(t, t->keys->save_path, 0) : NNTC_OK;
}

static nntc_status train(training_loop *t, int64_t steps, nntc_progress_fn on_step, void *user_data) {
  char message[NNTC_MESSAGE_BYTES];
  const nntc_status status = take_steps(t, steps, on_step, user_data);
  if (status == NNTC_OK) return finish_training(t, status, t->pauses);
  (void)snprintf(message, sizeof message, "%s", nntc_error_message());
  const nntc_status finished = finish_training(t, status, false);
  return status == NNTC_CANCELLED && finished != NNTC_OK ? finished : NNTC_FAIL(status, "%s", message);
}

static nntc_status prepare_and_train(training_loop *t, bool restarts, int64_t steps, nntc_progress_fn on_step,
                                     void *user_data) {
  if (restarts) NNTC_TRY(nntc_trainer_prepare_for_change(t->trainer));
  NNTC_TRY(prepare(t, restarts));
  if (restarts) {
    nntc_store_reset_optimizer(t->model->store);
    t->trainer->position = (nntc_position){0};
    nntc_trainer_restart(t->trainer);
  }
  return train(t, steps, on_step, user_data);
}

static nntc_status start(nntc_trainer *trainer, bool restarts, int64_t steps, nntc_progress_fn on_step,
                         void *user_data) {
  nntc_compiled_model *model = trainer->model;
  training_loop t = {trainer, model, &nntc_settings_of(model)->model};
  if (model->is_training) return NNTC_FAIL(NNTC_BAD_CALL, "the model is already training");
  model->is_training = true;
  const nntc_status status = prepare_and_train(&t, restarts, steps, on_step, user_data);
  model->is_training = false;
  trainer->last_call = status == NNTC_OK && t.pauses ? NNTC_CALL_PAUSED : NNTC_CALL_STOPPED;
  return status;
}

nntc_status nntc_trainer_train(nntc_trainer *trainer, nntc_progress_fn on_step, void *user_data) {
  if (!trainer->model->is_training) trainer->is_checked = false;
  return start(trainer, !nntc_trainer_continues(trainer), INT64_MAX, on_step, user_data);
}

nntc_status nntc_trainer_train_steps(nntc_trainer *trainer, int64_t steps, nntc_progress_fn on_step, void *user_data) {
  return start(trainer, false, steps, on_step, user_data);
}

/* Takes a step on the samples that a program has been given. */
static nntc_status train_on_staged(nntc_trainer *trainer, nntc_program *program, double *loss) {
  NNTC_TRY(refuse_unknown_length(trainer->model, "single batches"));
  NNTC_TRY(run_step(trainer, program));
  const double batch_loss = *nntc_program_result(program, NNTC_RESULT_LOSS);
  if (loss) *loss = batch_loss;
  record_loss(trainer, batch_loss);
  nntc_trainer_on_new_weights(trainer, false);
  return nntc_pull_to_base(trainer);
}

nntc_status nntc_trainer_train_batch(nntc_trainer *trainer, int64_t samples, const float *const *inputs,
                                     const float *const *labels, double *loss) {
  NNTC_TRY(nntc_calibrate_simulation(trainer->model, inputs, nntc_batch_of(trainer->model, samples)));
  NNTC_TRY(nntc_snapshot_base(trainer));
  nntc_program *program;
  NNTC_TRY(nntc_stage_training_batch(trainer->model, samples, inputs, labels, &program));
  return train_on_staged(trainer, program, loss);
}

/* Calibration takes arrays. Staging the tensors first checks them. */
static nntc_status calibrate_on_tensors(nntc_compiled_model *model, const nntc_tensor *const *inputs,
                                        const nntc_tensor *const *labels) {
  bool is_needed;
  NNTC_TRY(nntc_simulation_needs_ranges(model, &is_needed));
  if (!is_needed) return NNTC_OK;
  nntc_program *program;
  NNTC_TRY(nntc_stage_training_tensors(model, inputs, labels, &program));
  nntc_region region = {.context = model->context};
  float **arrays;
  nntc_status status = nntc_inputs_to_arrays(program, inputs, &region, &arrays);
  if (status == NNTC_OK) status = nntc_calibrate_simulation(model, (const float *const *)arrays, program->sizes);
  nntc_region_release(&region);
  return status;
}

nntc_status nntc_trainer_train_tensors(nntc_trainer *trainer, const nntc_tensor *const *inputs,
                                       const nntc_tensor *const *labels, double *loss) {
  NNTC_TRY(calibrate_on_tensors(trainer->model, inputs, labels));
  NNTC_TRY(nntc_snapshot_base(trainer));
  nntc_program *program;
  NNTC_TRY(nntc_stage_training_tensors(trainer->model, inputs, labels, &program));
  return train_on_staged(trainer, program, loss);
}

static nntc_status calibrate_on_frames(nntc_compiled_model *model, int64_t count, const nntc_frame *frames,
                                       nntc_region *work) {
  bool is_needed;
  NNTC_TRY(nntc_simulation_needs_ranges(model, &is_needed));
  if (!is_needed || count < 1 || count > model->session.plan.batch_size) return NNTC_OK;
  const int64_t elements = nntc_module_of(model)->ports[NNTC_PORT_INPUT].items->info.elements;
  float *array = NNTC_NEW(work, float, (size_t)(count * elements));
  if (!array) return NNTC_NO_MEMORY;
  NNTC_TRY(nntc_splits_fit_image_preprocessing(nntc_splits_of(model)));
  for (int64_t i = 0; i < count; i++)
    NNTC_TRY(nntc_convert_frame(nntc_splits_of(model), 0, &frames[i], array + i * elements));
  return nntc_calibrate_simulation(model, (const float *[]){array}, nntc_batch_of(model, count));
}

nntc_status nntc_trainer_train_frames(nntc_trainer *trainer, int64_t count, const nntc_frame *frames,
                                      const int32_t *classes, double *loss) {
  nntc_region work = {.context = trainer->model->context};
  const nntc_status status = calibrate_on_frames(trainer->model, count, frames, &work);
  nntc_region_release(&work);
  NNTC_TRY(status);
  NNTC_TRY(nntc_snapshot_base(trainer));
  nntc_program *program;
  NNTC_TRY(nntc_stage_training_frames(trainer->model, count, frames, classes, &program));
  return train_on_staged(trainer, program, loss);
}

#include "nntrainer-c/training/train.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "nntrainer-c/integer/calibrate.h"
#include "nntrainer-c/runtime/batches.h"
#include "nntrainer-c/runtime/evaluate.h"
#include "nntrainer-c/runtime/load.h"
#include "nntrainer-c/runtime/statistics.h"
#include "nntrainer-c/training/checkpoint.h"
#include "nntrainer-c/training/finalize.h"
#include "nntrainer-c/training/safeguards.h"

typedef struct {
  nntc_run *run;
  nntc_engine *engine;
  const nntc_model_config *keys;
  nntc_run_data data;
} trainer;

static nntc_status save_to(const trainer *t, const char *path, uint32_t flags) {
  return path ? nntc_run_save(t->run, path, NULL, flags) : NNTC_OK;
}

static nntc_status save_checkpoint(trainer *t) {
  if (t->keys->checkpoint_path) NNTC_TRY(nntc_checkpoint_save(t->run, t->keys->checkpoint_path));
  t->run->has_unsaved_steps = false;
  return NNTC_OK;
}

static bool names_bin_file(const trainer *t, const char *path) {
  const nntc_bin_dialect dialect = nntc_bin_dialect_of(&t->engine->blueprint.settings);
  return path && nntc_names_bin_file(&dialect, path);
}

static nntc_status check_destinations(const trainer *t) {
  const nntc_section *section = t->engine->blueprint.settings.model_section;
  NNTC_TRY(nntc_blame(save_to(t, t->keys->save_path, NNTC_SAVE_DRY_RUN), section, "save_path"));
  NNTC_TRY(nntc_blame(save_to(t, t->keys->save_best_path, NNTC_SAVE_DRY_RUN), section, "save_best_path"));
  const char *checkpoint = t->keys->checkpoint_path;
  if (checkpoint) return nntc_checkpoint_check_path(t->run, checkpoint);
  if (!t->keys->checkpoint_every) return NNTC_OK;
  return nntc_blame(NNTC_FAIL(NNTC_BAD_MODEL, "it needs a checkpoint_path"), section, "checkpoint_every");
}

/* Decoding every training image twice would cost too much. A bad one stops the first epoch, whose steps are saved. */
static nntc_status check_samples(const trainer *t) {
  const nntc_feed *training = &t->data.training;
  if (training->dataset->source.kind != &nntc_data_dir) NNTC_TRY(nntc_feed_check_samples(training));
  if (t->data.validates && nntc_judges_apart(&t->data)) NNTC_TRY(nntc_feed_check_samples(&t->data.judging));
  if (!t->engine->blueprint.settings.data[NNTC_TEST_SET].section) return NNTC_OK;
  nntc_feed test;
  NNTC_TRY(nntc_feed_open(&test, t->engine, NNTC_TEST_SET, NNTC_TO_EVALUATE));
  test.is_cancelled = training->is_cancelled;
  return nntc_feed_check_samples(&test);
}

/* Whatever could fail after hours of training is tried before the first step. */
static nntc_status prepare(trainer *t, bool afresh) {
  const nntc_settings *settings = &t->engine->blueprint.settings;
  if (!t->run->is_checked) NNTC_TRY(check_destinations(t));
  t->engine->trains_for_bin = names_bin_file(t, t->keys->save_path) || names_bin_file(t, t->keys->save_best_path);
  NNTC_TRY(nntc_run_data_open(t->run, &t->data));
  if (t->keys->save_best_path && !t->data.validates) {
    return nntc_blame(NNTC_FAIL(NNTC_BAD_MODEL, "it needs a [valid_set] to judge by"), settings->model_section,
                      "save_best_path");
  }
  if (!t->run->is_checked) NNTC_TRY(check_samples(t));
  NNTC_TRY(nntc_run_compare_data(t->run, &t->data));
  if (t->keys->checkpoint_path) NNTC_TRY(nntc_run_know_checksum(t->run, &t->data));
  if (!afresh && !t->run->is_checked && t->engine->position.epochs >= t->keys->epochs) {
    nntc_log(t->engine->region.context, "all epochs are done; raise [Model] epochs to go on");
  }
  if (t->engine->has_batch_norm && t->data.training.dataset->samples) {
    const nntc_feed statistics = nntc_feed_for_statistics(&t->data.training);
    NNTC_TRY(nntc_feed_compile_last_batch(&statistics));
  }
  NNTC_TRY(nntc_calibrate_simulation(t->engine, NULL, 0));
  t->run->is_checked = true;
  t->run->can_reread_data = t->data.training.dataset->samples > 0;
  return NNTC_OK;
}

static nntc_status judge_start(trainer *t) {
  nntc_metrics scores;
  bool is_best;
  if (!nntc_is_judged(t->keys) || t->run->record.before.samples) return NNTC_OK;
  NNTC_TRY(nntc_feed_evaluate(t->data.judging, &scores));
  return nntc_judge(t->run, &scores, &is_best);
}

static bool is_better(const nntc_metrics *latest, const nntc_metrics *best) {
  return !best->samples || latest->accuracy > best->accuracy ||
         (latest->accuracy == best->accuracy && latest->loss < best->loss);
}

/* Whatever the cause: weights that start at zero, a rate far too high, inputs that are all alike. */
static void report_guessing(const trainer *t) {
  enum { FEWEST_STEPS = 30 };
  const nntc_network *network = &t->engine->blueprint.network;
  const nntc_node *output = &network->nodes.items[network->outputs.items[0]];
  if (network->label_count > 1 || nntc_node_loss(output) != &nntc_loss_layers[NNTC_CROSS_SOFTMAX_ROW]) return;
  const nntc_port_info *port = &t->engine->report.ports[NNTC_PORT_LABEL].items->info;
  const double classes = (double)nntc_shape_last(&port->shape),
               of_guessing = (double)port->elements / classes * log(classes);
  if (t->engine->position.steps < FEWEST_STEPS || t->run->record.loss < 0.99 * of_guessing) return;
  nntc_log(t->engine->region.context, "the loss, %.4g, is no better than that of guessing, %.4g", t->run->record.loss,
           of_guessing);
}

/* If it is cancelled or fails, the next call that trains does it again. */
static nntc_status review_epoch(trainer *t) {
  nntc_run_record *record = &t->run->record;
  nntc_metrics scores = {0};
  bool is_best = false;
  if (t->data.judging.dataset) {
    NNTC_TRY(nntc_run_update_statistics(t->run));
    NNTC_TRY(nntc_feed_evaluate(t->data.judging, &scores));
  }
  if (t->data.validates) {
    t->engine->summary =
        (nntc_training_summary){.steps = t->engine->summary.steps, .validation = nntc_score_of(&scores)};
  }
  if (!t->keys->keep_best) NNTC_TRY(save_to(t, t->keys->save_path, 0));
  if (t->data.validates && is_better(&scores, &record->best_saved)) {
    NNTC_TRY(save_to(t, t->keys->save_best_path, 0));
    record->best_saved = scores;
  }
  if (nntc_is_judged(t->keys)) NNTC_TRY(nntc_judge(t->run, &scores, &is_best));
  record->reviewed_epochs = t->engine->position.epochs;
  if (t->data.validates) record->validation = scores;
  if (t->keys->keep_best && is_best) NNTC_TRY(save_to(t, t->keys->save_path, 0));
  if (nntc_run_is_finished(t->run)) report_guessing(t);
  if (record->reviewed_epochs < t->keys->epochs && nntc_run_is_finished(t->run)) {
    nntc_log(t->engine->region.context, "stopping after epoch %" PRId64 ": the last %" PRId64 " brought no new best",
             record->reviewed_epochs, record->stale_epochs);
  }
  return save_checkpoint(t);
}

static void record_loss(nntc_run *run, double loss) {
  const double share = 0.2;
  if (!run->engine->report.labeled_samples) return;
  run->recent_loss = run->recent_loss == 0 ? loss : run->recent_loss + share * (loss - run->recent_loss);
}

static nntc_status take_step(trainer *t, nntc_progress *progress) {
  nntc_position *position = &t->engine->position;
  nntc_feed *feed = &t->data.training;
  nntc_program *program;
  NNTC_TRY(nntc_feed_run(feed, position->epochs, position->epoch_steps, &program));
  if (program) {
    position->epoch_steps++;
    position->epoch_samples += program->batch;
    /* A batch with no label leaves the mean as it is. */
    const bool has_labels = t->engine->report.labeled_samples;
    const double loss = has_labels ? *nntc_program_result(program, NNTC_RESULT_LOSS) : t->run->record.loss;
    position->epoch_loss += (double)program->batch * loss;
    record_loss(t->run, loss);
    t->run->has_unsaved_steps = true;
    t->run->has_stale_statistics = t->engine->has_batch_norm;
  }
  t->run->record.loss = position->epoch_loss / (double)position->epoch_samples;
  *progress = (nntc_progress){.epoch = position->epochs + 1,
                              .epochs = t->keys->epochs,
                              .epoch_step = position->epoch_steps,
                              .epoch_steps = feed->batches,
                              .steps = position->steps,
                              .samples = position->epoch_samples,
                              .loss = t->run->record.loss};
  const bool ends_epoch = position->epoch_steps == feed->batches;
  if (ends_epoch) *position = (nntc_position){.steps = position->steps, .epochs = position->epochs + 1};
  if (program) NNTC_TRY(nntc_pull_to_base(t->run));
  if (ends_epoch && t->data.validates) progress->validation = &t->run->record.validation;
  if (ends_epoch) return review_epoch(t);
  return t->keys->checkpoint_every && position->steps % t->keys->checkpoint_every == 0 ? save_checkpoint(t) : NNTC_OK;
}

static nntc_status take_steps(trainer *t, int64_t steps, nntc_progress_fn on_step, void *user_data, bool *pauses) {
  if (!nntc_run_is_finished(t->run)) NNTC_TRY(nntc_run_use_features(t->run, &t->data));
  NNTC_TRY(nntc_show_latest(t->run));
  NNTC_TRY(nntc_keep_base(t->run));
  NNTC_TRY(judge_start(t));
  NNTC_TRY(nntc_run_score_saved_best(t->run, &t->data));
  if (t->run->record.reviewed_epochs < t->engine->position.epochs) NNTC_TRY(review_epoch(t));
  while (!nntc_run_is_finished(t->run)) {
    nntc_progress progress;
    *pauses = steps-- == 0;
    if (*pauses) break;
    NNTC_TRY(take_step(t, &progress));
    if (on_step && !on_step(user_data, &progress)) break;
  }
  return NNTC_OK;
}

/* Bad samples leave the run sound, and so worth saving. A run that diverges must not replace an earlier one. */
static nntc_status wind_up(trainer *t, nntc_status cause, bool pauses) {
  nntc_run *run = t->run;
  const bool finishes = cause == NNTC_OK && !pauses;
  const bool stops = finishes || cause == NNTC_CANCELLED || (cause == NNTC_BAD_DATA && run->has_unsaved_steps);
  const bool is_stale =
      t->engine->position.epoch_steps || t->keys->keep_best || run->record.reviewed_epochs < t->engine->position.epochs;
  if (cause == NNTC_BAD_DATA || cause == NNTC_IO_ERROR) run->can_reread_data = false;

  nntc_status status = finishes ? nntc_run_update_statistics(run) : NNTC_OK;
  if (status == NNTC_OK && (cause == NNTC_CANCELLED || (stops && run->has_unsaved_steps))) status = save_checkpoint(t);
  NNTC_TRY(nntc_show_best(run));
  NNTC_TRY(status);
  return stops && is_stale ? save_to(t, t->keys->save_path, 0) : NNTC_OK;
}

static nntc_status train(trainer *t, int64_t steps, nntc_progress_fn on_step, void *user_data) {
  bool pauses = false;
  char message[NNTC_MESSAGE_BYTES];
  const nntc_status status = take_steps(t, steps, on_step, user_data, &pauses);
  if (status == NNTC_OK) return wind_up(t, status, pauses);
  (void)snprintf(message, sizeof message, "%s", nntc_error_message());
  const nntc_status wound_up = wind_up(t, status, false);
  return status == NNTC_CANCELLED && wound_up != NNTC_OK ? wound_up : NNTC_FAIL(status, "%s", message);
}

static nntc_status start(nntc_run *run, bool afresh, int64_t steps, nntc_progress_fn on_step, void *user_data) {
  nntc_engine *engine = run->engine;
  trainer t = {run, engine, &engine->blueprint.settings.model};
  if (engine->is_training) return NNTC_FAIL(NNTC_BAD_CALL, "the model is already training");
  engine->is_training = true;
  nntc_status status = afresh ? nntc_run_prepare_for_change(run) : NNTC_OK;
  if (status == NNTC_OK) status = prepare(&t, afresh);
  if (status == NNTC_OK && afresh) {
    nntc_engine_restart_training(engine);
    nntc_run_restart(run);
  }
  if (status == NNTC_OK) status = train(&t, steps, on_step, user_data);
  engine->is_training = false;
  /* A request that came too late for the last batch must not stop another run. */
  if (status != NNTC_OK || nntc_run_is_finished(run)) __atomic_store_n(&run->is_cancelled, false, __ATOMIC_RELAXED);
  return status;
}

nntc_status nntc_run_train(nntc_run *run, nntc_progress_fn on_step, void *user_data) {
  const bool goes_on = run->is_resumed || run->engine->blueprint.settings.model.continue_train;
  if (!run->engine->is_training) run->is_checked = false;
  return start(run, !goes_on, INT64_MAX, on_step, user_data);
}

nntc_status nntc_run_train_steps(nntc_run *run, int64_t steps, nntc_progress_fn on_step, void *user_data) {
  return start(run, false, steps, on_step, user_data);
}

nntc_status nntc_run_train_batch(nntc_run *run, int64_t samples, const float *const *inputs, const float *const *labels,
                                 double *loss) {
  NNTC_TRY(nntc_calibrate_simulation(run->engine, inputs, samples));
  NNTC_TRY(nntc_keep_base(run));
  double batch_loss;
  NNTC_TRY(nntc_engine_train_batch(run->engine, samples, inputs, labels, &batch_loss));
  if (loss) *loss = batch_loss;
  record_loss(run, batch_loss);
  nntc_run_note_new_weights(run, false);
  return nntc_pull_to_base(run);
}

nntc_status nntc_engine_train(nntc_engine *engine, nntc_progress_fn on_step, void *user_data) {
  nntc_run run = {.engine = engine, .record.reviewed_epochs = engine->position.epochs};
  const nntc_status status = nntc_run_train(&run, on_step, user_data);
  nntc_run_release(&run);
  return status;
}

#include "nntrainer-c/runtime/epochs.h"
#include "nntrainer-c/runtime/feed.h"
#include "nntrainer-c/runtime/storage.h"

typedef struct {
  nntc_engine *engine;
  const nntc_settings *settings;
  nntc_feed feed;
  nntc_metrics validation, best;
} trainer;

static nntc_status save_to(const trainer *t, const char *path, uint32_t flags) {
  return path ? nntc_engine_save(t->engine, (nntc_paths){0}, path, NULL, flags) : NNTC_OK;
}

/* Whatever could fail after hours of training is tried before the first step. */
static nntc_status prepare(trainer *t) {
  const nntc_settings *settings = t->settings;
  if (settings->model.save_best_path && !settings->data[NNTC_VALID_SET].section) {
    return nntc_blame(NNTC_FAIL(NNTC_BAD_MODEL, "it needs a [valid_set] to judge by"), settings->model_section,
                      "save_best_path");
  }
  NNTC_TRY(nntc_blame(save_to(t, settings->model.save_path, NNTC_SAVE_DRY_RUN), settings->model_section, "save_path"));
  NNTC_TRY(nntc_blame(save_to(t, settings->model.save_best_path, NNTC_SAVE_DRY_RUN), settings->model_section,
                      "save_best_path"));
  NNTC_TRY(nntc_feed_open(&t->feed, t->engine, NNTC_TRAIN_SET, NNTC_TO_TRAIN));
  for (nntc_split split = NNTC_VALID_SET; split <= NNTC_TEST_SET; split++) {
    if (settings->data[split].section) NNTC_TRY(nntc_feed_open(&(nntc_feed){0}, t->engine, split, NNTC_TO_EVALUATE));
  }
  return NNTC_OK;
}

static bool is_better(const nntc_metrics *latest, const nntc_metrics *best) {
  return !best->samples || latest->accuracy > best->accuracy ||
         (latest->accuracy == best->accuracy && latest->loss < best->loss);
}

static nntc_status finish_epoch(trainer *t, nntc_progress *progress) {
  nntc_position *position = &t->engine->position;
  *position = (nntc_position){.steps = position->steps, .epochs = position->epochs + 1};
  NNTC_TRY(save_to(t, t->settings->model.save_path, 0));
  if (!t->settings->data[NNTC_VALID_SET].section) return NNTC_OK;
  NNTC_TRY(nntc_engine_evaluate(t->engine, NNTC_VALID_SET, &t->validation));
  progress->validation = &t->validation;
  if (!is_better(&t->validation, &t->best)) return NNTC_OK;
  t->best = t->validation;
  return save_to(t, t->settings->model.save_best_path, 0);
}

static nntc_status take_step(trainer *t, nntc_progress *progress) {
  nntc_position *position = &t->engine->position;
  nntc_program *program;
  NNTC_TRY(nntc_feed_run(&t->feed, position->epochs, position->epoch_steps, &program));
  if (program) {
    position->epoch_steps++;
    position->epoch_samples += program->batch;
    position->epoch_loss += (double)program->batch * *nntc_program_result(program, NNTC_RESULT_LOSS);
  }
  *progress = (nntc_progress){.epoch = position->epochs + 1,
                              .epochs = t->settings->model.epochs,
                              .epoch_step = position->epoch_steps,
                              .epoch_steps = t->feed.batches,
                              .steps = position->steps,
                              .samples = position->epoch_samples,
                              .loss = position->epoch_loss / (double)position->epoch_samples};
  return position->epoch_steps == t->feed.batches ? finish_epoch(t, progress) : NNTC_OK;
}

static nntc_status train(trainer *t, nntc_progress_fn on_step, void *user_data) {
  const nntc_position *position = &t->engine->position;
  NNTC_TRY(prepare(t));
  if (!t->settings->model.continue_train) nntc_engine_restart_training(t->engine);
  if (position->epochs >= t->settings->model.epochs) {
    nntc_log(t->engine->region.context, "all epochs are done; raise [Model] epochs to go on");
  }
  while (position->epochs < t->settings->model.epochs) {
    nntc_progress progress;
    NNTC_TRY(take_step(t, &progress));
    if (on_step && !on_step(user_data, &progress)) break;
  }
  return position->epoch_steps ? save_to(t, t->settings->model.save_path, 0) : NNTC_OK;
}

nntc_status nntc_engine_train(nntc_engine *engine, nntc_progress_fn on_step, void *user_data) {
  if (engine->is_training) return NNTC_FAIL(NNTC_BAD_CALL, "the model is already training");
  engine->is_training = true;
  const nntc_status status =
      train(&(trainer){.engine = engine, .settings = &engine->blueprint.settings}, on_step, user_data);
  engine->is_training = false;
  return status;
}

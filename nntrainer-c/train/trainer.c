#include "nntrainer-c/train/trainer.h"

#include <math.h>

#include "nntrainer-c/frontends/ini/checksums.h"
#include "nntrainer-c/model/load.h"
#include "nntrainer-c/train/class_balance.h"
#include "nntrainer-c/train/finalize.h"

void nntc_trainer_clear_features(nntc_trainer *trainer) {
  nntc_spill_close(&trainer->spills[NNTC_TRAIN_FEATURES]);
  nntc_spill_close(&trainer->spills[NNTC_VALID_FEATURES]);
  nntc_features_destroy(trainer->features);
  trainer->features = NULL;
  trainer->has_tried_feature_cache = false;
}

void nntc_trainer_release(nntc_trainer *trainer) {
  nntc_trainer_clear_features(trainer);
  for (int use = 0; use < NNTC_ROUND_START; use++) nntc_spill_close(&trainer->spills[use]);
}

void nntc_trainer_end_rounds(nntc_trainer *trainer) {
  for (int use = NNTC_ROUND_START; use < NNTC_SPILLS; use++) nntc_spill_close(&trainer->spills[use]);
  trainer->round = (nntc_round){0};
}

static void forget_scores(nntc_trainer *trainer) {
  nntc_run_state *record = &trainer->record;
  record->before = record->best = (nntc_scores){0};
  record->best_epoch = record->epochs_without_improvement = 0;
  trainer->holds_best = false;
}

void nntc_trainer_restart(nntc_trainer *trainer) {
  nntc_trainer_release(trainer);
  trainer->record =
      (nntc_run_state){.finalized_epochs = trainer->position.epochs, .data_checksum = trainer->record.data_checksum};
  trainer->recent_loss = 0;
  trainer->has_data_checksum &= !trainer->is_resumed;
  trainer->holds_best = trainer->is_resumed = trainer->has_unsaved_steps = trainer->has_stale_statistics = false;
}

void nntc_trainer_on_new_weights(nntc_trainer *trainer, bool frozen_ones_too) {
  if (frozen_ones_too) nntc_trainer_clear_features(trainer);
  if (!trainer->model->is_training) forget_scores(trainer);
  trainer->has_stale_statistics = false;
}

void nntc_trainer_drop_late_cancel(nntc_trainer *trainer, bool restarts) {
  const bool is_late = trainer->last_call == NNTC_CALL_STOPPED || (trainer->last_call == NNTC_CALL_PAUSED && restarts);
  if (is_late && !trainer->model->is_training) __atomic_store_n(&trainer->is_cancelled, false, __ATOMIC_RELAXED);
}

int64_t nntc_trainer_schedule_checksum(const nntc_trainer *trainer) {
  return trainer->schedule_checksum ? trainer->schedule_checksum
                                    : nntc_schedule_checksum(nntc_settings_of(trainer->model));
}

void nntc_trainer_on_load(nntc_trainer *trainer) {
  trainer->has_stale_statistics = false;
  nntc_trainer_clear_features(trainer);
  if (trainer->model->is_training) return;
  nntc_trainer_restart(trainer);
  nntc_balance_reset(trainer->model);
  trainer->can_reread_data = false;
  trainer->has_data_checksum = false; /* The file may have brought other classes, or another standardization. */
}

nntc_status nntc_trainer_load(nntc_trainer *trainer, nntc_paths paths, bool partial) {
  nntc_loaded_position loaded;
  if (partial) NNTC_TRY(nntc_trainer_prepare_for_change(trainer));
  NNTC_TRY(nntc_load_weights(trainer->model, paths, partial, &loaded));
  if (loaded.is_reset) trainer->position = (nntc_position){.epochs = loaded.epochs};
  nntc_trainer_on_load(trainer);
  return NNTC_OK;
}

double nntc_trainer_learning_rate(const nntc_trainer *trainer, int64_t steps) {
  const nntc_settings *settings = nntc_settings_of(trainer->model);
  const nntc_position *position = &trainer->position;
  /* Earlier epochs may have had other lengths, so the end of the run is counted from the start of this one. */
  const double left = (double)(settings->model.epochs - position->epochs) * (double)trainer->steps_per_epoch;
  const int64_t end =
      nntc_state_of(trainer->model)->steps - position->epoch_steps + (int64_t)fmin(fmax(left, 0), 0x1p61);
  return nntc_schedule_rate(&settings->schedule, steps, (nntc_run_length){end, trainer->steps_per_epoch});
}

void nntc_trainer_on_new_data(nntc_trainer *trainer) {
  nntc_trainer_clear_features(trainer);
  nntc_balance_reset(trainer->model);
  trainer->is_checked = trainer->can_reread_data = false;
  if (trainer->is_resumed) return; /* It may be the very data of the checkpoint. */
  nntc_trainer_restart_epoch(trainer);
  trainer->record.best_saved = (nntc_scores){0};
  trainer->has_data_checksum = false;
  forget_scores(trainer);
}

bool nntc_trainer_is_finished(const nntc_trainer *trainer) {
  const nntc_model_config *keys = &nntc_settings_of(trainer->model)->model;
  return trainer->record.finalized_epochs >= keys->epochs ||
         (keys->patience && trainer->record.epochs_without_improvement >= keys->patience);
}

const nntc_run_info *nntc_trainer_describe(nntc_trainer *trainer) {
  const nntc_run_state *record = &trainer->record;
  trainer->info = (nntc_run_info){.steps = nntc_state_of(trainer->model)->steps,
                                  .epochs = trainer->position.epochs,
                                  .loss = record->loss,
                                  .is_finished = nntc_trainer_is_finished(trainer),
                                  .validation = nntc_metrics_of(&record->validation),
                                  .before = nntc_metrics_of(&record->before),
                                  .best = nntc_metrics_of(&record->best),
                                  .best_epoch = record->best_epoch,
                                  .round_samples = trainer->round.samples};
  return &trainer->info;
}

const nntc_metric_info *nntc_trainer_metric(nntc_trainer *trainer, nntc_evaluation evaluation, size_t index) {
  const nntc_scores *const all[] = {[NNTC_LAST_EVALUATION] = &trainer->evaluation,
                                    [NNTC_LAST_VALIDATION] = &trainer->record.validation,
                                    [NNTC_FIRST_VALIDATION] = &trainer->record.before,
                                    [NNTC_BEST_VALIDATION] = &trainer->record.best};
  const nntc_scores *scores = (size_t)evaluation < NNTC_COUNT(all) ? all[evaluation] : NULL;
  for (int i = 0; scores && scores->samples && i < NNTC_METRICS; i++) {
    if (i != NNTC_METRIC_LOSS && !scores->has[i]) continue;
    if (index--) continue;
    trainer->metric =
        (nntc_metric_info){nntc_metric_names[i], scores->values[i], !nntc_metric_is_error((nntc_metric)i)};
    return &trainer->metric;
  }
  return NULL;
}

static size_t budget_of(const nntc_trainer *trainer) {
  const uint64_t budget = (uint64_t)trainer->model->session.memory.budget;
  return budget && budget < SIZE_MAX ? (size_t)budget : SIZE_MAX;
}

static size_t used_bytes(const nntc_trainer *trainer) {
  size_t used = trainer->model->session.plan.pool_bytes + trainer->model->session.plan.overhead_bytes;
  for (int use = 0; use < NNTC_SPILLS; use++) used += nntc_spill_memory_bytes(&trainer->spills[use]);
  return used;
}

size_t nntc_trainer_free_budget(const nntc_trainer *trainer) {
  const size_t budget = budget_of(trainer), used = used_bytes(trainer);
  return budget == SIZE_MAX ? SIZE_MAX : budget > used ? budget - used : 0;
}

static const char *spill_folder(const nntc_trainer *trainer) {
  return nntc_settings_of(trainer->model)->model.swap_dir;
}

nntc_status nntc_trainer_open_spill(nntc_trainer *trainer, nntc_spill_use use, size_t bytes, bool in_memory) {
  nntc_spill_close(&trainer->spills[use]);
  return nntc_spill_open(&trainer->spills[use], trainer->model->context, bytes, in_memory, spill_folder(trainer));
}

nntc_status nntc_trainer_fit_budget(nntc_trainer *trainer) {
  nntc_features_drop_programs(trainer->features);
  for (int use = NNTC_SPILLS - 1; use >= 0 && used_bytes(trainer) > budget_of(trainer); use--) {
    NNTC_TRY(nntc_spill_move_to_file(&trainer->spills[use], spill_folder(trainer)));
  }
  return NNTC_OK;
}

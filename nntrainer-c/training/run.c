#include "nntrainer-c/training/run.h"

void nntc_run_forget_features(nntc_run *run) {
  nntc_stash_close(&run->stashes[NNTC_TRAIN_FEATURES]);
  nntc_stash_close(&run->stashes[NNTC_VALID_FEATURES]);
  nntc_features_destroy(run->features);
  run->features = NULL;
  run->has_sought_features = false;
}

void nntc_run_release(nntc_run *run) {
  nntc_run_forget_features(run);
  for (int use = 0; use < NNTC_STASHES; use++) nntc_stash_close(&run->stashes[use]);
}

static void forget_scores(nntc_run *run) {
  nntc_run_record *record = &run->record;
  record->before = record->best = (nntc_metrics){0};
  record->best_epoch = record->stale_epochs = 0;
  run->shows_best = false;
}

void nntc_run_restart(nntc_run *run) {
  nntc_run_release(run);
  run->record =
      (nntc_run_record){.reviewed_epochs = run->engine->position.epochs, .data_checksum = run->record.data_checksum};
  run->recent_loss = 0;
  run->knows_checksum &= !run->is_resumed;
  run->shows_best = run->is_resumed = run->has_unsaved_steps = run->has_stale_statistics = false;
}

void nntc_run_note_new_weights(nntc_run *run, bool frozen_ones_too) {
  if (frozen_ones_too) nntc_run_forget_features(run);
  if (!run->engine->is_training) forget_scores(run);
  run->has_stale_statistics = false;
}

void nntc_run_note_load(nntc_run *run) {
  run->has_stale_statistics = false;
  nntc_run_forget_features(run);
  if (run->engine->is_training) return;
  nntc_run_restart(run);
  run->can_reread_data = false;
  run->knows_checksum = false; /* The file may have brought other classes, or another standardization. */
}

void nntc_run_note_new_data(nntc_run *run) {
  nntc_run_forget_features(run);
  run->is_checked = run->can_reread_data = false;
  if (run->is_resumed) return; /* It may be the very data of the checkpoint. */
  nntc_engine_restart_epoch(run->engine);
  run->record.best_saved = (nntc_metrics){0};
  run->knows_checksum = false;
  forget_scores(run);
}

bool nntc_run_is_finished(const nntc_run *run) {
  const nntc_model_config *model = &run->engine->blueprint.settings.model;
  return run->record.reviewed_epochs >= model->epochs ||
         (model->patience && run->record.stale_epochs >= model->patience);
}

const nntc_run_info *nntc_run_describe(nntc_run *run) {
  const nntc_run_record *record = &run->record;
  run->info = (nntc_run_info){.steps = run->engine->position.steps,
                              .epochs = run->engine->position.epochs,
                              .loss = record->loss,
                              .is_finished = nntc_run_is_finished(run),
                              .validation = record->validation,
                              .before = record->before,
                              .best = record->best,
                              .best_epoch = record->best_epoch};
  return &run->info;
}

static size_t budget_of(const nntc_run *run) {
  const uint64_t budget = (uint64_t)run->engine->blueprint.settings.model.memory_budget;
  return budget && budget < SIZE_MAX ? (size_t)budget : SIZE_MAX;
}

static size_t used_bytes(const nntc_run *run) {
  size_t used = run->engine->report.plan.pool_bytes + run->engine->report.plan.overhead_bytes;
  for (int use = 0; use < NNTC_STASHES; use++) used += nntc_stash_memory_bytes(&run->stashes[use]);
  return used;
}

size_t nntc_run_spare_bytes(const nntc_run *run) {
  const size_t budget = budget_of(run), used = used_bytes(run);
  return budget == SIZE_MAX ? SIZE_MAX : budget > used ? budget - used : 0;
}

static const char *stash_folder(const nntc_run *run) { return run->engine->blueprint.settings.model.swap_dir; }

nntc_status nntc_run_open_stash(nntc_run *run, nntc_stash_use use, size_t bytes, bool in_memory) {
  nntc_stash_close(&run->stashes[use]);
  return nntc_stash_open(&run->stashes[use], run->engine->region.context, bytes, in_memory, stash_folder(run));
}

nntc_status nntc_run_fit_budget(nntc_run *run) {
  nntc_features_drop_programs(run->features);
  for (int use = NNTC_STASHES - 1; use >= 0 && used_bytes(run) > budget_of(run); use--) {
    NNTC_TRY(nntc_stash_move_to_file(&run->stashes[use], stash_folder(run)));
  }
  return NNTC_OK;
}

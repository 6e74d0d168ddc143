/* What a training run knows and keeps beyond the engine's weights, moments and position. */
#ifndef NNTC_TRAINING_RUN_H
#define NNTC_TRAINING_RUN_H

#include "nntc/training.h"
#include "nntrainer-c/runtime/features.h"

/* The part that checkpoints hold. */
typedef struct {
  double loss;
  nntc_metrics validation, best_saved; /* The second is for save_best_path. */
  nntc_metrics before, best;           /* They have no samples until the run is being judged. */
  int64_t best_epoch, stale_epochs;
  int64_t reviewed_epochs; /* One behind the position from an epoch's last step until it is validated and saved. */
  int64_t data_checksum;
} nntc_run_record;

/* The first three are copies of all that training changes, back to back as it lies in memory. */
typedef enum {
  NNTC_BEST_WEIGHTS,
  NNTC_LATEST_WEIGHTS, /* Good only while the model shows the best. */
  NNTC_BASE_WEIGHTS,
  NNTC_TRAIN_FEATURES,
  NNTC_VALID_FEATURES,
  NNTC_STASHES
} nntc_stash_use;

/* Start one with {.engine = engine}. */
typedef struct {
  nntc_engine *engine;
  bool is_cancelled; /* Only ever touched atomically. */
  nntc_run_record record;
  nntc_stash stashes[NNTC_STASHES];
  nntc_features *features; /* May be null. */
  bool has_sought_features;
  bool shows_best;           /* Under keep_best, it does whenever no training call is under way. */
  bool is_resumed;           /* And the data has not yet been compared with the record. */
  bool knows_checksum;       /* Of the data. */
  bool is_checked;           /* Its destinations have been tried, and its notices given. */
  bool has_unsaved_steps;    /* Since the last checkpoint, in this call or an earlier one. */
  bool can_reread_data;      /* The weights were trained on datasets that are still there, and are no streams. */
  bool has_stale_statistics; /* The latest weights have changed since their running statistics were recomputed. */
  double recent_loss;        /* A moving average over the batches, or 0 before the first. */
  nntc_training_summary latest_summary; /* While the model shows the best. */
  nntc_run_info info;
} nntc_run;

void nntc_run_release(nntc_run *run);
void nntc_run_forget_features(nntc_run *run);

/* Forgets the run; the weights that the model shows are the start of the next. */
void nntc_run_restart(nntc_run *run);

/* After such a change, earlier scores no longer hold, so the weights that the model shows are judged as the start. */
void nntc_run_note_new_weights(nntc_run *run, bool frozen_ones_too);
void nntc_run_note_load(nntc_run *run);
void nntc_run_note_new_data(nntc_run *run);

bool nntc_run_is_finished(const nntc_run *run);
const nntc_run_info *nntc_run_describe(nntc_run *run);

/* What the budget leaves beside the pool and the stashes; SIZE_MAX without one. */
size_t nntc_run_spare_bytes(const nntc_run *run);
nntc_status nntc_run_open_stash(nntc_run *run, nntc_stash_use use, size_t bytes, bool in_memory);

/* Follows a change of the budget: moves stashes to files until the rest fit it beside the pool. */
nntc_status nntc_run_fit_budget(nntc_run *run);

#endif

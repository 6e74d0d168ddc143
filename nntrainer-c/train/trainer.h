/* The trainer: where a run stands, how it has scored, and its copies of weights and features. */
#ifndef NNTC_TRAIN_TRAINER_H
#define NNTC_TRAIN_TRAINER_H

#include "nntc/training.h"
#include "nntrainer-c/train/features.h"

/* The store counts the steps. */
typedef struct {
  int64_t epochs;
  int64_t epoch_steps, epoch_samples; /* Within the epoch that is under way. */
  double epoch_loss;                  /* Summed over its samples. */
} nntc_position;

/* The part that checkpoints hold. */
typedef struct {
  double loss;
  nntc_metrics validation, best_saved; /* The second is for save_best_path. */
  nntc_metrics before, best;           /* They have no samples until the run is being judged. */
  int64_t best_epoch, stale_epochs;
  int64_t finalized_epochs; /* One behind the position from an epoch's last step until it is validated and saved. */
  int64_t data_checksum;
} nntc_trainer_record;

/* The first three are copies of all that training changes, back to back as it lies in memory. */
typedef enum {
  NNTC_BEST_WEIGHTS,
  NNTC_LATEST_WEIGHTS, /* Good only while the model shows the best. */
  NNTC_BASE_WEIGHTS,
  NNTC_TRAIN_FEATURES,
  NNTC_VALID_FEATURES,
  NNTC_SPILLS
} nntc_spill_use;

/* Start one with {.model = model}. */
typedef struct {
  nntc_compiled_model *model;
  bool is_cancelled; /* Only ever touched atomically. */
  nntc_position position;
  nntc_trainer_record record;
  nntc_spill_buffer spills[NNTC_SPILLS];
  nntc_features *features; /* May be null. */
  bool has_tried_feature_cache;
  bool holds_best;           /* Under keep_best, it does whenever no training call is under way. */
  bool is_resumed;           /* And the data has not yet been compared with the record. */
  bool has_data_checksum;    /* Of the data. */
  bool is_checked;           /* Its destinations have been tried, and its warnings given. */
  bool has_unsaved_steps;    /* Since the last checkpoint, in this call or an earlier one. */
  bool can_reread_data;      /* The weights were trained on datasets that are still there, and are no streams. */
  bool has_stale_statistics; /* The latest weights have changed since their running statistics were recomputed. */
  double recent_loss;        /* A moving average over the batches, or 0 before the first. */
  nntc_training_summary latest_summary; /* While the model shows the best. */
  nntc_run_info info;
} nntc_trainer;

void nntc_trainer_release(nntc_trainer *trainer);
void nntc_trainer_clear_features(nntc_trainer *trainer);

/* Forgets the run; the weights that the model shows are the start of the next. */
void nntc_trainer_restart(nntc_trainer *trainer);

/* After such a change, earlier scores no longer hold, so the weights that the model shows are judged as the start. */
void nntc_trainer_on_new_weights(nntc_trainer *trainer, bool frozen_ones_too);

void nntc_trainer_on_new_data(nntc_trainer *trainer);

/* For when the steps of an unfinished epoch would now stand for other samples. */
static inline void nntc_trainer_restart_epoch(nntc_trainer *trainer) {
  trainer->position = (nntc_position){.epochs = trainer->position.epochs};
}

/* Loads weights into the model. Outside a training call, that ends the run. */
nntc_status nntc_trainer_load(nntc_trainer *trainer, nntc_paths paths, bool partial);

/* At the given count of steps done. */
double nntc_trainer_learning_rate(const nntc_trainer *trainer, int64_t steps);

bool nntc_trainer_is_finished(const nntc_trainer *trainer);
const nntc_run_info *nntc_trainer_describe(nntc_trainer *trainer);

/* What the budget leaves beside the pool and the stashes; SIZE_MAX without one. */
size_t nntc_trainer_free_budget(const nntc_trainer *trainer);
nntc_status nntc_trainer_open_spill(nntc_trainer *trainer, nntc_spill_use use, size_t bytes, bool in_memory);

/* Follows a change of the budget: moves stashes to files until the rest fit it beside the pool. */
nntc_status nntc_trainer_fit_budget(nntc_trainer *trainer);

#endif

/* The trainer holds a run's position, its metrics, its copies of the weights, and the cached outputs (features) of a
 * frozen backbone. A run goes from the first step to the last epoch, and may span several training calls. */
#ifndef NNTC_TRAIN_TRAINER_H
#define NNTC_TRAIN_TRAINER_H

#include "nntc/training.h"
#include "nntrainer-c/train/features.h"
#include "nntrainer-c/train/federated/update_header.h"
#include "nntrainer-c/train/scores.h"

/* The position in the epochs. The parameter store counts the steps. */
typedef struct {
  int64_t epochs;
  int64_t epoch_steps, epoch_samples; /* Within the epoch that is under way. */
  double epoch_loss_weight;           /* The sum of what its batches' losses are means over. */
  double epoch_loss;                  /* The weighted sum of those losses. */
} nntc_position;

/* The part of the trainer's state that checkpoints store. */
typedef struct {
  double loss;
  nntc_scores validation, best_saved; /* The second is for save_best_path. */
  nntc_scores before, best;           /* Before training, and of the best epoch. Empty until first evaluated. */
  int64_t best_epoch, epochs_without_improvement;
  int64_t finalized_epochs; /* One behind the position from an epoch's last step until it is validated and saved. */
  int64_t data_checksum;
} nntc_run_state;

/* Spill buffers are in memory, or in files if the budget has no room. The first three are copies of all that training
 * changes, back to back as it lies in memory. */
typedef enum {
  NNTC_BEST_WEIGHTS,
  NNTC_LATEST_WEIGHTS,   /* It is valid only while the model holds the best weights. */
  NNTC_STARTING_WEIGHTS, /* As the run found them, for pull_to_base. */
  NNTC_TRAIN_FEATURES,
  NNTC_VALID_FEATURES,
  /* The rest belong to federated learning, and outlast a run. */
  NNTC_ROUND_START,
  NNTC_CARRIED_RESIDUAL, /* The rounding error that earlier rounds left. */
  NNTC_NEXT_RESIDUAL,    /* That of the delta which was taken in this round. */
  NNTC_SPILLS
} nntc_spill_use;

/* How the latest training call ended. */
typedef enum { NNTC_NO_CALL_YET, NNTC_CALL_PAUSED, NNTC_CALL_STOPPED } nntc_call_end;

/* A round of federated learning. See federated/update.h. */
typedef struct {
  bool has_begun, has_taken_delta;
  nntc_update_checksums checksums; /* As the round began. */
  int64_t samples, steps;
} nntc_round;

/* Start one with {.model = model}. */
typedef struct nntc_trainer {
  nntc_compiled_model *model;
  bool is_cancelled;                     /* Only ever touched atomically. */
  const nntc_cancel_token *cancel_token; /* May be null. */
  nntc_call_end last_call;
  int64_t schedule_checksum; /* If the learning rate has been set since compiling, that of the new keys; else 0. */
  nntc_position position;
  int64_t steps_per_epoch; /* Of the last training call over a dataset. */
  nntc_run_state record;
  nntc_round round;
  nntc_spill_buffer spills[NNTC_SPILLS];
  nntc_features *features; /* May be null. */
  bool has_tried_feature_cache;
  bool holds_best;           /* The model holds the best weights, as under keep_best it does between training calls. */
  bool is_resumed;           /* The run was resumed, and its data has not yet been compared with the checkpoint's. */
  bool has_data_checksum;    /* record.data_checksum is up to date. */
  bool is_checked;           /* The output paths were tested for writing, and the warnings given. */
  bool has_unsaved_steps;    /* Since the last checkpoint, in this call or an earlier one. */
  bool can_reread_data;      /* The weights were trained on datasets that are still there, and are no streams. */
  bool has_stale_statistics; /* The latest weights have changed since their running statistics were recomputed. */
  double recent_loss;        /* A moving average over the batches, or 0 before the first. */
  nntc_training_summary latest_summary; /* It is valid while the model holds the best weights. */
  nntc_metrics validation;              /* Of the last epoch, as the progress callback gets it. */
  nntc_scores evaluation;               /* The application's last. */
  nntc_run_info info;                   /* These two hold the last result of their getters. */
  nntc_metric_info metric;
  nntc_destination *checkpoint_destination; /* Null, or what takes the place of checkpoint_path. The handle owns it. */
} nntc_trainer;

/* The first releases what a run holds, and the second what federated learning does. */
void nntc_trainer_release(nntc_trainer *trainer);
void nntc_trainer_end_rounds(nntc_trainer *trainer);
void nntc_trainer_clear_features(nntc_trainer *trainer);

/* Resets the run. The model's current weights are the start of the next. */
void nntc_trainer_restart(nntc_trainer *trainer);

/* These reset the metrics that a change of weights or data invalidates. The current weights become the baseline. */
void nntc_trainer_on_new_weights(nntc_trainer *trainer, bool frozen_ones_too);

/* Follows the replacement of the weights. Outside a training call, that ends the run. */
void nntc_trainer_on_load(nntc_trainer *trainer);

void nntc_trainer_on_new_data(nntc_trainer *trainer);

/* Restarts an unfinished epoch, whose steps would now refer to other samples. */
static inline void nntc_trainer_restart_epoch(nntc_trainer *trainer) {
  trainer->position = (nntc_position){.epochs = trainer->position.epochs};
}

/* Whether nntc_trainer_train goes on with the run, rather than starting a new one. */
static inline bool nntc_trainer_continues(const nntc_trainer *trainer) {
  return trainer->is_resumed || nntc_settings_of(trainer->model)->model.continue_train;
}

/* Comes first in a training call, and forgets a request to cancel that was meant for an earlier run or call. */
void nntc_trainer_drop_late_cancel(nntc_trainer *trainer, bool restarts);

/* Returns a checksum of the keys of the optimizer and its schedule. */
int64_t nntc_trainer_schedule_checksum(const nntc_trainer *trainer);

/* Loads weights into the model. Outside a training call, that ends the run. */
nntc_status nntc_trainer_load(nntc_trainer *trainer, nntc_paths paths, bool partial);

/* Returns the scheduled learning rate after `steps` steps. */
double nntc_trainer_learning_rate(const nntc_trainer *trainer, int64_t steps);

bool nntc_trainer_is_finished(const nntc_trainer *trainer);
const nntc_run_info *nntc_trainer_describe(nntc_trainer *trainer);
const nntc_metric_info *nntc_trainer_metric(nntc_trainer *trainer, nntc_evaluation evaluation, size_t index);

/* Returns what the budget leaves beside the pool and the spill buffers; SIZE_MAX without one. */
size_t nntc_trainer_free_budget(const nntc_trainer *trainer);
nntc_status nntc_trainer_open_spill(nntc_trainer *trainer, nntc_spill_use use, size_t bytes, bool in_memory);

/* Follows a change of the budget: moves spill buffers to files until the rest fit it beside the pool. */
nntc_status nntc_trainer_fit_budget(nntc_trainer *trainer);

#endif

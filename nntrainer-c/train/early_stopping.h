/* Early stopping, snapshots of the best weights, and weight decay toward the initial weights. */
#ifndef NNTC_TRAIN_EARLY_STOPPING_H
#define NNTC_TRAIN_EARLY_STOPPING_H

#include "nntrainer-c/train/trainer.h"

/* Returns whether snapshots include the parameter. All that they include are fp32. */
static inline bool nntc_is_in_snapshot(const nntc_parameter *parameter) {
  return !parameter->frozen && parameter->spec->role != NNTC_ROLE_OPTIMIZER_STATE &&
         parameter->tensor.dtype == &nntc_dtype_fp32;
}

static inline bool nntc_tracks_best(const nntc_model_config *keys) { return keys->keep_best || keys->patience; }

static inline bool nntc_has_best(const nntc_compiled_model *model, const nntc_run_state *record) {
  return nntc_settings_of(model)->model.keep_best && record->before.samples;
}

/* Allocates a snapshot, unless it exists. */
nntc_status nntc_open_snapshot(nntc_trainer *trainer, nntc_spill_use use);

/* Records the metrics of the current weights: first the baseline, and then those of each epoch. */
nntc_status nntc_track_best(nntc_trainer *trainer, const nntc_scores *scores, bool *is_best);

/* Returns whether the scores beat those of the weights in save_best_path. */
bool nntc_beats_saved_best(const nntc_trainer *trainer, const nntc_scores *scores);

/* Under keep_best these trade the model's weights for the run's best, and back. Otherwise they do nothing. */
nntc_status nntc_restore_best(nntc_trainer *trainer);
nntc_status nntc_restore_latest(nntc_trainer *trainer);

/* Under pull_to_base, the first snapshots the initial weights, and the second decays toward them after each step. */
nntc_status nntc_snapshot_base(nntc_trainer *trainer);
nntc_status nntc_pull_to_base(const nntc_trainer *trainer);

#endif

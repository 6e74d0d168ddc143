/* What keeps a run from harming the model: scores before and after, the best weights, and a pull toward the first. */
#ifndef NNTC_TRAIN_EARLY_STOPPING_H
#define NNTC_TRAIN_EARLY_STOPPING_H

#include "nntrainer-c/train/trainer.h"

/* Whether the run's copies of the weights hold it. All such are fp32. */
static inline bool nntc_is_in_snapshot(const nntc_parameter *parameter) {
  return !parameter->frozen && parameter->spec->role != NNTC_ROLE_OPTIMIZER_STATE &&
         parameter->tensor.dtype == &nntc_dtype_fp32;
}

static inline bool nntc_tracks_best(const nntc_model_config *keys) { return keys->keep_best || keys->patience; }

static inline bool nntc_has_best(const nntc_compiled_model *model, const nntc_trainer_record *record) {
  return nntc_settings_of(model)->model.keep_best && record->before.samples;
}

/* Makes room for one of those copies, unless there is some. */
nntc_status nntc_open_snapshot(nntc_trainer *trainer, nntc_spill_use use);

/* Takes the scores of the weights as they are: first those that the run starts from, then those of each epoch. */
nntc_status nntc_track_best(nntc_trainer *trainer, const nntc_metrics *scores, bool *is_best);

/* Under keep_best these trade the model's weights for the run's best, and back. Otherwise they do nothing. */
nntc_status nntc_restore_best(nntc_trainer *trainer);
nntc_status nntc_restore_latest(nntc_trainer *trainer);

/* Under pull_to_base, the first goes before any step and the second after each. */
nntc_status nntc_snapshot_base(nntc_trainer *trainer);
nntc_status nntc_pull_to_base(const nntc_trainer *trainer);

#endif

/* Updates a trained model's running statistics and scores, before it is used or saved. */
#ifndef NNTC_TRAIN_FINALIZE_H
#define NNTC_TRAIN_FINALIZE_H

#include "nntrainer-c/train/trainer_data.h"

/* Recomputes the running statistics, if steps over a dataset have outdated them. */
nntc_status nntc_trainer_update_statistics(nntc_trainer *trainer);

/* Updates the statistics before the data or the model changes. Diverged weights are not an error here. */
nntc_status nntc_trainer_prepare_for_change(nntc_trainer *trainer);

/* Updates the statistics, and scores the weights for the summary of their file. Fails if they have diverged. */
nntc_status nntc_trainer_prepare_to_save(nntc_trainer *trainer);

/* Prepares to save, and saves the model's own weights. */
nntc_status nntc_trainer_save(nntc_trainer *trainer, nntc_destination to, const char *dtype, uint32_t flags);

/* Finds the score that an epoch must beat to replace the file of save_best_path, if that holds weights already. */
nntc_status nntc_trainer_score_saved_best(nntc_trainer *trainer, const nntc_trainer_data *data);

static inline nntc_score nntc_score_of(const nntc_scores *scores) {
  const nntc_metrics metrics = nntc_metrics_of(scores);
  return (nntc_score){.samples = metrics.samples, .loss = metrics.loss, .accuracy = metrics.accuracy};
}

#endif

/* Bringing a model that has just trained up to date, before it is used or saved. */
#ifndef NNTC_TRAIN_FINALIZE_H
#define NNTC_TRAIN_FINALIZE_H

#include "nntrainer-c/train/trainer_data.h"

/* Recomputes the running statistics, if steps over a dataset have outdated them. */
nntc_status nntc_trainer_update_statistics(nntc_trainer *trainer);

/* The same before the data or the model changes. Weights that have diverged are no obstacle to that. */
nntc_status nntc_trainer_prepare_for_change(nntc_trainer *trainer);

/* Updates the statistics, and scores the weights for the summary of their file. Fails if they have diverged. */
nntc_status nntc_trainer_prepare_to_save(nntc_trainer *trainer);

/* nntc_save_weights of the model's own weights, after that. */
nntc_status nntc_trainer_save(nntc_trainer *trainer, const char *path, const char *dtype, uint32_t flags);

/* Finds the score that an epoch must beat to replace the file of save_best_path, if that holds weights already. */
nntc_status nntc_trainer_score_saved_best(nntc_trainer *trainer, const nntc_trainer_data *data);

static inline nntc_score nntc_score_of(const nntc_metrics *metrics) {
  return (nntc_score){.samples = metrics->samples, .loss = metrics->loss, .accuracy = metrics->accuracy};
}

#endif

/* Bringing a model that has just trained up to date, before it is used or saved. */
#ifndef NNTC_TRAINING_FINALIZE_H
#define NNTC_TRAINING_FINALIZE_H

#include "nntrainer-c/training/run_data.h"

/* Recomputes the running statistics, if steps over a dataset have outdated them. */
nntc_status nntc_run_update_statistics(nntc_run *run);

/* The same before the data or the model changes. Weights that have diverged are no obstacle to that. */
nntc_status nntc_run_prepare_for_change(nntc_run *run);

/* Updates the statistics, and scores the weights for the summary of their file. Fails if they have diverged. */
nntc_status nntc_run_prepare_to_save(nntc_run *run);

/* nntc_engine_save of the model's own weights, after that. */
nntc_status nntc_run_save(nntc_run *run, const char *path, const char *dtype, uint32_t flags);

/* Finds the score that an epoch must beat to replace the file of save_best_path, if that holds weights already. */
nntc_status nntc_run_score_saved_best(nntc_run *run, const nntc_run_data *data);

static inline nntc_score nntc_score_of(const nntc_metrics *metrics) {
  return (nntc_score){.samples = metrics->samples, .loss = metrics->loss, .accuracy = metrics->accuracy};
}

#endif

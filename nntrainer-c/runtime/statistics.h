/* How training keeps the running statistics of batch normalization. docs/training.md gives the rules. */
#ifndef NNTC_RUNTIME_STATISTICS_H
#define NNTC_RUNTIME_STATISTICS_H

#include "nntrainer-c/train/loader.h"

/* Sets the engine's averages, has_batch_norm and least_batch from its parameters. */
nntc_status nntc_find_running_statistics(nntc_engine *engine);

/* Sets the averages for the next training step. */
void nntc_average_with_recent_steps(nntc_engine *engine);

/* Recomputes the statistics for the present weights, from samples of a training feed that can be read again. */
nntc_status nntc_recompute_statistics(const nntc_loader *training);

/* The samples that it reads. */
nntc_loader nntc_loader_for_statistics(const nntc_loader *training);

#endif

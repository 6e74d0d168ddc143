/* Recomputes the running statistics of batch normalization for the present weights. */
#ifndef NNTC_TRAIN_STATISTICS_H
#define NNTC_TRAIN_STATISTICS_H

#include "nntrainer-c/train/loader.h"

/* Recomputes the statistics from a training loader, which must not be a stream. */
nntc_status nntc_recompute_statistics(const nntc_loader *training);

/* Returns a loader over the subset from which the statistics are computed. */
nntc_loader nntc_loader_for_statistics(const nntc_loader *training);

#endif

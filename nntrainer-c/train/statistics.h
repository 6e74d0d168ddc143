/* Recomputes the running statistics of batch normalization for the present weights. */
#ifndef NNTC_TRAIN_STATISTICS_H
#define NNTC_TRAIN_STATISTICS_H

#include "nntrainer-c/train/loader.h"

/* The loader is one for training whose samples can be read again. */
nntc_status nntc_recompute_statistics(const nntc_loader *training);

/* The samples that it reads. */
nntc_loader nntc_loader_for_statistics(const nntc_loader *training);

#endif

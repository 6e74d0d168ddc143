/* A checkpoint is a weight file with the rest of the run added: the optimizer state, the weight snapshots and the
 * metadata. */
#ifndef NNTC_TRAIN_CHECKPOINT_H
#define NNTC_TRAIN_CHECKPOINT_H

#include "nntrainer-c/train/trainer.h"

nntc_status nntc_checkpoint_save(nntc_trainer *trainer, const char *path);

/* Fails if saving a checkpoint to the path would fail. */
nntc_status nntc_checkpoint_check_path(nntc_trainer *trainer, const char *path);

/* Resumes a run. A checkpoint that does not fit the model changes nothing. */
nntc_status nntc_checkpoint_resume(nntc_trainer *trainer, const char *path);

#endif

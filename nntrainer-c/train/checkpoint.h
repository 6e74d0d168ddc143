/* A checkpoint is a weight file with the rest of the run added: the optimizer state, the weight snapshots and the
 * metadata. It leaves out the frozen weights that another file has. */
#ifndef NNTC_TRAIN_CHECKPOINT_H
#define NNTC_TRAIN_CHECKPOINT_H

#include "nntrainer-c/train/trainer.h"

nntc_status nntc_checkpoint_save(nntc_trainer *trainer, nntc_destination target);

/* Fails if saving a checkpoint there would fail. */
nntc_status nntc_checkpoint_check_target(nntc_trainer *trainer, nntc_destination target);

/* Says no only of a file that is missing, empty, or left by a first checkpoint that was never finished. */
nntc_status nntc_checkpoint_exists(const nntc_file *file, bool *exists);

/* Resumes a run. A checkpoint that does not fit the model changes nothing. */
nntc_status nntc_checkpoint_resume(nntc_trainer *trainer, const nntc_file *from);

#endif

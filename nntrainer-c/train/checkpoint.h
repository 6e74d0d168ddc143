/* A checkpoint is a weight file with the rest of the run added: the optimizer state, the weight snapshots and the
 * metadata. */
#ifndef NNTC_TRAIN_CHECKPOINT_H
#define NNTC_TRAIN_CHECKPOINT_H

#include "nntrainer-c/train/trainer.h"

/* Where a checkpoint goes, and which frozen weights it leaves out. */
typedef struct {
  nntc_destination to;
  nntc_base_location omitted_bases;
} nntc_checkpoint_target;

/* A checkpoint at a bare path can be resumed without loading anything, so it leaves out only the model's own file. */
static inline nntc_checkpoint_target nntc_checkpoint_at(const char *path) {
  const nntc_checkpoint_target target = {nntc_to_path(path), NNTC_IN_OWN_FILE};
  return target;
}

static inline nntc_checkpoint_target nntc_checkpoint_to(const nntc_destination *to) {
  const nntc_checkpoint_target target = {*to, NNTC_IN_WEIGHT_FILE};
  return target;
}

nntc_status nntc_checkpoint_save(nntc_trainer *trainer, nntc_checkpoint_target target);

/* Fails if saving a checkpoint there would fail. */
nntc_status nntc_checkpoint_check_target(nntc_trainer *trainer, nntc_checkpoint_target target);

/* Says no only of a file that is missing, empty, or left by a first checkpoint that was never finished. */
nntc_status nntc_checkpoint_exists(const nntc_file *file, bool *exists);

/* Resumes a run. A checkpoint that does not fit the model changes nothing. */
nntc_status nntc_checkpoint_resume(nntc_trainer *trainer, const nntc_file *from);

#endif

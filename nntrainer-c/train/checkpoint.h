/* A checkpoint is a weight file with the rest of the run added: moments, the run's copies of weights, and its notes. */
#ifndef NNTC_TRAIN_CHECKPOINT_H
#define NNTC_TRAIN_CHECKPOINT_H

#include "nntrainer-c/train/trainer.h"

nntc_status nntc_checkpoint_save(nntc_trainer *trainer, const char *path);

/* Fails now as saving there would later. */
nntc_status nntc_checkpoint_check_path(nntc_trainer *trainer, const char *path);

/* A file that does not fit changes nothing. */
nntc_status nntc_checkpoint_resume(nntc_trainer *trainer, const char *path);

#endif

/* Training over the datasets of the description. */
#ifndef NNTC_TRAIN_TRAIN_H
#define NNTC_TRAIN_TRAIN_H

#include "nntrainer-c/train/trainer.h"

/* Starts afresh, unless the run has just been resumed or [Model] continue_train is set. */
nntc_status nntc_trainer_train(nntc_trainer *trainer, nntc_progress_fn on_step, void *user_data);
nntc_status nntc_trainer_train_steps(nntc_trainer *trainer, int64_t steps, nntc_progress_fn on_step, void *user_data);

/* These take one step on the caller's samples, without validation, and so reset the run's metrics. */
nntc_status nntc_trainer_train_batch(nntc_trainer *trainer, int64_t samples, const float *const *inputs,
                                     const float *const *labels, double *loss);
nntc_status nntc_trainer_train_tensors(nntc_trainer *trainer, const nntc_tensor *const *inputs,
                                       const nntc_tensor *const *labels, double *loss);
nntc_status nntc_trainer_train_frames(nntc_trainer *trainer, int64_t count, const nntc_frame *frames,
                                      const int32_t *classes, double *loss);

#endif

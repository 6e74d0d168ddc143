/* Running a model on samples that the caller holds in memory. */
#ifndef NNTC_MODEL_BATCHES_H
#define NNTC_MODEL_BATCHES_H

#include "nntrainer-c/model/model.h"

/* Prepares a training program, and copies the samples into it. */
nntc_status nntc_stage_training_batch(nntc_compiled_model *model, int64_t samples, const float *const *inputs,
                                      const float *const *labels, nntc_program **program);

nntc_status nntc_predict(nntc_compiled_model *model, int64_t samples, const float *const *inputs,
                         float *const *outputs);

#endif

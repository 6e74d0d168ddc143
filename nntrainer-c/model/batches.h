/* Running a model on samples that the caller holds in memory. */
#ifndef NNTC_MODEL_BATCHES_H
#define NNTC_MODEL_BATCHES_H

#include "nntrainer-c/runtime/session.h"

nntc_status nntc_engine_train_batch(nntc_engine *engine, int64_t samples, const float *const *inputs,
                                    const float *const *labels, double *loss);

nntc_status nntc_engine_predict(nntc_engine *engine, int64_t samples, const float *const *inputs,
                                float *const *outputs);

#endif

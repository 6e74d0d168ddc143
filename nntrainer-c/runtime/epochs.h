/* Training and evaluating over the datasets of the description. */
#ifndef NNTC_RUNTIME_EPOCHS_H
#define NNTC_RUNTIME_EPOCHS_H

#include "nntrainer-c/runtime/engine.h"

nntc_status nntc_engine_train(nntc_engine *engine, nntc_progress_fn on_step, void *user_data);
nntc_status nntc_engine_evaluate(nntc_engine *engine, nntc_split split, nntc_metrics *metrics);

#endif

/* A model's loss and accuracy on a dataset. */
#ifndef NNTC_TRAIN_EVALUATE_H
#define NNTC_TRAIN_EVALUATE_H

#include "nntrainer-c/model/predictions.h"
#include "nntrainer-c/train/loader.h"

/* Evaluates a split. With a callback, the samples are not shuffled. */
nntc_status nntc_evaluate(nntc_compiled_model *model, nntc_split split, nntc_prediction_callback callback,
                          nntc_metrics *metrics);

nntc_status nntc_loader_evaluate(nntc_loader loader, nntc_metrics *metrics);

#endif

/* A model's loss and metrics on a dataset. */
#ifndef NNTC_TRAIN_EVALUATE_H
#define NNTC_TRAIN_EVALUATE_H

#include "nntrainer-c/model/predictions.h"
#include "nntrainer-c/train/loader.h"
#include "nntrainer-c/train/scores.h"

/* Evaluates a split. With a callback, the samples are not shuffled. */
nntc_status nntc_evaluate(nntc_compiled_model *model, nntc_split split, nntc_prediction_callback callback,
                          nntc_scores *scores);

nntc_status nntc_loader_evaluate(nntc_loader loader, nntc_scores *scores);

/* Measures only the loss and the accuracy. */
nntc_status nntc_loader_evaluate_briefly(nntc_loader loader, nntc_scores *scores);

/* Allocates what evaluating the loader will need. */
nntc_status nntc_loader_reserve_metrics(const nntc_loader *loader);

#endif

/* A model's loss and accuracy on a dataset. */
#ifndef NNTC_RUNTIME_EVALUATE_H
#define NNTC_RUNTIME_EVALUATE_H

#include "nntrainer-c/runtime/feed.h"
#include "nntrainer-c/runtime/predictions.h"

/* If anyone looks on, it takes the samples in their order. */
nntc_status nntc_engine_evaluate(nntc_engine *engine, nntc_split split, nntc_audience audience, nntc_metrics *metrics);

nntc_status nntc_feed_evaluate(nntc_feed feed, nntc_metrics *metrics);

#endif

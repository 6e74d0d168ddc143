/* Runs a model on samples, and sums the Hessians of the inputs of its matrices and filters. */
#ifndef NNTC_TRAIN_CALIBRATION_LAYER_INPUTS_H
#define NNTC_TRAIN_CALIBRATION_LAYER_INPUTS_H

#include "nntrainer-c/train/calibration/hessians.h"
#include "nntrainer-c/train/calibration/samples.h"

/* Start one with {.region.context = context}. */
typedef struct {
  nntc_region region;
  NNTC_LIST(struct nntc_calibrated_weight {
    const char *name;
    bool has_hessian; /* A dense layer or a convolution reads it as it is. */
    bool is_owner;    /* Its inputs are summed. Other weights with the very same inputs only share the result. */
    size_t hessian;
  })
  list;
  nntc_name_index by_name;
} nntc_calibrated_weights;

/* Returns what observing allocates beside the Hessians and the products' scratch. */
size_t nntc_observing_bytes(int64_t max_segment);

/* Adds the weights' Hessians to an empty list, and sums and factorizes them. With `stops_early` it takes only as many
 * of the samples as they need, and leaves that number in samples->count. */
nntc_status nntc_observe_inputs(nntc_samples *samples, bool stops_early, nntc_calibrated_weights *weights,
                                nntc_hessians *hessians);

#endif

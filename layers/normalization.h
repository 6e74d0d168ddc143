/* Batch normalization as layers and backbones share it. */
#ifndef NNTC_LAYERS_NORMALIZATION_H
#define NNTC_LAYERS_NORMALIZATION_H

#include "layers/layer.h"

typedef struct {
  double epsilon;
  double momentum;  /* The share of the running statistics that a step keeps. */
  bool is_unbiased; /* The running variance averages unbiased variances, as in PyTorch. */
} nntc_batch_normalization;

/* Normalizes axis 1. In training it uses the batch's statistics and updates the running ones. Otherwise, or if those
 * are frozen, it uses them. */
nntc_value nntc_normalize_batch(const nntc_builder *b, nntc_value x, nntc_statistics running, nntc_value gamma,
                                nntc_value beta, nntc_batch_normalization settings);

#endif

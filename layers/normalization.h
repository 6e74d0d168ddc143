/* Batch normalization as layers and backbones share it. */
#ifndef NNTC_LAYERS_NORMALIZATION_H
#define NNTC_LAYERS_NORMALIZATION_H

#include "layers/layer.h"

/* Normalizes axis 1. In training it uses the batch's statistics and updates the running ones, of which each step keeps
 * the share `momentum`. Otherwise, or if those are frozen, it uses them. */
nntc_value nntc_normalize_batch(const nntc_builder *b, nntc_value x, nntc_statistics running, nntc_value gamma,
                                nntc_value beta, double epsilon, double momentum);

#endif

/* Augmentations that change a sample's values and move none, so that its label stays. Each sample draws its own random
 * numbers from the stream, and the gradient draws them again. */
#ifndef NNTC_GRAPH_OPS_PERTURB_H
#define NNTC_GRAPH_OPS_PERTURB_H

#include "graph/ops/ops.h"

/* A number that is uniformly distributed between the two. */
typedef struct {
  uint64_t stream;
  double low, high;
} nntc_random_level;

nntc_value nntc_add_noise(nntc_graph *g, nntc_value x, nntc_random_level deviation); /* The noise is Gaussian. */
nntc_value nntc_random_gain(nntc_graph *g, nntc_value x, nntc_random_level decibels);

/* Bands across an N:C:H:W sample, the same in all channels. */
typedef struct {
  uint64_t stream;
  int64_t count, widest[2]; /* Each of the height and the width gets `count` bands of 0 to `widest` indices. */
  float value;
  bool takes_mean; /* They are filled with the sample's mean rather than the value. */
} nntc_random_masks;

nntc_value nntc_mask_bands(nntc_graph *g, nntc_value x, nntc_random_masks masks);

#endif

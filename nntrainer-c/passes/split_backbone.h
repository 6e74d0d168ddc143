/* Splits a module into a frozen backbone, which always gives a sample the same features, and the head behind it. */
#ifndef NNTC_PASSES_SPLIT_BACKBONE_H
#define NNTC_PASSES_SPLIT_BACKBONE_H

#include "graph/module.h"

/* The backbone takes the model's inputs, and its outputs are the head's inputs. Both use the model's parameters. */
typedef struct {
  nntc_module backbone, head;
  nntc_module whole;
  bool *is_in_head;       /* By layer. */
  size_t *feature_layers; /* By output of the backbone. */
} nntc_backbone_split;

/* The two modules point into `split`, which must stay in place. `is_split` is false if there is no such backbone with
 * weights in it, or if the head would hold frozen weights and may not. */
nntc_status nntc_split_backbone(const nntc_module *module, nntc_parameters *parameters, bool head_may_be_frozen,
                                nntc_region *region, nntc_backbone_split *split, bool *is_split);

#endif

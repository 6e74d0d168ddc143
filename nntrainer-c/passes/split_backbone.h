/* A network cut in two: a frozen backbone, which always gives a sample the same features, and the head behind it. */
#ifndef NNTC_PASSES_SPLIT_BACKBONE_H
#define NNTC_PASSES_SPLIT_BACKBONE_H

#include "nntrainer-c/schedule/program.h"

/* They share the whole's parameters. The backbone takes the model's inputs, and its outputs are the head's inputs. */
typedef struct {
  nntc_blueprint backbone, head;
} nntc_halves;

/* `is_cut` is false if the network has no such backbone with weights in it. */
nntc_status nntc_cut_in_halves(nntc_blueprint *whole, nntc_region *region, nntc_halves *halves, bool *is_cut);

#endif

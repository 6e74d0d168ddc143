/* Finds the inputs that are masks: those added to the scores of attention or of a softmax. */
#ifndef NNTC_FRONTENDS_INI_MASKS_H
#define NNTC_FRONTENDS_INI_MASKS_H

#include "graph/module.h"
#include "nntrainer-c/frontends/ini/network.h"

/* Sets is_mask and mask_conflict in the port of each of the network's inputs. */
nntc_status nntc_find_masks(const nntc_network *network, nntc_region *region, nntc_port *inputs);

#endif

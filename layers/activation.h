/* The `activation` key, which every layer takes. */
#ifndef NNTC_LAYERS_ACTIVATION_H
#define NNTC_LAYERS_ACTIVATION_H

#include "graph/ops/ops.h"

/* The choices are those of nntc_activation, and then those that are ops of their own. */
enum { NNTC_SOFTMAX = NNTC_HARD_SWISH + 1, NNTC_RELU6 };

extern const char *const nntc_activation_names[];

nntc_value nntc_apply_activation(nntc_graph *g, nntc_value x, int choice);

#endif

/* Moves the optimizer's update of a large dense layer into the product that computes its gradient. */
#ifndef NNTC_PASSES_FUSE_UPDATES_H
#define NNTC_PASSES_FUSE_UPDATES_H

#include "graph/graph.h"

/* It follows the hoisting of updates. `sizes` is the graph whose shapes decide where fusing saves memory: `g` itself,
 * or the same step at larger sizes. A gradient that is clipped, or summed over micro-batches or uses, stays whole. */
void nntc_fuse_updates(nntc_graph *g, const nntc_graph *sizes);

#endif

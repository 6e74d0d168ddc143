#ifndef NNTC_BUDGET_SHRINK_SAVED_H
#define NNTC_BUDGET_SHRINK_SAVED_H

#include "tensor/ops/graph.h"

/* Makes what waits for the backward pass smaller. What only a ReLU's gradient reads becomes one bit for each element.
 * Given a dtype, whatever can bear rounding waits in that. The graph is scheduled, and stays so.
 * `share` is the part of a full batch that it sees, so that a smaller batch shrinks the same values. */
void nntc_shrink_saved(nntc_graph *g, const nntc_dtype *dtype, double share);

#endif

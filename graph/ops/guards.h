/* Ops that turn a result which would be silently wrong into an error. */
#ifndef NNTC_GRAPH_OPS_GUARDS_H
#define NNTC_GRAPH_OPS_GUARDS_H

#include "graph/graph.h"

/* Stops the step if an int32 result has overflowed, which shows as a distance of at least `tolerance` from the same
 * result computed in fp32. */
void nntc_require_no_overflow(nntc_graph *g, nntc_value result, nntc_value in_floats, float tolerance);

/* Gives x, and makes it an error to train any weight that x depends on. It goes before a conversion to integers that
 * stand for real numbers, which would otherwise cut the gradient unnoticed. `what` must be a constant. */
nntc_value nntc_forbid_gradient(nntc_graph *g, nntc_value x, const char *what);

/* Returns the `what` of such an op, or null for any other. */
const char *nntc_gradient_forbidden_by(const nntc_op *op);

#endif

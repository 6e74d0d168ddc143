/* The verifier, which runs between passes. */
#ifndef NNTC_GRAPH_VERIFY_H
#define NNTC_GRAPH_VERIFY_H

#include "graph/graph.h"

/* The invariants that the passes so far have established. */
typedef enum { NNTC_WELL_FORMED, NNTC_LAID_OUT, NNTC_SCHEDULED } nntc_graph_stage;

/* Fails the graph if an invariant does not hold, which would be a bug in a pass or an op. */
void nntc_verify(nntc_graph *g, nntc_graph_stage stage);

#endif

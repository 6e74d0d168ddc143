/* The verifier, which runs between passes. */
#ifndef NNTC_GRAPH_VERIFY_H
#define NNTC_GRAPH_VERIFY_H

#include "graph/graph.h"

/* What the passes so far have promised. */
typedef enum { NNTC_WELL_FORMED, NNTC_LAID_OUT, NNTC_SCHEDULED } nntc_graph_stage;

/* Fails on a broken promise, which would be a bug in a pass or an op. */
void nntc_verify(nntc_graph *g, nntc_graph_stage stage);

#endif

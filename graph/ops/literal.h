/* A constant whose elements are part of the program. */
#ifndef NNTC_GRAPH_OPS_LITERAL_H
#define NNTC_GRAPH_OPS_LITERAL_H

#include "graph/graph.h"

/* Copies a row-major tensor of fp32, int32 or bool. That copy is the params of the op, which is named "literal". */
nntc_value nntc_literal(nntc_graph *g, const nntc_tensor *tensor);

#endif

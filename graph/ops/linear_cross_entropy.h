/* A linear op and the cross-entropy of its result as one op, which never holds all of the logits. */
#ifndef NNTC_GRAPH_OPS_LINEAR_CROSS_ENTROPY_H
#define NNTC_GRAPH_OPS_LINEAR_CROSS_ENTROPY_H

#include "graph/graph.h"

/* cross_entropy.c. Whether the op is a cross-entropy along the last axis, with no class weights and no smoothing. */
bool nntc_op_is_plain_cross_entropy(const nntc_op *op);

/* Emits the op that replaces those two. Output 0 is the loss. Output 1 is shaped like the labels, and has the predicted
 * class of each row, or NNTC_IGNORE_INDEX where the label has that. */
nntc_op nntc_linear_cross_entropy(nntc_graph *g, const nntc_op *linear, const nntc_op *cross_entropy);

/* Whether it is that op, whose first inputs are those of the linear one. */
bool nntc_op_is_linear_cross_entropy(const nntc_op *op);

#endif

/* Updating a dense layer's weight as its gradient is computed, so that the gradient is never written whole. */
#ifndef NNTC_GRAPH_OPS_FUSED_UPDATE_H
#define NNTC_GRAPH_OPS_FUSED_UPDATE_H

#include "graph/graph.h"

/* Returns whether the op is one that nntc_weight_gradient emits. Its first two inputs are then dy and x. */
bool nntc_op_is_weight_gradient(const nntc_op *op);

/* Lets the optimizer's op that reads the gradient's output compute it from dy and x instead. Any other op, and one
 * that cannot take the gradient in tiles, is left as it is. Returns whether it has changed. */
bool nntc_fuse_weight_gradient(const nntc_graph *g, nntc_op *update, const nntc_op *gradient);

#endif

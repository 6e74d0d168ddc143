/* Views that state their layout. Moving the channels to the last axis of a channels-last tensor moves no element, and
 * neither does the reverse, or a reshape of its pixels. */
#ifndef NNTC_GRAPH_OPS_LAYOUT_VIEW_H
#define NNTC_GRAPH_OPS_LAYOUT_VIEW_H

#include "graph/graph.h"

/* Turns a permutation or a reshape into such a view, and sets its output's layout, if its input's layout allows it. */
bool nntc_make_layout_view(nntc_graph *g, nntc_op *op);

/* Views the memory of x in the shape and the layout of another value. Only passes after the layout pass emit it. */
nntc_value nntc_view_like(nntc_graph *g, nntc_value x, nntc_value model);

#endif

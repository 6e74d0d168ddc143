/* The cost model, in nanoseconds of a nominal machine. Only ratios matter. Nothing is timed, so the same model and
 * budget always give the same program. */
#ifndef NNTC_SCHEDULE_COST_H
#define NNTC_SCHEDULE_COST_H

#include "graph/graph.h"

/* The cost of one transfer between memory and the swap file. */
static inline double nntc_paging_cost(size_t bytes) { return 2000 + (double)bytes / 1.5; }

double nntc_op_cost(const nntc_graph *g, const nntc_op *op, const nntc_device *device);

/* The part of an op's cost that does not depend on the batch size. */
double nntc_op_fixed_cost(const nntc_graph *g, const nntc_op *op);

double nntc_graph_cost(const nntc_graph *g, const nntc_device *device);

#endif

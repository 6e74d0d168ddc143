/* What ops are reckoned to cost, in nanoseconds of a nominal machine. Only ratios matter. Nothing is ever timed, so the
 * same model and budget always give the same program. */
#ifndef NNTC_SCHEDULE_COST_H
#define NNTC_SCHEDULE_COST_H

#include "graph/graph.h"

/* One way between memory and flash. */
static inline double nntc_paging_cost(size_t bytes) { return 2000 + (double)bytes / 1.5; }

double nntc_op_cost(const nntc_graph *g, const nntc_op *op, const nntc_device *device);

/* The part of that which does not shrink with the batch. */
double nntc_op_fixed_cost(const nntc_graph *g, const nntc_op *op);

double nntc_graph_cost(const nntc_graph *g, const nntc_device *device);

#endif

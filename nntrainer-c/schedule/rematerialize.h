#ifndef NNTC_SCHEDULE_REMATERIALIZE_H
#define NNTC_SCHEDULE_REMATERIALIZE_H

#include "nntrainer-c/schedule/liveness.h"

typedef struct {
  size_t max_bytes;      /* The limit on peak live memory. */
  bool may_page;         /* Values may be paged out to a swap file. */
  bool pages_parameters; /* The parameters live in a swap file, so ops work on copies of them. */
} nntc_remat_options;

/* Rewrites the scheduled graph that `liveness` describes to keep within the limit, by recomputing or paging values.
 * Results stay bit-identical. Returns false if it finds no schedule, and the graph is then invalid. In both cases
 * `equivalent_limits` gets the range of limits that have the same outcome. */
bool nntc_rematerialize(nntc_graph *g, const nntc_liveness *liveness, nntc_remat_options how,
                        nntc_range *equivalent_limits);

#endif

#ifndef NNTC_SCHEDULE_REMATERIALIZE_H
#define NNTC_SCHEDULE_REMATERIALIZE_H

#include "nntrainer-c/schedule/uses.h"

typedef struct {
  size_t max_bytes; /* Alive at once. */
  bool may_page;    /* Values may wait in a swap file. */
  bool pages_state; /* The state lies in one, so ops work on copies of it. */
} nntc_remat_options;

/* Rewrites the scheduled graph that `uses` describes so that it keeps within the limit, by making values again or
 * paging them. No result changes by a bit. Returns false if it finds no way, and the graph is then spoilt.
 * Either way it gives the limits, this one among them, that would all have had the same outcome. */
bool nntc_rematerialize(nntc_graph *g, const nntc_uses *uses, nntc_remat_options how, nntc_range *alike);

#endif

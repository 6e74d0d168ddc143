#ifndef NNTC_BUDGET_EVICT_H
#define NNTC_BUDGET_EVICT_H

#include "nntrainer-c/budget/uses.h"

typedef struct {
  size_t most_bytes; /* Alive at once. */
  bool may_page;     /* Values may wait in a swap file. */
  bool pages_state;  /* The state lies in one, so ops work on copies of it. */
} nntc_eviction;

/* Rewrites the scheduled graph that `uses` describes so that it keeps within the limit, by making values again or
 * paging them. No result changes by a bit. Returns false if it finds no way, and the graph is then spoilt.
 * Either way it gives the limits, this one among them, that would all have had the same outcome. */
bool nntc_evict(nntc_graph *g, const nntc_uses *uses, nntc_eviction how, nntc_range *alike);

#endif

/* Takes the requests in a given order and puts each in the tightest gap among those alive with it. */
#ifndef NNTC_MEMORY_BEST_FIT_H
#define NNTC_MEMORY_BEST_FIT_H

#include "memory/planner.h"

typedef enum {
  NNTC_FILL_IN_BATCHES, /* Places a few hundred at a time, by first use. Priorities hold within each batch. */
  NNTC_FILL_AT_ONCE,    /* It packs a little better, in time that is quadratic where many are alive together. */
} nntc_filling;

/* Returns whether that strategy is worth its time. At least one always is. */
bool nntc_filling_suits(nntc_filling how, const nntc_request *requests, size_t count);

/* Higher priorities go first, then larger requests, then earlier ones. Working memory comes from the region. */
nntc_status nntc_fill_gaps(nntc_region *region, nntc_filling how, const nntc_request *requests,
                           const double *priorities, size_t count, size_t *offsets);

#endif

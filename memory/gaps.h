/* Takes the requests in a given order and puts each in the tightest gap among those alive with it. */
#ifndef NNTC_MEMORY_GAPS_H
#define NNTC_MEMORY_GAPS_H

#include "memory/planner.h"

typedef enum {
  NNTC_FILL_IN_LOTS, /* A few hundred at a time, as they are born. The order then holds only within each lot. */
  NNTC_FILL_AT_ONCE, /* It packs a little better, in time that is quadratic where many are alive together. */
} nntc_filling;

/* Whether that way is worth its time. One of them always is. */
bool nntc_filling_suits(nntc_filling how, const nntc_request *requests, size_t count);

/* Higher priorities go first, then larger requests, then earlier ones. Working memory comes from the region. */
nntc_status nntc_fill_gaps(nntc_region *region, nntc_filling how, const nntc_request *requests,
                           const double *priorities, size_t count, size_t *offsets);

#endif

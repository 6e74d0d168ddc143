/* One request after another: for state, which lives forever, and as the reference that reuse must match. */
#include "base/sizes.h"
#include "memory/planner.h"

static nntc_status place(nntc_region *region, const nntc_request *requests, size_t count, nntc_effort effort,
                         size_t *offsets) {
  size_t end = 0;
  for (size_t i = 0; i < count; i++) {
    offsets[i] = nntc_align(end, requests[i].alignment);
    end = offsets[i] + requests[i].bytes;
  }
  return NNTC_OK;
}

const nntc_planner nntc_planner_no_reuse = {.name = "no_reuse", .place = place};

/* Fills gaps greedily. No one order suits every program, so it tries a few and keeps the best. */
#include <string.h>

#include "base/sizes.h"
#include "memory/gaps.h"

/* A binary tree with a leaf for each time. A node holds the most bytes alive at any time below it. */
typedef struct {
  size_t *nodes;
  size_t leaves;
} peaks;

static size_t peak_during(peaks p, const nntc_request *request) {
  size_t peak = 0;
  for (size_t begin = p.leaves + (size_t)request->first, end = p.leaves + (size_t)request->last + 1; begin < end;
       begin /= 2, end /= 2) {
    if (begin % 2) peak = nntc_max_bytes(peak, p.nodes[begin++]);
    if (end % 2) peak = nntc_max_bytes(peak, p.nodes[--end]);
  }
  return peak;
}

typedef enum {
  LARGEST_FIRST,
  BUSIEST_MOMENT_FIRST, /* Packs that without gaps, then the next busiest. */
  LARGEST_AREA_FIRST,
  LONGEST_LIVED_FIRST, /* Stacks the saved activations of a training step, which die in the reverse order of birth. */
  ORDERS
} order;

static double priority_of(order by, const nntc_request *request, peaks p) {
  const double bytes = (double)request->bytes, life = request->last - request->first;
  if (by == BUSIEST_MOMENT_FIRST) return (double)peak_during(p, request) + life / (life + 1);
  if (by == LARGEST_AREA_FIRST) return bytes * (life + 1);
  return by == LARGEST_FIRST ? bytes : life;
}

static nntc_status place(nntc_region *region, const nntc_request *requests, size_t count, nntc_effort effort,
                         size_t *offsets) {
  nntc_pressure pressure;
  NNTC_TRY(nntc_measure_pressure(region, requests, count, &pressure));
  const peaks p = {NNTC_NEW(region, size_t, 2 * pressure.times), pressure.times};
  double *priorities = NNTC_NEW(region, double, count);
  size_t *trial = NNTC_NEW(region, size_t, count);
  if (!p.nodes || !priorities || !trial) return NNTC_NO_MEMORY;
  memcpy(p.nodes + p.leaves, pressure.bytes_at, p.leaves * sizeof *p.nodes);
  for (size_t node = p.leaves; node-- > 1;) p.nodes[node] = nntc_max_bytes(p.nodes[2 * node], p.nodes[2 * node + 1]);

  size_t best = SIZE_MAX;
  for (int attempt = 0; count && attempt < 2 * ORDERS && best > effort.enough_bytes; attempt++) {
    const nntc_filling how = attempt < ORDERS ? NNTC_FILL_IN_LOTS : NNTC_FILL_AT_ONCE;
    const order by = (order)(attempt % ORDERS);
    if (!nntc_filling_suits(how, requests, count)) continue;
    for (size_t i = 0; i < count; i++) priorities[i] = priority_of(by, &requests[i], p);
    nntc_region work = {.context = region->context};
    const nntc_status status = nntc_fill_gaps(&work, how, requests, priorities, count, trial);
    nntc_region_release(&work);
    NNTC_TRY(status);
    const size_t bytes = nntc_placed_bytes(requests, count, trial);
    if (bytes >= best) continue;
    best = bytes;
    memcpy(offsets, trial, count * sizeof *offsets);
  }
  return NNTC_OK;
}

const nntc_planner nntc_planner_best_fit = {.name = "best_fit", .place = place};

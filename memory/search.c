/* Improves on the greedy placement by a bounded search. A round builds from the bottom up: next comes whichever
 * request can lie lowest, and among equals the most urgent. Requests that are alive where the result is highest then
 * grow more urgent, and that is kept unless it makes things worse. The rounds follow from the requests alone, so plans
 * repeat. */
#include <string.h>

#include "base/random.h"
#include "base/sizes.h"
#include "memory/planner.h"

enum { ROUND_LIMITING_WORK = 10000000 }; /* Few requests have few orders: this much work buys a round for each. */

typedef struct {
  size_t floor; /* The top of all that is placed and alive with it. */
  int32_t first, last;
  float urgency;
  uint32_t index;
} waiting;

typedef struct {
  const nntc_request *requests;
  size_t count;
  float *urgency, *kept; /* Of this round, and of the best one. */
  size_t *offsets;
  waiting *queue;
} attempt;

/* Returns the bytes needed. */
static size_t build_upward(const attempt *a) {
  size_t bytes = 0, next = 0;
  for (size_t i = 0; i < a->count; i++) {
    a->queue[i] = (waiting){0, a->requests[i].first, a->requests[i].last, a->urgency[i], (uint32_t)i};
    if (a->urgency[i] > a->urgency[next]) next = i;
  }
  for (size_t left = a->count; left--;) {
    const waiting placed = a->queue[next];
    const nntc_request *request = &a->requests[placed.index];
    const size_t top = (a->offsets[placed.index] = nntc_align(placed.floor, request->alignment)) + request->bytes;
    bytes = nntc_max_bytes(bytes, top);
    a->queue[next] = a->queue[left];
    waiting best = {.floor = SIZE_MAX};
    for (size_t i = 0; i < left; i++) {
      waiting *w = &a->queue[i];
      w->floor = nntc_max_bytes(w->floor, ((w->last >= placed.first) & (w->first <= placed.last)) ? top : 0);
      if (w->floor > best.floor || (w->floor == best.floor && w->urgency <= best.urgency)) continue;
      best = *w;
      next = i;
    }
  }
  return bytes;
}

/* Shakes the urgencies at one of the busiest times, mostly upward. */
static void press(const attempt *a, size_t bytes, uint64_t round) {
  size_t highest = 0;
  while (a->offsets[highest] + a->requests[highest].bytes < bytes) highest++;
  const nntc_request *top = &a->requests[highest];
  const int32_t time =
      top->first + (int32_t)(nntc_random_bits(round, a->count) % (uint64_t)(top->last - top->first + 1));
  for (size_t i = 0; i < a->count; i++) {
    const bool is_alive = a->requests[i].first <= time && a->requests[i].last >= time;
    a->urgency[i] = a->kept[i] + (is_alive ? (float)(0.2 * nntc_random_uniform(round, i) - 0.05) : 0);
  }
}

static void favour_the_long_lived(const attempt *a) {
  int64_t longest = 1;
  for (size_t i = 0; i < a->count; i++) longest = nntc_max(longest, a->requests[i].last - a->requests[i].first);
  for (size_t i = 0; i < a->count; i++)
    a->urgency[i] = (float)(a->requests[i].last - a->requests[i].first) / (float)longest;
}

static nntc_status place(nntc_region *region, const nntc_request *requests, size_t count, nntc_effort effort,
                         size_t *offsets) {
  NNTC_TRY(nntc_planner_best_fit.place(region, requests, count, effort, offsets));
  size_t best = nntc_placed_bytes(requests, count, offsets), best_built = SIZE_MAX;
  const int64_t affordable = effort.work / nntc_max((int64_t)(count * count), 1);
  const uint64_t rounds = (uint64_t)nntc_min(affordable, (int64_t)count * effort.work / ROUND_LIMITING_WORK);
  if (best <= effort.enough_bytes || !rounds) return NNTC_OK;

  const attempt a = {requests,
                     count,
                     NNTC_NEW(region, float, count),
                     NNTC_NEW(region, float, count),
                     NNTC_NEW(region, size_t, count),
                     NNTC_NEW(region, waiting, count)};
  if (!a.urgency || !a.kept || !a.offsets || !a.queue) return NNTC_NO_MEMORY;
  favour_the_long_lived(&a);
  for (uint64_t round = 0; round < rounds && best > effort.enough_bytes; round++) {
    const size_t bytes = build_upward(&a);
    if (bytes < best) {
      best = bytes;
      memcpy(offsets, a.offsets, count * sizeof *offsets);
    }
    if (bytes <= best_built) {
      best_built = bytes;
      memcpy(a.kept, a.urgency, count * sizeof *a.kept);
    }
    press(&a, bytes, round);
  }
  return NNTC_OK;
}

const nntc_planner nntc_planner_search = {.name = "search", .place = place};

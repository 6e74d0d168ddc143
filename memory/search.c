/* Improves on the greedy placement by a bounded local search. A round builds from the bottom up: it next places the
 * request that can lie lowest, breaking ties by priority. The priorities of the requests that are live at the peak are
 * then perturbed, and the change is kept unless the result is worse. The search depends only on the requests, so it is
 * deterministic. */
#include <string.h>

#include "base/random.h"
#include "base/sizes.h"
#include "memory/planner.h"

enum { ROUND_LIMITING_WORK = 10000000 }; /* Few requests have few orders: this much work buys a round for each. */

typedef struct {
  size_t floor; /* The top of all that is placed and alive with it. */
  int32_t first, last;
  float priority;
  uint32_t index;
} pending;

typedef struct {
  const nntc_request *requests;
  size_t count;
  float *priority, *kept; /* The priorities of this round, and of the best round. */
  size_t *offsets;
  pending *queue;
} search_state;

/* Returns the bytes needed. */
static size_t build_upward(const search_state *a) {
  size_t bytes = 0, next = 0;
  for (size_t i = 0; i < a->count; i++) {
    a->queue[i] = (pending){0, a->requests[i].first, a->requests[i].last, a->priority[i], (uint32_t)i};
    if (a->priority[i] > a->priority[next]) next = i;
  }
  for (size_t left = a->count; left--;) {
    const pending placed = a->queue[next];
    const nntc_request *request = &a->requests[placed.index];
    const size_t top = (a->offsets[placed.index] = nntc_align(placed.floor, request->alignment)) + request->bytes;
    bytes = nntc_max_bytes(bytes, top);
    a->queue[next] = a->queue[left];
    pending best = {.floor = SIZE_MAX};
    for (size_t i = 0; i < left; i++) {
      pending *w = &a->queue[i];
      w->floor = nntc_max_bytes(w->floor, ((w->last >= placed.first) & (w->first <= placed.last)) ? top : 0);
      if (w->floor > best.floor || (w->floor == best.floor && w->priority <= best.priority)) continue;
      best = *w;
      next = i;
    }
  }
  return bytes;
}

/* Randomly perturbs the priorities, mostly upward, of the requests that are live at one of the peaks. */
static void perturb_priorities(const search_state *a, size_t bytes, uint64_t round) {
  size_t highest = 0;
  while (a->offsets[highest] + a->requests[highest].bytes < bytes) highest++;
  const nntc_request *top = &a->requests[highest];
  const int32_t time =
      top->first + (int32_t)(nntc_random_bits(round, a->count) % (uint64_t)(top->last - top->first + 1));
  for (size_t i = 0; i < a->count; i++) {
    const bool is_alive = a->requests[i].first <= time && a->requests[i].last >= time;
    a->priority[i] = a->kept[i] + (is_alive ? (float)(0.2 * nntc_random_uniform(round, i) - 0.05) : 0);
  }
}

static void prioritize_by_lifetime(const search_state *a) {
  int64_t longest = 1;
  for (size_t i = 0; i < a->count; i++) longest = nntc_max(longest, a->requests[i].last - a->requests[i].first);
  for (size_t i = 0; i < a->count; i++) {
    a->priority[i] = (float)(a->requests[i].last - a->requests[i].first) / (float)longest;
  }
}

static nntc_status place(nntc_region *region, const nntc_request *requests, size_t count, nntc_effort effort,
                         size_t *offsets) {
  NNTC_TRY(nntc_planner_best_fit.place(region, requests, count, effort, offsets));
  size_t best = nntc_placed_bytes(requests, count, offsets), best_built = SIZE_MAX;
  const int64_t affordable = effort.work / nntc_max((int64_t)(count * count), 1);
  const uint64_t rounds = (uint64_t)nntc_min(affordable, (int64_t)count * effort.work / ROUND_LIMITING_WORK);
  if (best <= effort.enough_bytes || !rounds) return NNTC_OK;

  const search_state a = {requests,
                          count,
                          NNTC_NEW(region, float, count),
                          NNTC_NEW(region, float, count),
                          NNTC_NEW(region, size_t, count),
                          NNTC_NEW(region, pending, count)};
  if (!a.priority || !a.kept || !a.offsets || !a.queue) return NNTC_NO_MEMORY;
  prioritize_by_lifetime(&a);
  for (uint64_t round = 0; round < rounds && best > effort.enough_bytes; round++) {
    const size_t bytes = build_upward(&a);
    if (bytes < best) {
      best = bytes;
      memcpy(offsets, a.offsets, count * sizeof *offsets);
    }
    if (bytes <= best_built) {
      best_built = bytes;
      memcpy(a.kept, a.priority, count * sizeof *a.kept);
    }
    perturb_priorities(&a, bytes, round);
  }
  return NNTC_OK;
}

const nntc_planner nntc_planner_search = {.name = "search", .place = place};

/* Takes the requests in some order and puts each in the tightest gap among those alive with it. No one order suits
 * every program, so it tries a few and keeps the best. */
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "memory/planner.h"

enum { SPARSE_SHARE = 128 }; /* With fewer than one in so many alive at a time, it pays to look those up. */

typedef struct {
  double priority;
  size_t bytes, index;
} turn;

typedef struct {
  size_t offset, end;
  int32_t first, last;
} placed;

typedef double priority_fn(const nntc_request *request, const nntc_pressure *pressure);

static double largest_first(const nntc_request *request, const nntc_pressure *pressure) {
  return (double)request->bytes;
}

/* Stacks the saved activations of a training step, which die in the reverse order of their birth. */
static double longest_lived_first(const nntc_request *request, const nntc_pressure *pressure) {
  return request->last - request->first;
}

static double largest_area_first(const nntc_request *request, const nntc_pressure *pressure) {
  return (double)request->bytes * (request->last - request->first + 1);
}

/* Packs the busiest moment without gaps, then the next busiest. */
static double busiest_moment_first(const nntc_request *request, const nntc_pressure *pressure) {
  size_t busiest = 0;
  for (int32_t time = request->first; time <= request->last; time++) {
    busiest = nntc_max_bytes(busiest, pressure->bytes_at[time]);
  }
  return (double)busiest + (request->last - request->first) / (request->last - request->first + 1.0);
}

static int compare_turns(const void *left, const void *right) {
  const turn *a = left, *b = right;
  if (a->priority != b->priority) return a->priority > b->priority ? -1 : 1;
  if (a->bytes != b->bytes) return a->bytes > b->bytes ? -1 : 1;
  return a->index < b->index ? -1 : 1;
}

/* `taken` is sorted by offset. Without a gap that fits, the request goes on top. */
static size_t tightest_gap(const placed *taken, size_t count, const nntc_request *request) {
  size_t free_from = 0, best = 0, best_slack = SIZE_MAX;
  for (size_t i = 0; i < count; i++) {
    if (taken[i].last < request->first || taken[i].first > request->last) continue;
    const size_t offset = nntc_align(free_from, request->alignment), end = offset + request->bytes;
    if (end <= taken[i].offset && taken[i].offset - end < best_slack) {
      best = offset;
      best_slack = taken[i].offset - end;
    }
    free_from = nntc_max_bytes(free_from, taken[i].end);
  }
  return best_slack == SIZE_MAX ? nntc_align(free_from, request->alignment) : best;
}

/* Returns the bytes needed. */
static size_t place_in_turn(const nntc_request *requests, const turn *turns, size_t count, placed *taken,
                            size_t *offsets) {
  size_t bytes = 0;
  for (size_t done = 0; done < count; done++) {
    const nntc_request *request = &requests[turns[done].index];
    const size_t offset = tightest_gap(taken, done, request);
    size_t at = done;
    for (; at > 0 && taken[at - 1].offset > offset; at--) taken[at] = taken[at - 1];
    taken[at] = (placed){offset, offset + request->bytes, request->first, request->last};
    offsets[turns[done].index] = offset;
    bytes = nntc_max_bytes(bytes, taken[at].end);
  }
  return bytes;
}

static int compare_places(const void *left, const void *right) {
  const placed *a = left, *b = right;
  if (a->offset != b->offset) return a->offset < b->offset ? -1 : 1;
  return (a->end > b->end) - (a->end < b->end);
}

/* A binary tree with a leaf for each request. A node spans the lives of all that are placed below it, which is a short
 * time, since a program lists its buffers roughly as they are born. */
typedef struct {
  placed *nodes;
  size_t leaves;
} timeline;

static size_t find_alive_with(timeline t, const nntc_request *request, placed *found) {
  size_t count = 0;
  for (size_t node = 1; node;) {
    const bool meets = t.nodes[node].last >= request->first && t.nodes[node].first <= request->last;
    if (meets && node < t.leaves) {
      node *= 2;
      continue;
    }
    if (meets) found[count++] = t.nodes[node];
    while (node % 2) node /= 2;
    node += node != 0;
  }
  qsort(found, count, sizeof *found, compare_places);
  return count;
}

/* The same as place_in_turn, without its quadratic time. */
static size_t place_sparsely(const nntc_request *requests, const turn *turns, size_t count, timeline t, placed *found,
                             size_t *offsets) {
  size_t bytes = 0;
  for (size_t node = 1; node < 2 * t.leaves; node++) t.nodes[node] = (placed){.first = INT32_MAX, .last = -1};
  for (size_t done = 0; done < count; done++) {
    const size_t index = turns[done].index;
    const nntc_request *request = &requests[index];
    offsets[index] = tightest_gap(found, find_alive_with(t, request, found), request);
    t.nodes[t.leaves + index].offset = offsets[index];
    t.nodes[t.leaves + index].end = offsets[index] + request->bytes;
    for (size_t node = t.leaves + index; node; node /= 2) {
      t.nodes[node].first = (int32_t)nntc_min(t.nodes[node].first, request->first);
      t.nodes[node].last = (int32_t)nntc_max(t.nodes[node].last, request->last);
    }
    bytes = nntc_max_bytes(bytes, offsets[index] + request->bytes);
  }
  return bytes;
}

static bool is_sparse(const nntc_request *requests, size_t count) {
  int64_t lives = 0, times = 1;
  for (size_t i = 0; i < count; i++) {
    lives += requests[i].last - requests[i].first + 1;
    times = nntc_max(times, requests[i].last + 1);
  }
  return (lives / times + 1) * SPARSE_SHARE < (int64_t)count;
}

static nntc_status place(nntc_region *region, const nntc_request *requests, size_t count, nntc_effort effort,
                         size_t *offsets) {
  static priority_fn *const orders[] = {largest_first, busiest_moment_first, largest_area_first, longest_lived_first};
  nntc_pressure pressure;
  NNTC_TRY(nntc_measure_pressure(region, requests, count, &pressure));
  turn *turns = NNTC_NEW(region, turn, count);
  placed *taken = NNTC_NEW(region, placed, count);
  size_t *trial = NNTC_NEW(region, size_t, count);
  if (!turns || !taken || !trial) return NNTC_NO_MEMORY;
  timeline t = {.leaves = 1};
  while (t.leaves < count) t.leaves *= 2;
  if (is_sparse(requests, count) && !(t.nodes = NNTC_NEW(region, placed, 2 * t.leaves))) return NNTC_NO_MEMORY;

  size_t best = SIZE_MAX;
  for (size_t order = 0; count && order < NNTC_COUNT(orders) && best > effort.enough_bytes; order++) {
    for (size_t i = 0; i < count; i++) turns[i] = (turn){orders[order](&requests[i], &pressure), requests[i].bytes, i};
    qsort(turns, count, sizeof *turns, compare_turns);
    const size_t bytes = t.nodes ? place_sparsely(requests, turns, count, t, taken, trial)
                                 : place_in_turn(requests, turns, count, taken, trial);
    if (bytes >= best) continue;
    best = bytes;
    memcpy(offsets, trial, count * sizeof *offsets);
  }
  return NNTC_OK;
}

const nntc_planner nntc_planner_best_fit = {.name = "best_fit", .place = place};

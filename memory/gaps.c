#include "memory/gaps.h"

#include <stdlib.h>

#include "base/sizes.h"

enum {
  LOT = 512,
  FEW_REQUESTS = 4 * LOT,
  FEW_ALIVE = 32,
  LOOKUP_COST = 64,         /* Of finding a request that is alive with another, against passing over one that is not. */
  MOST_EXACT_WORK = 1 << 27 /* In such passings. */
};

typedef struct {
  double priority;
  size_t bytes, index;
} turn;

typedef struct {
  size_t offset, end;
  int32_t first, last;
} placed;

typedef struct {
  const nntc_request *requests;
  const double *priorities;
  size_t count;
  size_t *offsets;
  turn *turns;
  placed *taken; /* What the next request may meet, sorted by offset. */
} filler;

static int compare_turns(const void *left, const void *right) {
  const turn *a = left, *b = right;
  if (a->priority != b->priority) return a->priority > b->priority ? -1 : 1;
  if (a->bytes != b->bytes) return a->bytes > b->bytes ? -1 : 1;
  return a->index < b->index ? -1 : 1;
}

static void sort_by_priority(const filler *f, turn *turns, size_t count) {
  for (size_t i = 0; i < count; i++) turns[i].priority = f->priorities[turns[i].index];
  qsort(turns, count, sizeof *turns, compare_turns);
}

static bool lies_above(const placed *a, const placed *b) {
  return a->offset > b->offset || (a->offset == b->offset && a->end > b->end);
}

/* Shell's method, which at a few hundred places is several times as fast as qsort. */
static void sort_by_offset(placed *places, size_t count) {
  static const size_t steps[] = {20000, 4000, 1000, 301, 132, 57, 23, 10, 4, 1};
  for (const size_t *step = steps; step < steps + NNTC_COUNT(steps); step++) {
    for (size_t i = *step; i < count; i++) {
      const placed moved = places[i];
      size_t at = i;
      for (; at >= *step && lies_above(&places[at - *step], &moved); at -= *step) places[at] = places[at - *step];
      places[at] = moved;
    }
  }
}

static placed place_of(const filler *f, size_t index) {
  const nntc_request *request = &f->requests[index];
  return (placed){f->offsets[index], f->offsets[index] + request->bytes, request->first, request->last};
}

/* Without a gap that fits, the request goes on top. */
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

static void place_in_turn(const filler *f, turn *turns, size_t count, size_t taken_count) {
  placed *taken = f->taken;
  sort_by_priority(f, turns, count);
  for (const turn *next = turns; next < turns + count; next++) {
    const size_t offset = f->offsets[next->index] = tightest_gap(taken, taken_count, &f->requests[next->index]);
    size_t at = taken_count++;
    for (; at > 0 && taken[at - 1].offset > offset; at--) taken[at] = taken[at - 1];
    taken[at] = place_of(f, next->index);
  }
}

/* Those that are still there at `time` stand in the way of a whole lot, so neighbours among them count as one. The
 * narrowest gaps between them are given up until few are left. */
static size_t outline(const placed *alive, size_t alive_count, int32_t time, placed *taken) {
  for (size_t narrow = 1;; narrow *= 4) {
    size_t count = 0, lasting = 0;
    placed *run = NULL;
    for (const placed *at = alive; at < alive + alive_count; at++) {
      if (run && at->last >= time && at->offset < run->end + narrow) {
        run->end = nntc_max_bytes(run->end, at->end);
        continue;
      }
      if (at->last >= time) run = &taken[count], lasting++;
      taken[count++] = *at;
    }
    if (lasting <= LOT) return count;
  }
}

/* Adds the newcomers, keeping the order of offsets, and drops all that are gone by `time`. */
static size_t carry_over(placed *alive, size_t count, placed *newcomers, size_t newcomer_count, int32_t time) {
  const size_t total = count + newcomer_count;
  size_t kept = 0;
  sort_by_offset(newcomers, newcomer_count);
  for (size_t at = total; newcomer_count;) {
    const bool is_old = count && alive[count - 1].offset > newcomers[newcomer_count - 1].offset;
    alive[--at] = is_old ? alive[--count] : newcomers[--newcomer_count];
  }
  for (size_t i = 0; i < total; i++) {
    if (alive[i].last >= time) alive[kept++] = alive[i];
  }
  return kept;
}

static nntc_status place_in_lots(const filler *f, nntc_region *region) {
  placed *alive = NNTC_NEW(region, placed, f->count);
  if (!alive) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < f->count; i++) f->turns[i].priority = -f->requests[i].first;
  qsort(f->turns, f->count, sizeof *f->turns, compare_turns);
  for (size_t done = 0, alive_count = 0; done < f->count; done += LOT) {
    turn *lot = f->turns + done;
    const size_t count = f->count - done < LOT ? f->count - done : LOT;
    const int32_t last_birth = f->requests[lot[count - 1].index].first;
    place_in_turn(f, lot, count, outline(alive, alive_count, last_birth, f->taken));
    for (size_t i = 0; i < count; i++) f->taken[i] = place_of(f, lot[i].index);
    alive_count = carry_over(alive, alive_count, f->taken, count, last_birth);
  }
  return NNTC_OK;
}

/* `nodes` is a binary tree with a leaf for each request. A node spans the lives of all that are placed below it, which
 * is a short time, since a program lists its buffers roughly as they are born. */
static size_t find_alive_with(const placed *nodes, size_t leaves, const nntc_request *request, placed *found) {
  size_t count = 0;
  for (size_t node = 1; node;) {
    const bool meets = nodes[node].last >= request->first && nodes[node].first <= request->last;
    if (meets && node < leaves) {
      node *= 2;
      continue;
    }
    if (meets) found[count++] = nodes[node];
    while (node % 2) node /= 2;
    node += node != 0;
  }
  sort_by_offset(found, count);
  return count;
}

/* For few alive at once, as in inference: the same places as place_in_turn gives. */
static nntc_status place_sparsely(const filler *f, nntc_region *region) {
  size_t leaves = 1;
  while (leaves < f->count) leaves *= 2;
  placed *nodes = NNTC_NEW(region, placed, 2 * leaves);
  if (!nodes) return NNTC_NO_MEMORY;
  for (size_t node = 1; node < 2 * leaves; node++) nodes[node] = (placed){.first = INT32_MAX, .last = -1};
  sort_by_priority(f, f->turns, f->count);
  for (const turn *next = f->turns; next < f->turns + f->count; next++) {
    const nntc_request *request = &f->requests[next->index];
    f->offsets[next->index] = tightest_gap(f->taken, find_alive_with(nodes, leaves, request, f->taken), request);
    nodes[leaves + next->index] = place_of(f, next->index);
    for (size_t node = (leaves + next->index) / 2; node; node /= 2) {
      nodes[node].first = (int32_t)nntc_min(nodes[node].first, request->first);
      nodes[node].last = (int32_t)nntc_max(nodes[node].last, request->last);
    }
  }
  return NNTC_OK;
}

static int64_t usually_alive(const nntc_request *requests, size_t count) {
  int64_t lives = 0, times = 1;
  for (size_t i = 0; i < count; i++) {
    lives += requests[i].last - requests[i].first + 1;
    times = nntc_max(times, requests[i].last + 1);
  }
  return lives / times + 1;
}

bool nntc_filling_suits(nntc_filling how, const nntc_request *requests, size_t count) {
  const int64_t alive = usually_alive(requests, count);
  const bool is_quick = count <= FEW_REQUESTS || alive <= FEW_ALIVE;
  if (how == NNTC_FILL_IN_LOTS) return !is_quick;
  return is_quick || (int64_t)count * nntc_min((int64_t)count, alive * LOOKUP_COST) <= MOST_EXACT_WORK;
}

nntc_status nntc_fill_gaps(nntc_region *region, nntc_filling how, const nntc_request *requests,
                           const double *priorities, size_t count, size_t *offsets) {
  filler f = {requests, priorities, count, .turns = NNTC_NEW(region, turn, count), NNTC_NEW(region, placed, count)};
  if (!f.turns || !f.taken) return NNTC_NO_MEMORY;
  f.offsets = offsets;
  for (size_t i = 0; i < count; i++) f.turns[i] = (turn){.bytes = requests[i].bytes, .index = i};
  if (how == NNTC_FILL_IN_LOTS) return place_in_lots(&f, region);
  if (usually_alive(requests, count) * LOOKUP_COST < (int64_t)count) return place_sparsely(&f, region);
  place_in_turn(&f, f.turns, count, 0);
  return NNTC_OK;
}

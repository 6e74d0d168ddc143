/* The greedy best-fit planner. No one order suits every program, so it tries a few and keeps the best. */
#include "memory/best_fit.h"

#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"

enum {
  BATCH = 512,
  FEW_REQUESTS = 4 * BATCH,
  FEW_LIVE = 32,
  LOOKUP_COST = 64,        /* The cost of one tree lookup, relative to skipping one request in a scan. */
  MAX_EXACT_WORK = 1 << 27 /* The limit for exact placement, in skipped requests. */
};

typedef struct {
  double priority;
  size_t bytes, index;
} queue_entry;

typedef struct {
  size_t offset, end;
  int32_t first, last;
} placed;

typedef struct {
  const nntc_request *requests;
  const double *priorities;
  size_t count;
  size_t *offsets;
  queue_entry *queue;
  placed *taken; /* The placed requests that the next one may overlap, sorted by offset. */
} filler;

static int compare_entries(const void *left, const void *right) {
  const queue_entry *a = left, *b = right;
  if (a->priority != b->priority) return a->priority > b->priority ? -1 : 1;
  if (a->bytes != b->bytes) return a->bytes > b->bytes ? -1 : 1;
  return a->index < b->index ? -1 : 1;
}

static void sort_by_priority(const filler *f, queue_entry *queue, size_t count) {
  for (size_t i = 0; i < count; i++) queue[i].priority = f->priorities[queue[i].index];
  qsort(queue, count, sizeof *queue, compare_entries);
}

static bool lies_above(const placed *a, const placed *b) {
  return a->offset > b->offset || (a->offset == b->offset && a->end > b->end);
}

/* Shell sort is several times as fast as qsort for a few hundred entries. */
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

static void place_in_order(const filler *f, queue_entry *queue, size_t count, size_t taken_count) {
  placed *taken = f->taken;
  sort_by_priority(f, queue, count);
  for (const queue_entry *next = queue; next < queue + count; next++) {
    const size_t offset = f->offsets[next->index] = tightest_gap(taken, taken_count, &f->requests[next->index]);
    size_t at = taken_count++;
    for (; at > 0 && taken[at - 1].offset > offset; at--) taken[at] = taken[at - 1];
    taken[at] = place_of(f, next->index);
  }
}

/* Requests that are still live at `time` block a whole batch, so adjacent ones are merged. The narrowest gaps between
 * them are dropped until few are left. */
static size_t coalesce(const placed *alive, size_t alive_count, int32_t time, placed *taken) {
  for (size_t narrow = 1;; narrow *= 4) {
    size_t count = 0, long_lived = 0;
    placed *run = NULL;
    for (const placed *at = alive; at < alive + alive_count; at++) {
      if (run && at->last >= time && at->offset < run->end + narrow) {
        run->end = nntc_max_bytes(run->end, at->end);
        continue;
      }
      if (at->last >= time) {
        run = &taken[count];
        long_lived++;
      }
      taken[count++] = *at;
    }
    if (long_lived <= BATCH) return count;
  }
}

/* Merges new requests into the live list in order of offset, and drops those that end before `time`. */
static size_t merge_live(placed *alive, size_t count, placed *added, size_t added_count, int32_t time) {
  const size_t total = count + added_count;
  size_t kept = 0;
  sort_by_offset(added, added_count);
  for (size_t at = total; added_count;) {
    const bool is_old = count && alive[count - 1].offset > added[added_count - 1].offset;
    alive[--at] = is_old ? alive[--count] : added[--added_count];
  }
  for (size_t i = 0; i < total; i++) {
    if (alive[i].last >= time) alive[kept++] = alive[i];
  }
  return kept;
}

static nntc_status place_in_batches(const filler *f, nntc_region *region) {
  placed *alive = NNTC_NEW(region, placed, f->count);
  if (!alive) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < f->count; i++) f->queue[i].priority = -f->requests[i].first;
  qsort(f->queue, f->count, sizeof *f->queue, compare_entries);
  for (size_t done = 0, alive_count = 0; done < f->count; done += BATCH) {
    queue_entry *batch = f->queue + done;
    const size_t count = f->count - done < BATCH ? f->count - done : BATCH;
    const int32_t last_start = f->requests[batch[count - 1].index].first;
    place_in_order(f, batch, count, coalesce(alive, alive_count, last_start, f->taken));
    for (size_t i = 0; i < count; i++) f->taken[i] = place_of(f, batch[i].index);
    alive_count = merge_live(alive, alive_count, f->taken, count, last_start);
  }
  return NNTC_OK;
}

/* `nodes` is an interval tree with a leaf for each request. A node spans the lifetimes of all placed requests below it.
 * That span is short, since a program lists its buffers roughly in order of first use. */
static size_t find_overlapping(const placed *nodes, size_t leaves, const nntc_request *request, placed *found) {
  size_t count = 0;
  for (size_t node = 1; node;) {
    const bool overlaps = nodes[node].last >= request->first && nodes[node].first <= request->last;
    if (overlaps && node < leaves) {
      node *= 2;
      continue;
    }
    if (overlaps) found[count++] = nodes[node];
    while (node % 2) node /= 2;
    node += node != 0;
  }
  sort_by_offset(found, count);
  return count;
}

/* Gives the same offsets as place_in_order, but faster when few requests are live at once, as in inference. */
static nntc_status place_sparsely(const filler *f, nntc_region *region) {
  size_t leaves = 1;
  while (leaves < f->count) leaves *= 2;
  placed *nodes = NNTC_NEW(region, placed, 2 * leaves);
  if (!nodes) return NNTC_NO_MEMORY;
  for (size_t node = 1; node < 2 * leaves; node++) nodes[node] = (placed){.first = INT32_MAX, .last = -1};
  sort_by_priority(f, f->queue, f->count);
  for (const queue_entry *next = f->queue; next < f->queue + f->count; next++) {
    const nntc_request *request = &f->requests[next->index];
    f->offsets[next->index] = tightest_gap(f->taken, find_overlapping(nodes, leaves, request, f->taken), request);
    nodes[leaves + next->index] = place_of(f, next->index);
    for (size_t node = (leaves + next->index) / 2; node; node /= 2) {
      nodes[node].first = (int32_t)nntc_min(nodes[node].first, request->first);
      nodes[node].last = (int32_t)nntc_max(nodes[node].last, request->last);
    }
  }
  return NNTC_OK;
}

static int64_t mean_live_count(const nntc_request *requests, size_t count) {
  int64_t lives = 0, times = 1;
  for (size_t i = 0; i < count; i++) {
    lives += requests[i].last - requests[i].first + 1;
    times = nntc_max(times, requests[i].last + 1);
  }
  return lives / times + 1;
}

bool nntc_filling_suits(nntc_filling how, const nntc_request *requests, size_t count) {
  const int64_t alive = mean_live_count(requests, count);
  const bool is_quick = count <= FEW_REQUESTS || alive <= FEW_LIVE;
  if (how == NNTC_FILL_IN_BATCHES) return !is_quick;
  return is_quick || (int64_t)count * nntc_min((int64_t)count, alive * LOOKUP_COST) <= MAX_EXACT_WORK;
}

nntc_status nntc_fill_gaps(nntc_region *region, nntc_filling how, const nntc_request *requests,
                           const double *priorities, size_t count, size_t *offsets) {
  filler f = {requests, priorities, count, .queue = NNTC_NEW(region, queue_entry, count),
              NNTC_NEW(region, placed, count)};
  if (!f.queue || !f.taken) return NNTC_NO_MEMORY;
  f.offsets = offsets;
  for (size_t i = 0; i < count; i++) f.queue[i] = (queue_entry){.bytes = requests[i].bytes, .index = i};
  if (how == NNTC_FILL_IN_BATCHES) return place_in_batches(&f, region);
  if (mean_live_count(requests, count) * LOOKUP_COST < (int64_t)count) return place_sparsely(&f, region);
  place_in_order(&f, f.queue, count, 0);
  return NNTC_OK;
}

/* A segment tree with a leaf for each time step. A node holds the peak live bytes of the steps below it. */
typedef struct {
  size_t *nodes;
  size_t leaves;
} segment_tree;

static size_t peak_during(segment_tree p, const nntc_request *request) {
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
  HIGHEST_PRESSURE_FIRST, /* Packs the step with the most live bytes first, then the next. */
  LARGEST_AREA_FIRST,
  LONGEST_LIVED_FIRST, /* Stacks the saved activations of a training step, which are freed in reverse order. */
  ORDERS
} order;

static double priority_of(order by, const nntc_request *request, segment_tree p) {
  const double bytes = (double)request->bytes, life = request->last - request->first;
  if (by == HIGHEST_PRESSURE_FIRST) return (double)peak_during(p, request) + life / (life + 1);
  if (by == LARGEST_AREA_FIRST) return bytes * (life + 1);
  return by == LARGEST_FIRST ? bytes : life;
}

static nntc_status place(nntc_region *region, const nntc_request *requests, size_t count, nntc_effort effort,
                         size_t *offsets) {
  nntc_pressure pressure;
  NNTC_TRY(nntc_measure_pressure(region, requests, count, &pressure));
  const segment_tree p = {NNTC_NEW(region, size_t, 2 * pressure.times), pressure.times};
  double *priorities = NNTC_NEW(region, double, count);
  size_t *trial = NNTC_NEW(region, size_t, count);
  if (!p.nodes || !priorities || !trial) return NNTC_NO_MEMORY;
  memcpy(p.nodes + p.leaves, pressure.bytes_at, p.leaves * sizeof *p.nodes);
  for (size_t node = p.leaves; node-- > 1;) p.nodes[node] = nntc_max_bytes(p.nodes[2 * node], p.nodes[2 * node + 1]);

  size_t best = SIZE_MAX;
  for (int attempt = 0; count && attempt < 2 * ORDERS && best > effort.enough_bytes; attempt++) {
    const nntc_filling how = attempt < ORDERS ? NNTC_FILL_IN_BATCHES : NNTC_FILL_AT_ONCE;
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

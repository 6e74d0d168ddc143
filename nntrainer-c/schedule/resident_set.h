/* Tracks which values are in memory while a step is simulated, and chooses which to evict. */
#ifndef NNTC_SCHEDULE_RESIDENT_SET_H
#define NNTC_SCHEDULE_RESIDENT_SET_H

#include "nntrainer-c/schedule/liveness.h"

/* Where one root value is at the current time. */
typedef struct {
  nntc_value copy;   /* Its copy in memory; 0 while it is evicted or dead. */
  nntc_value stored; /* Its copy in a swap file, or 0. */
  int32_t position;  /* Its index in the list of resident values. */
  int32_t used;      /* How many of its uses are past. */
  int32_t pins;      /* While this is positive, it cannot be evicted. */
  int32_t holds;     /* While this is positive, a recomputation needs it, so it can only be paged out. */
  int32_t component; /* The evicted component that it belongs to, or 0. */
} nntc_residency;

typedef struct {
  int32_t parent;
  double cost;
} nntc_evicted_component;

typedef struct {
  const nntc_liveness *liveness;
  nntc_region *region;
  nntc_residency *by_value;
  nntc_value *list;
  size_t count, bytes;
  size_t fixed_count; /* This many values at the head of the list are pinned by the micro-batch loop. */
  size_t samplings;
  NNTC_LIST(nntc_evicted_component) components;
  int32_t now;
  bool may_page;
} nntc_resident_set;

nntc_status nntc_resident_set_init(nntc_resident_set *set, const nntc_liveness *liveness, nntc_region *region,
                                   bool may_page);
void nntc_resident_set_add(nntc_resident_set *set, nntc_value root, nntc_value copy);
nntc_status nntc_resident_set_remove(nntc_resident_set *set, nntc_value root);

/* Returns the first time at or after `from` at which the value is needed, or NNTC_NEVER. */
int32_t nntc_next_use(nntc_resident_set *set, nntc_value root, int32_t from);

/* Returns the value that is cheapest to evict, relative to its size and the time until its next use, or 0 if none can
 * be evicted. In a large set it searches only a sample. */
nntc_value nntc_choose_victim(nntc_resident_set *set, bool *must_store);

#endif

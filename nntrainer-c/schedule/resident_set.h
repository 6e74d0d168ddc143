/* Which values are in memory while a step is rehearsed, and which should go when room is needed. */
#ifndef NNTC_SCHEDULE_RESIDENT_SET_H
#define NNTC_SCHEDULE_RESIDENT_SET_H

#include "nntrainer-c/schedule/uses.h"

/* About one root value. */
typedef struct {
  nntc_value copy;   /* In memory; absent while it is evicted or dead. */
  nntc_value stored; /* In a swap file. */
  int32_t position;  /* In the list of residents. */
  int32_t used;      /* How many of its uses are past. */
  int32_t pins;      /* It may not go. */
  int32_t holds;     /* It is about to be read to make something again, so it may go only to a file. */
  int32_t group;     /* Of the absent values around it, which would all have to be made again together; or 0. */
} nntc_residence;

typedef struct {
  int32_t parent;
  double cost;
} nntc_absent_group;

typedef struct {
  const nntc_uses *uses;
  nntc_region *region;
  nntc_residence *of;
  nntc_value *list;
  size_t count, bytes;
  size_t fixed_count; /* So many at the head of the list stay while the slices run. */
  size_t samplings;
  NNTC_LIST(nntc_absent_group) groups;
  int32_t now;
  bool may_page;
} nntc_resident_set;

nntc_status nntc_resident_set_init(nntc_resident_set *r, const nntc_uses *uses, nntc_region *region, bool may_page);
void nntc_resident_set_add(nntc_resident_set *r, nntc_value root, nntc_value copy);
nntc_status nntc_resident_set_remove(nntc_resident_set *r, nntc_value root);

/* The first time from `from` on that it is needed, or NNTC_NEVER. */
int32_t nntc_next_need(nntc_resident_set *r, nntc_value root, int32_t from);

/* The one whose going costs least for the bytes and the time that it frees; absent if none can go.
 * Among very many it is the best of a sample. */
nntc_value nntc_choose_victim(nntc_resident_set *r, bool *must_store);

#endif

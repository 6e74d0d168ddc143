/* A hash table from names, without regard to case, to positions in someone else's array. */
#ifndef NNTC_BASE_NAME_INDEX_H
#define NNTC_BASE_NAME_INDEX_H

#include "base/region.h"

/* Starts zeroed. */
typedef struct {
  struct nntc_name_slot *slots;
  size_t count, capacity;
} nntc_name_index;

/* The name must outlive the index. One that is there already gets the new position. */
nntc_status nntc_name_index_add(nntc_name_index *index, nntc_region *region, const char *name, size_t position);
bool nntc_name_index_find(const nntc_name_index *index, const char *name, size_t *position);

#endif

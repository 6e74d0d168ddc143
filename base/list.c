/* Appending to an NNTC_LIST of any type, out of line because it has so many callers. */
#include <string.h>

#include "base/region.h"

typedef bool grow_fn(nntc_region *region, void *items_address, size_t count, size_t *capacity, size_t each);

static nntc_status append(grow_fn *grow, nntc_region *region, void *list, const void *item, size_t each) {
  NNTC_LIST(char) bytes; /* A copy, as the list itself has another type. */
  memcpy(&bytes, list, sizeof bytes);
  if (!grow(region, &bytes.items, bytes.count, &bytes.capacity, each)) return NNTC_NO_MEMORY;
  memcpy(bytes.items + bytes.count++ * each, item, each);
  memcpy(list, &bytes, sizeof bytes);
  return NNTC_OK;
}

nntc_status nntc_list_append(nntc_region *region, void *list, const void *item, size_t each) {
  return append(nntc_region_make_room, region, list, item, each);
}

nntc_status nntc_list_append_freeing(nntc_region *region, void *list, const void *item, size_t each) {
  return append(nntc_region_grow, region, list, item, each);
}

/* A region allocator: allocations with one lifetime are released together, so error paths have nothing to undo. */
#ifndef NNTC_BASE_REGION_H
#define NNTC_BASE_REGION_H

#include <assert.h>
#include <stdbool.h>

#include "base/context.h"

/* Start one with {.context = context}. */
typedef struct {
  const nntc_context *context;
  struct nntc_region_chunk *chunks;
  size_t used; /* Of the first chunk. */
} nntc_region;

/* Frees everything and leaves the region ready for reuse. */
void nntc_region_release(nntc_region *region);

/* On failure these set the error message and return null. Memory comes zeroed. */
void *nntc_region_allocate(nntc_region *region, size_t count, size_t each);
void *nntc_region_copy(nntc_region *region, const void *source, size_t bytes);
char *nntc_region_text(nntc_region *region, const char *text, size_t length);
char *nntc_region_join(nntc_region *region, const char *first, const char *separator, const char *second);

#define NNTC_NEW(region, type, count) ((type *)nntc_region_allocate((region), (count), sizeof(type)))

/* The same without clearing it, so that pages which are never written cost nothing. */
void *nntc_region_allocate_uncleared(nntc_region *region, size_t count, size_t each);

/* Frees a block early if it is large; a small one stays until the region is released. It accepts null. */
void nntc_region_free(nntc_region *region, void *block, size_t bytes);

/* Copies a block into `to`, or hands it over if it is a large one of `from`. The two have the same allocator. */
void *nntc_region_transfer(nntc_region *to, nntc_region *from, void *block, size_t bytes);

/* A growing array. Appending may move the items. */
#define NNTC_LIST(type)     \
  struct {                  \
    type *items;            \
    size_t count, capacity; \
  }

bool nntc_region_make_room(nntc_region *region, void *items_address, size_t count, size_t *capacity, size_t each);

bool nntc_region_reserve(nntc_region *region, void *items_address, size_t count, size_t *capacity, size_t each,
                         size_t wanted);

/* Moves the items to a block of the region with room for that many, which spares the copies that growing leaves behind.
 * Evaluates to a status. */
#define NNTC_RESERVE(region, list, wanted)                                                                             \
  (nntc_region_reserve((region), &(list)->items, (list)->count, &(list)->capacity, sizeof((list)->items[0]), (wanted)) \
       ? NNTC_OK                                                                                                       \
       : NNTC_NO_MEMORY)

/* Copies the items into the region, and evaluates to whether that worked. */
#define NNTC_MOVE_LIST(region, list) \
  ((list)->capacity = (list)->count, \
   !(list)->count ||                 \
       ((list)->items = nntc_region_copy((region), (list)->items, (list)->count * sizeof((list)->items[0]))))

/* The list is an NNTC_LIST of items of that size. */
nntc_status nntc_list_append(nntc_region *region, void *list, const void *item, size_t each);
nntc_status nntc_list_append_freeing(nntc_region *region, void *list, const void *item, size_t each);

#define NNTC_APPEND_BY(function, region, list, ...)                                                                \
  ({                                                                                                               \
    static_assert(offsetof(__typeof__(*(list)), capacity) == sizeof(void *) + sizeof(size_t), "not an NNTC_LIST"); \
    __typeof__((list)->items[0]) new_item = (__VA_ARGS__);                                                         \
    function((region), (list), &new_item, sizeof new_item);                                                        \
  })

/* Evaluates to a status. */
#define NNTC_APPEND(region, list, ...) NNTC_APPEND_BY(nntc_list_append, region, list, __VA_ARGS__)

/* NNTC_MOVE_LIST by way of nntc_region_transfer. */
#define NNTC_TRANSFER_LIST(to, from, list) \
  ((list)->capacity = (list)->count,       \
   !(list)->count ||                       \
       ((list)->items = nntc_region_transfer((to), (from), (list)->items, (list)->count * sizeof((list)->items[0]))))

bool nntc_region_grow(nntc_region *region, void *items_address, size_t count, size_t *capacity, size_t each);

/* NNTC_APPEND for a list that may grow large. It frees the old items, so no pointer to them may be held. */
#define NNTC_APPEND_FREEING(region, list, ...) NNTC_APPEND_BY(nntc_list_append_freeing, region, list, __VA_ARGS__)

#endif

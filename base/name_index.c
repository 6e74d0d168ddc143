#include "base/name_index.h"

#include "base/text.h"

struct nntc_name_slot {
  const char *name;
  size_t position;
};

/* The name's slot, or the empty one where it belongs. */
static struct nntc_name_slot *probe(const nntc_name_index *index, const char *name) {
  const size_t mask = index->capacity - 1;
  size_t at = (size_t)nntc_hash_name(name) & mask;
  while (index->slots[at].name && !nntc_same_name(index->slots[at].name, name)) at = (at + 1) & mask;
  return &index->slots[at];
}

static nntc_status grow(nntc_name_index *index, nntc_region *region) {
  nntc_name_index grown = {.count = index->count, .capacity = index->capacity ? 2 * index->capacity : 16};
  grown.slots = NNTC_NEW(region, struct nntc_name_slot, grown.capacity);
  if (!grown.slots) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < index->capacity; i++) {
    if (index->slots[i].name) *probe(&grown, index->slots[i].name) = index->slots[i];
  }
  nntc_region_free(region, index->slots, index->capacity * sizeof *index->slots);
  *index = grown;
  return NNTC_OK;
}

nntc_status nntc_name_index_add(nntc_name_index *index, nntc_region *region, const char *name, size_t position) {
  if (2 * index->count >= index->capacity) NNTC_TRY(grow(index, region));
  *probe(index, name) = (struct nntc_name_slot){name, position};
  index->count++;
  return NNTC_OK;
}

bool nntc_name_index_find(const nntc_name_index *index, const char *name, size_t *position) {
  if (!index->count) return false;
  const struct nntc_name_slot *slot = probe(index, name);
  *position = slot->position;
  return slot->name != NULL;
}

#include "base/region.h"

#include <stdalign.h>
#include <string.h>

#include "base/pages.h"
#include "base/sizes.h"

/* ASan cannot see the blocks within a chunk, unless it is told where they end. */
#ifndef __has_feature
#define __has_feature(name) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
enum { GUARD_BYTES = 1 };
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) (void)0
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) (void)0
enum { GUARD_BYTES = 0 };
#endif

enum { CHUNK_BYTES = 8192, FIRST_LIST_CAPACITY = 4 };

struct nntc_region_chunk {
  struct nntc_region_chunk *next;
  size_t capacity;
  alignas(max_align_t) unsigned char bytes[];
};

static void free_chunk(const nntc_context *context, struct nntc_region_chunk *chunk) {
  ASAN_UNPOISON_MEMORY_REGION(chunk->bytes, chunk->capacity);
  nntc_release_with_pages(context, chunk, sizeof *chunk + chunk->capacity);
}

void nntc_region_release(nntc_region *region) {
  /* The region may itself live in one of its chunks. */
  const nntc_region old = *region;
  *region = (nntc_region){.context = old.context};
  for (struct nntc_region_chunk *chunk = old.chunks, *next; chunk; chunk = next) {
    next = chunk->next;
    free_chunk(old.context, chunk);
  }
}

void *nntc_region_allocate_uncleared(nntc_region *region, size_t count, size_t each) {
  size_t bytes;
  if (!nntc_checked_bytes(count, each, &bytes)) {
    nntc_error_set("out of memory: cannot allocate %zu items of %zu bytes", count, each);
    return NULL;
  }
  const size_t taken = nntc_align(bytes + GUARD_BYTES, alignof(max_align_t));
  struct nntc_region_chunk *chunk = region->chunks;
  if (!chunk || taken > chunk->capacity - region->used) {
    const size_t capacity = nntc_max_bytes(taken, CHUNK_BYTES);
    chunk = nntc_allocate(region->context, sizeof *chunk + capacity);
    if (!chunk) return NULL;
    chunk->next = region->chunks;
    chunk->capacity = capacity;
    ASAN_POISON_MEMORY_REGION(chunk->bytes, capacity);
    region->chunks = chunk;
    region->used = 0;
  }
  void *block = chunk->bytes + region->used;
  region->used += taken;
  ASAN_UNPOISON_MEMORY_REGION(block, bytes);
  return block;
}

void *nntc_region_allocate(nntc_region *region, size_t count, size_t each) {
  void *block = nntc_region_allocate_uncleared(region, count, each);
  return block ? memset(block, 0, count * each) : NULL;
}

void *nntc_region_copy(nntc_region *region, const void *source, size_t bytes) {
  void *copy = nntc_region_allocate_uncleared(region, 1, bytes);
  return copy ? memcpy(copy, source, bytes) : NULL;
}

char *nntc_region_text(nntc_region *region, const char *text, size_t length) {
  char *copy = NNTC_NEW(region, char, length + 1);
  return copy ? memcpy(copy, text, length) : NULL;
}

char *nntc_region_join(nntc_region *region, const char *first, const char *separator, const char *second) {
  char *joined = NNTC_NEW(region, char, strlen(first) + strlen(separator) + strlen(second) + 1);
  if (joined) stpcpy(stpcpy(stpcpy(joined, first), separator), second);
  return joined;
}

bool nntc_region_reserve(nntc_region *region, void *items_address, size_t count, size_t *capacity, size_t each,
                         size_t wanted) {
  void *items = nntc_region_allocate_uncleared(region, wanted, each);
  if (!items) return false;
  void *old_items;
  memcpy(&old_items, items_address, sizeof old_items);
  if (count) memcpy(items, old_items, count * each);
  memcpy(items_address, &items, sizeof items);
  *capacity = wanted;
  return true;
}

static size_t grown_capacity(size_t count) { return count ? 2 * count : FIRST_LIST_CAPACITY; }

bool nntc_region_make_room(nntc_region *region, void *items_address, size_t count, size_t *capacity, size_t each) {
  if (count < *capacity) return true;
  return nntc_region_reserve(region, items_address, count, capacity, each, grown_capacity(count));
}

/* Takes the chunk that a large block has to itself out of the region. It is null for any other block. */
static struct nntc_region_chunk *detach_chunk(nntc_region *region, const void *block, size_t bytes) {
  if (bytes <= CHUNK_BYTES) return NULL;
  struct nntc_region_chunk **link = &region->chunks;
  while (*link && (*link)->bytes != block) link = &(*link)->next;
  struct nntc_region_chunk *chunk = *link;
  if (!chunk) return NULL;
  if (chunk == region->chunks && chunk->next) region->used = chunk->next->capacity;
  *link = chunk->next;
  return chunk;
}

void nntc_region_free(nntc_region *region, void *block, size_t bytes) {
  ASAN_POISON_MEMORY_REGION(block, bytes);
  struct nntc_region_chunk *chunk = detach_chunk(region, block, bytes);
  if (chunk) free_chunk(region->context, chunk);
}

void *nntc_region_transfer(nntc_region *to, nntc_region *from, void *block, size_t bytes) {
  struct nntc_region_chunk *chunk = detach_chunk(from, block, bytes);
  if (!chunk) return nntc_region_copy(to, block, bytes);
  chunk->next = to->chunks;
  to->chunks = chunk;
  to->used = chunk->capacity;
  return block;
}

/* The old pages go as they are copied, so that the process never holds a long list twice. */
bool nntc_region_grow(nntc_region *region, void *items_address, size_t count, size_t *capacity, size_t each) {
  enum { PIECE_BYTES = 256 << 10 };
  if (count < *capacity) return true;
  char *old_items, *items;
  memcpy(&old_items, items_address, sizeof old_items);
  if (!nntc_region_reserve(region, items_address, 0, capacity, each, grown_capacity(count))) return false;
  memcpy(&items, items_address, sizeof items);

  const size_t bytes = count * each;
  size_t done = 0;
  for (; bytes - done > PIECE_BYTES; done += PIECE_BYTES) {
    memcpy(items + done, old_items + done, PIECE_BYTES);
    nntc_discard_pages(old_items + done, PIECE_BYTES);
  }
  if (bytes) memcpy(items + done, old_items + done, bytes - done);
  nntc_region_free(region, old_items, bytes);
  return true;
}

#include "memory/mapping.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/pages.h"

static void free_bytes(const nntc_mapping *mapping) {
  const nntc_context context = {mapping->allocator};
  if (mapping->kind == NNTC_MAPPED_FILE) (void)munmap(mapping->start, mapping->bytes);
  if (mapping->kind == NNTC_OWN_BLOCK) nntc_release_with_pages(&context, mapping->start, mapping->bytes);
}

/* It frees the bytes after a failure. */
static nntc_status adopt_bytes(const nntc_context *context, nntc_mapping described, nntc_mapping **mapping) {
  described.allocator = context->allocator;
  described.references = 1;
  *mapping = described.start ? nntc_allocate(context, sizeof **mapping) : NULL;
  if (!*mapping) {
    if (described.start) free_bytes(&described);
    return NNTC_NO_MEMORY;
  }
  **mapping = described;
  return NNTC_OK;
}

nntc_status nntc_mapping_open(const nntc_context *context, int fd, int64_t position, int64_t bytes,
                              nntc_mapping **mapping) {
  const int64_t into_page = position % sysconf(_SC_PAGESIZE);
  *mapping = NULL;
  if ((uint64_t)(bytes + into_page) > SIZE_MAX / 2) return NNTC_OK;
  nntc_mapping file = {
      .kind = NNTC_MAPPED_FILE, .position = position - into_page, .bytes = (size_t)(bytes + into_page)};
  file.start = mmap(NULL, file.bytes, PROT_READ, MAP_PRIVATE, fd, (off_t)file.position);
  return file.start == MAP_FAILED ? NNTC_OK : adopt_bytes(context, file, mapping);
}

nntc_status nntc_mapping_allocate(const nntc_context *context, size_t bytes, nntc_mapping **mapping) {
  const nntc_mapping block = {.kind = NNTC_OWN_BLOCK, .start = nntc_allocate(context, bytes), .bytes = bytes};
  return adopt_bytes(context, block, mapping);
}

nntc_status nntc_mapping_borrow(const nntc_context *context, const void *data, size_t bytes, nntc_mapping **mapping) {
  const nntc_mapping block = {.kind = NNTC_BORROWED_BLOCK, .start = (unsigned char *)data, .bytes = bytes};
  return adopt_bytes(context, block, mapping);
}

nntc_mapping *nntc_mapping_retain(nntc_mapping *mapping) {
  if (mapping) __atomic_add_fetch(&mapping->references, 1, __ATOMIC_RELAXED);
  return mapping;
}

void nntc_mapping_release(nntc_mapping *mapping) {
  if (!mapping || __atomic_sub_fetch(&mapping->references, 1, __ATOMIC_ACQ_REL)) return;
  const nntc_context context = {mapping->allocator};
  free_bytes(mapping);
  nntc_release(&context, mapping);
}

void nntc_mapping_release_pages(const nntc_mapping *mapping, void *place, size_t bytes) {
  if (mapping->kind == NNTC_MAPPED_FILE) nntc_release_pages(place, bytes);
}

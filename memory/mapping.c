#include "memory/mapping.h"

#include <assert.h>
#include <sys/mman.h>
#include <unistd.h>

nntc_status nntc_mapping_open(const nntc_context *context, int fd, int64_t position, int64_t bytes,
                              nntc_mapping **mapping) {
  const int64_t into_page = position % sysconf(_SC_PAGESIZE);
  *mapping = NULL;
  if ((uint64_t)(bytes + into_page) > SIZE_MAX / 2) return NNTC_OK;
  nntc_mapping *opened = nntc_allocate(context, sizeof *opened);
  if (!opened) return NNTC_NO_MEMORY;
  *opened =
      (nntc_mapping){context, .position = position - into_page, .bytes = (size_t)(bytes + into_page), .references = 1};
  opened->start = mmap(NULL, opened->bytes, PROT_READ, MAP_PRIVATE, fd, (off_t)opened->position);
  if (opened->start == MAP_FAILED) {
    nntc_release(context, opened);
    return NNTC_OK;
  }
  *mapping = opened;
  return NNTC_OK;
}

void nntc_mapping_release(nntc_mapping *mapping) {
  assert(!mapping || mapping->references > 0);
  if (!mapping || --mapping->references) return;
  (void)munmap(mapping->start, mapping->bytes);
  nntc_release(mapping->context, mapping);
}

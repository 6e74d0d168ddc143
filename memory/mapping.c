#include "memory/mapping.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file_stamp.h"
#include "base/io.h"
#include "base/pages.h"

struct nntc_watched_file {
  int fd;
  nntc_file_stamp stamp;
};

static void free_bytes(const nntc_mapping *mapping) {
  const nntc_context context = {mapping->allocator};
  if (mapping->watched) nntc_close(&mapping->watched->fd);
  if (mapping->watched) nntc_release(&context, mapping->watched);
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

nntc_status nntc_mapping_watch(nntc_mapping *mapping, int fd) {
  const nntc_context context = {mapping->allocator};
  mapping->watched = nntc_allocate(&context, sizeof *mapping->watched);
  if (!mapping->watched) return NNTC_NO_MEMORY;
  mapping->watched->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
  if (mapping->watched->fd < 0) return NNTC_FAIL_SYSTEM("cannot keep it open");
  return nntc_stamp_file(mapping->watched->fd, &mapping->watched->stamp);
}

nntc_status nntc_mapping_check(const nntc_mapping *mapping) {
  if (!mapping->watched) return NNTC_OK;
  nntc_file_stamp now;
  NNTC_TRY(nntc_stamp_file(mapping->watched->fd, &now));
  if (memcmp(&now, &mapping->watched->stamp, sizeof now) == 0) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA,
                   "the model's file has been overwritten while its weights were paged from it; open the model again");
}

/* A fault maps the neighbouring pages too, so the whole mapping is released. */
nntc_status nntc_mapping_read(const nntc_mapping *mapping, const void *place, void *to, size_t bytes) {
  enum { CHUNK_BYTES = 1 << 20 };
  const unsigned char *from = place;
  if (mapping->watched) {
    const nntc_status status =
        nntc_read_at(mapping->watched->fd, mapping->position + (from - mapping->start), to, bytes);
    NNTC_TRY(nntc_mapping_check(mapping));
    return status;
  }
  for (size_t at = 0; at < bytes; at += CHUNK_BYTES) {
    memcpy((char *)to + at, from + at, bytes - at < CHUNK_BYTES ? bytes - at : CHUNK_BYTES);
    nntc_release_pages(mapping->start, mapping->bytes);
  }
  return NNTC_OK;
}

void nntc_mapping_prefetch(void *place, size_t bytes) {
  const size_t into_page = (uintptr_t)place % (size_t)sysconf(_SC_PAGESIZE);
  (void)posix_madvise((char *)place - into_page, bytes + into_page, POSIX_MADV_WILLNEED);
}

/* Bytes that parameters read in place: a part of a file, a block of memory, or the application's buffer. They last as
 * long as anything refers to them, and models on several threads may. */
#ifndef NNTC_MEMORY_MAPPING_H
#define NNTC_MEMORY_MAPPING_H

#include <stdint.h>

#include "base/context.h"
#include "base/error.h"

typedef enum { NNTC_MAPPED_FILE, NNTC_OWN_BLOCK, NNTC_BORROWED_BLOCK } nntc_mapping_kind;

typedef struct {
  nntc_allocator allocator; /* It may outlive the context that it came from. */
  nntc_mapping_kind kind;
  unsigned char *start;
  int64_t position; /* The file offset at which the mapping starts. */
  size_t bytes;
  size_t references;                 /* Only ever touched atomically. */
  struct nntc_watched_file *watched; /* Null unless nntc_mapping_watch was called. */
} nntc_mapping;

/* These give the caller one reference. The first gives null if the system cannot map the file, and the descriptor may
 * be closed after it. The second gives an uninitialized block for the caller to fill. */
nntc_status nntc_mapping_open(const nntc_context *context, int fd, int64_t position, int64_t bytes,
                              nntc_mapping **mapping);
nntc_status nntc_mapping_allocate(const nntc_context *context, size_t bytes, nntc_mapping **mapping);
nntc_status nntc_mapping_borrow(const nntc_context *context, const void *data, size_t bytes, nntc_mapping **mapping);

/* These add and drop a reference. They accept null. */
nntc_mapping *nntc_mapping_retain(nntc_mapping *mapping);
void nntc_mapping_release(nntc_mapping *mapping);

/* Gives back the pages of a range, if a file keeps their contents. */
void nntc_mapping_release_pages(const nntc_mapping *mapping, void *place, size_t bytes);

/* Keeps a descriptor of the mapped file, so that a change to the file is an error rather than a signal or other values.
 */
nntc_status nntc_mapping_watch(nntc_mapping *mapping, int fd);

/* Fails if the file is watched and has been written to. */
nntc_status nntc_mapping_check(const nntc_mapping *mapping);

/* Copies a range of a mapped file, and leaves none of its pages in the process. The second starts reading it. */
nntc_status nntc_mapping_read(const nntc_mapping *mapping, const void *place, void *to, size_t bytes);
void nntc_mapping_prefetch(void *place, size_t bytes);

static inline void *nntc_mapping_at(const nntc_mapping *mapping, int64_t position) {
  return mapping->start + (position - mapping->position);
}

#endif

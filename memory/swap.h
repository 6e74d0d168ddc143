/* A nameless file that holds what does not fit in memory. It vanishes when it is closed, or when the process dies.
 * Places in it have addresses, since it is also mapped; but pages that are touched there count as the process's. */
#ifndef NNTC_MEMORY_SWAP_H
#define NNTC_MEMORY_SWAP_H

#include <stdbool.h>
#include <stdint.h>

#include "base/pages.h"
#include "base/scratch_file.h"

/* A zeroed struct is a closed file. */
typedef struct {
  unsigned char *start;
  size_t bytes;
  nntc_scratch_file *file;
} nntc_swap;

/* All of its disk space is taken now, so that a full disk cannot stop a step halfway. */
nntc_status nntc_swap_open(nntc_swap *swap, const nntc_context *context, const char *folder, size_t bytes);
void nntc_swap_close(nntc_swap *swap);

/* Makes the file private to this process, as a write through the mapping needs after a fork. It accepts a closed
 * file. */
static inline nntc_status nntc_swap_unshare(const nntc_swap *swap) { return nntc_scratch_file_unshare(swap->file); }

static inline bool nntc_swap_holds(const nntc_swap *swap, const void *address) {
  return (uintptr_t)address - (uintptr_t)swap->start < swap->bytes;
}

/* These use file I/O, so they do not touch the mapping's pages. */
nntc_status nntc_swap_read(const nntc_swap *swap, const void *address, void *to, size_t bytes);
nntc_status nntc_swap_write(const nntc_swap *swap, const void *address, const void *from, size_t bytes);
void nntc_swap_prefetch(const nntc_swap *swap, const void *address, size_t bytes);

#endif

/* Bytes that a run keeps beside the pool: in memory while the budget has room for them, and else in a nameless file. */
#ifndef NNTC_RUNTIME_STASH_H
#define NNTC_RUNTIME_STASH_H

#include <stdbool.h>

#include "base/scratch_file.h"

/* Starts zeroed, which is closed. */
typedef struct {
  const nntc_context *context;
  size_t bytes;
  unsigned char *memory; /* Null if it is in the file. */
  nntc_scratch_file *file;
} nntc_stash;

/* The folder is for the file; null stands for $TMPDIR. */
nntc_status nntc_stash_open(nntc_stash *stash, const nntc_context *context, size_t bytes, bool in_memory,
                            const char *folder);
void nntc_stash_close(nntc_stash *stash);

static inline bool nntc_stash_is_open(const nntc_stash *stash) { return stash->context != NULL; }
static inline size_t nntc_stash_memory_bytes(const nntc_stash *stash) { return stash->memory ? stash->bytes : 0; }

nntc_status nntc_stash_read(const nntc_stash *stash, size_t offset, void *data, size_t bytes);
nntc_status nntc_stash_write(const nntc_stash *stash, size_t offset, const void *data, size_t bytes);

/* Gives up its memory. A failure changes nothing. */
nntc_status nntc_stash_move_to_file(nntc_stash *stash, const char *folder);

#endif

/* Bytes that a run keeps beside the pool: in memory while the budget has room for them, and else in a temporary file.
 */
#ifndef NNTC_TRAIN_SPILL_BUFFER_H
#define NNTC_TRAIN_SPILL_BUFFER_H

#include <stdbool.h>

#include "base/scratch_file.h"

/* Starts zeroed, which is closed. */
typedef struct {
  const nntc_context *context;
  size_t bytes;
  unsigned char *memory; /* Null if it is in the file. */
  nntc_scratch_file *file;
} nntc_spill_buffer;

/* Opens a buffer in memory, or in a file in `folder`; null stands for $TMPDIR. */
nntc_status nntc_spill_open(nntc_spill_buffer *spill, const nntc_context *context, size_t bytes, bool in_memory,
                            const char *folder);
void nntc_spill_close(nntc_spill_buffer *spill);

static inline bool nntc_spill_is_open(const nntc_spill_buffer *spill) { return spill->context != NULL; }
static inline size_t nntc_spill_memory_bytes(const nntc_spill_buffer *spill) {
  return spill->memory ? spill->bytes : 0;
}

nntc_status nntc_spill_read(const nntc_spill_buffer *spill, size_t offset, void *data, size_t bytes);
nntc_status nntc_spill_write(const nntc_spill_buffer *spill, size_t offset, const void *data, size_t bytes);

/* Moves the contents to a temporary file, and frees the memory. A failure changes nothing. */
nntc_status nntc_spill_move_to_file(nntc_spill_buffer *spill, const char *folder);

#endif

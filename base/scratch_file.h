/* A nameless file that stands in for memory, and so is copied on write after a fork: the parent and the child leave
 * the file that they share as it is, and each makes its own copy before it next writes. */
#ifndef NNTC_BASE_SCRATCH_FILE_H
#define NNTC_BASE_SCRATCH_FILE_H

#include "base/context.h"

typedef struct {
  const nntc_context *context;
  int fd;
  unsigned fork_count; /* When the file was made. */
  unsigned char *map;  /* Null unless it is mapped. */
  size_t mapped_bytes;
  char folder[];
} nntc_scratch_file;

nntc_status nntc_scratch_file_open(const nntc_context *context, const char *folder, nntc_scratch_file **file);
void nntc_scratch_file_close(nntc_scratch_file *file);

/* Maps the start of the file, once. The address holds until the file is closed. */
nntc_status nntc_scratch_file_map(nntc_scratch_file *file, size_t bytes);

/* Copies the file if the process has forked since it was made. It must precede each write, whether through the
 * descriptor or the mapping. It accepts null and allocates nothing, and a failure changes nothing. */
nntc_status nntc_scratch_file_unshare(nntc_scratch_file *file);

#endif

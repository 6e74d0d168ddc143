/* A file that is written beside its destination, and replaces it only once it is whole and on disk.
 * output.h decides what may be replaced. */
#ifndef NNTC_FORMATS_ATOMIC_FILE_H
#define NNTC_FORMATS_ATOMIC_FILE_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

typedef struct {
  bool is_open;
  int fd;
  int64_t bytes;
  char path[PATH_MAX], temporary_path[PATH_MAX];
  char backup_path[PATH_MAX]; /* Unless it is empty, committing keeps a different old file there, or else empties it. */
} nntc_atomic_file;

nntc_status nntc_atomic_file_open(nntc_atomic_file *file, const char *path);
nntc_status nntc_atomic_file_append(nntc_atomic_file *file, const void *data, size_t bytes);
nntc_status nntc_atomic_file_commit(nntc_atomic_file *file);

/* Without a commit, the old file survives. It accepts a zeroed file, or one that failed to open. */
void nntc_atomic_file_close(nntc_atomic_file *file);

#endif

/* A file that is written beside its destination, and replaces it only once it is whole and on disk. */
#ifndef NNTC_FILES_ATOMIC_FILE_H
#define NNTC_FILES_ATOMIC_FILE_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

typedef struct {
  bool is_open;
  int fd;
  int64_t bytes;
  char path[PATH_MAX], temporary_path[PATH_MAX];
} nntc_atomic_file;

nntc_status nntc_atomic_file_open(nntc_atomic_file *file, const char *path);
nntc_status nntc_atomic_file_append(nntc_atomic_file *file, const void *data, size_t bytes);
nntc_status nntc_atomic_file_commit(nntc_atomic_file *file);

/* Without a commit, the old file survives. It accepts a zeroed file, or one that failed to open. */
void nntc_atomic_file_close(nntc_atomic_file *file);

/* Fails now as writing to that path would later, but leaves nothing behind. */
nntc_status nntc_check_destination(const char *path);

#endif

/* Scratch files, and reading and writing by offset. Messages leave out the path, which callers add. */
#ifndef NNTC_BASE_IO_H
#define NNTC_BASE_IO_H

#include <limits.h>
#include <stdint.h>

#include "base/error.h"

/* These return a new file's descriptor, or -1 with errno set. A nameless file is deleted when it is closed. */
int nntc_create_unique(const char *folder, char path[PATH_MAX]);
int nntc_create_nameless(const char *folder);

/* Closes the descriptor unless it is -1, and sets it to -1. */
void nntc_close(int *fd);

/* These transfer all of the bytes or fail, and retry interrupted calls. */
nntc_status nntc_read_at(int fd, int64_t offset, void *buffer, size_t bytes);
nntc_status nntc_write_at(int fd, int64_t offset, const void *buffer, size_t bytes);

/* Writes all of one file to the start of another. */
nntc_status nntc_copy_file(int from, int to);

/* Waits until what has been written is on the disk. */
nntc_status nntc_sync_file(int fd);

/* Fails at once if the file's disk or the process's limit lacks room for that many bytes, where writing would first
 * fill it. */
nntc_status nntc_check_space(int fd, uint64_t bytes);

#endif

/* Opening files. Messages leave out the path, which callers add. */
#ifndef NNTC_FORMATS_IO_H
#define NNTC_FORMATS_IO_H

#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/io.h"

/* Makes a system call, again if a signal interrupts it, as one can on a network's or a phone's file system. */
#define NNTC_UNINTERRUPTED(result, call) \
  do (result) = (call);                  \
  while ((result) < 0 && errno == EINTR)

/* Whether errno tells of a failing disk or a lack of resources, and so says nothing about the file. */
bool nntc_system_is_at_fault(void);

/* False where the system cannot tell, so that using the file then brings out why. */
bool nntc_is_missing(const char *path);

/* Refuses anything but a regular file, and so never blocks. */
nntc_status nntc_open_for_reading(const char *path, int *fd, int64_t *bytes);

/* Given null, $TMPDIR or /tmp. */
const char *nntc_temporary_folder(const char *chosen);

/* A new file there. The second has no name, and so vanishes when it is closed. */
nntc_status nntc_create_temporary(char path[PATH_MAX], int *fd);
nntc_status nntc_open_temporary(int *fd);
nntc_status nntc_open_temporary_in(const char *folder, int *fd);

/* Whether both exist and are one file. */
bool nntc_is_same_file(const char *a, const char *b);

/* Fails with the message if they are, and also where the system cannot tell. */
nntc_status nntc_check_distinct(const char *a, const char *b, const char *message);

#endif

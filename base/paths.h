/* Looking up and opening files by path. Messages leave out the path, which callers add. */
#ifndef NNTC_BASE_PATHS_H
#define NNTC_BASE_PATHS_H

#include <errno.h>
#include <limits.h>
#include <stdint.h>

#include "base/region.h"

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

/* Gives the folder that a path names a file in: absolute, without dots or links, and with no slash at its end. It is
 * empty for the root, and for a folder that cannot be found. */
nntc_status nntc_real_folder(const char *path, char folder[PATH_MAX]);

/* Starts from the working directory. Returns null on failure. */
const char *nntc_absolute_path(const char *path, nntc_region *region);

#endif

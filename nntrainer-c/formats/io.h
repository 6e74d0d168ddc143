/* Opening files. Messages leave out the path, which callers add. */
#ifndef NNTC_FORMATS_IO_H
#define NNTC_FORMATS_IO_H

#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/io.h"
#include "base/paths.h"

/* Returns the chosen folder, or for null $TMPDIR, the application's default or /tmp. */
const char *nntc_temporary_folder(const char *chosen);

/* These create a temporary file. An opened one has no name, and so vanishes when it is closed. */
nntc_status nntc_create_temporary(char path[PATH_MAX], int *fd);
nntc_status nntc_open_temporary(int *fd);
nntc_status nntc_open_temporary_in(const char *folder, int *fd);

/* Whether both exist and are one file. */
bool nntc_is_same_file(const char *a, const char *b);

/* Fails with the message if both paths are one file, and also if the system cannot tell. */
nntc_status nntc_check_distinct(const char *a, const char *b, const char *message);

#endif

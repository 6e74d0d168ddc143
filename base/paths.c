#include "base/paths.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"

bool nntc_system_is_at_fault(void) {
  return errno == EIO || errno == EINTR || errno == ENOMEM || errno == ENOSPC || errno == EMFILE || errno == ENFILE;
}

bool nntc_is_missing(const char *path) { return access(path, F_OK) != 0 && !nntc_system_is_at_fault(); }

nntc_status nntc_open_for_reading(const char *path, int *fd, int64_t *bytes) {
  NNTC_UNINTERRUPTED(*fd, open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (*fd < 0) return NNTC_FAIL_SYSTEM("cannot open");
  struct stat info;
  nntc_status status = NNTC_OK;
  if (fstat(*fd, &info) != 0) {
    status = NNTC_FAIL_SYSTEM("cannot open");
  } else if (!S_ISREG(info.st_mode)) {
    status = NNTC_FAIL(NNTC_IO_ERROR, "%s", S_ISDIR(info.st_mode) ? "is a directory" : "is not a regular file");
  } else {
    *bytes = info.st_size;
  }
  if (status != NNTC_OK) nntc_close(fd);
  return status;
}

nntc_status nntc_real_folder(const char *path, char folder[PATH_MAX]) {
  char named[PATH_MAX];
  const char *slash = strrchr(path, '/');
  (void)snprintf(named, sizeof named, "%.*s.", slash ? (int)(slash - path) + 1 : 0, path);
  const bool is_found = realpath(named, folder) != NULL;
  if (!is_found && nntc_system_is_at_fault()) return NNTC_FAIL_SYSTEM("cannot examine %s", named);
  if (!is_found || !folder[1]) folder[0] = '\0';
  return NNTC_OK;
}

const char *nntc_absolute_path(const char *path, nntc_region *region) {
  char folder[PATH_MAX];
  if (path[0] == '/') return path;
  if (getcwd(folder, sizeof folder)) return nntc_region_join(region, folder, "/", path);
  (void)NNTC_FAIL_SYSTEM("cannot find the working directory");
  return NULL;
}

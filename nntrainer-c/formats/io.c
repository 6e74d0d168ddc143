#include "nntrainer-c/formats/io.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "nntc/context.h"

static const char *_Atomic default_folder;

void nntc_set_default_temporary_folder(const char *folder) { default_folder = folder; }

const char *nntc_temporary_folder(const char *chosen) {
  if (!chosen) chosen = getenv("TMPDIR");
  if (!chosen || !*chosen) chosen = default_folder;
  return chosen && *chosen ? chosen : "/tmp";
}

static nntc_status check_created(int fd, const char *folder) {
  return fd < 0 ? NNTC_FAIL_SYSTEM("cannot create a temporary file in %s (set TMPDIR)", folder) : NNTC_OK;
}

nntc_status nntc_create_temporary(char path[PATH_MAX], int *fd) {
  const char *folder = nntc_temporary_folder(NULL);
  *fd = nntc_create_unique(folder, path);
  return check_created(*fd, folder);
}

nntc_status nntc_open_temporary(int *fd) { return nntc_open_temporary_in(NULL, fd); }

nntc_status nntc_open_temporary_in(const char *folder, int *fd) {
  folder = nntc_temporary_folder(folder);
  *fd = nntc_create_nameless(folder);
  return check_created(*fd, folder);
}

bool nntc_is_same_file(const char *a, const char *b) {
  struct stat first, second;
  return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

nntc_status nntc_check_distinct(const char *a, const char *b, const char *message) {
  errno = 0;
  if (nntc_is_same_file(a, b)) return NNTC_FAIL(NNTC_IO_ERROR, "%s", message);
  return nntc_system_is_at_fault() ? NNTC_FAIL_SYSTEM("cannot tell it from %s", a) : NNTC_OK;
}

#include "base/file_stamp.h"

#include <sys/stat.h>

#ifdef __APPLE__
#define st_mtim st_mtimespec
#endif

nntc_status nntc_stamp_file(int fd, nntc_file_stamp *stamp) {
  struct stat info;
  *stamp = (nntc_file_stamp){0};
  if (fd < 0) return NNTC_OK;
  if (fstat(fd, &info) != 0) return NNTC_FAIL_SYSTEM("cannot read");
  *stamp = (nntc_file_stamp){info.st_size, info.st_mtim.tv_sec, info.st_mtim.tv_nsec};
  return NNTC_OK;
}

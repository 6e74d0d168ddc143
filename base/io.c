#include "base/io.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/statvfs.h>
#include <unistd.h>

void nntc_close(int *fd) {
  if (*fd >= 0) close(*fd);
  *fd = -1;
}

nntc_status nntc_read_at(int fd, int64_t offset, void *buffer, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    const ssize_t count = pread(fd, (char *)buffer + done, bytes - done, (off_t)offset + (off_t)done);
    if (count == 0) return NNTC_FAIL(NNTC_BAD_DATA, "the file is cut short");
    if (count < 0 && errno != EINTR) return NNTC_FAIL_SYSTEM("cannot read");
    if (count > 0) done += (size_t)count;
  }
  return NNTC_OK;
}

nntc_status nntc_write_at(int fd, int64_t offset, const void *buffer, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    const ssize_t count = pwrite(fd, (const char *)buffer + done, bytes - done, (off_t)offset + (off_t)done);
    if (count < 0 && errno != EINTR) return NNTC_FAIL_SYSTEM("cannot write");
    if (count > 0) done += (size_t)count;
  }
  return NNTC_OK;
}

nntc_status nntc_check_space(int fd, uint64_t bytes) {
  struct statvfs disk;
  if (fstatvfs(fd, &disk) != 0 || !disk.f_blocks) return NNTC_OK; /* Not every file system tells. */
  const uint64_t free_bytes = (uint64_t)disk.f_bfree * disk.f_frsize;
  if (bytes <= free_bytes) return NNTC_OK;
  errno = ENOSPC;
  return NNTC_FAIL_SYSTEM("it needs %" PRIu64 " MiB, and the disk has %" PRIu64 " free", bytes >> 20, free_bytes >> 20);
}

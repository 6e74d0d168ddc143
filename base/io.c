#define _GNU_SOURCE /* NOLINT: for O_TMPFILE. */
#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/paths.h"
#include "base/sizes.h"

int nntc_create_unique(const char *folder, char path[PATH_MAX]) {
  if (snprintf(path, PATH_MAX, "%s/nntc-XXXXXX", folder) >= PATH_MAX) {
    errno = ENAMETOOLONG;
    return -1;
  }
  const int fd = mkstemp(path);
  if (fd >= 0) fcntl(fd, F_SETFD, FD_CLOEXEC);
  return fd;
}

int nntc_create_nameless(const char *folder) {
#ifdef O_TMPFILE
  const int unnamed = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
  if (unnamed >= 0) return unnamed;
#endif
  char path[PATH_MAX];
  const int fd = nntc_create_unique(folder, path);
  if (fd >= 0) unlink(path);
  return fd;
}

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

nntc_status nntc_copy_file(int from, int to) {
  struct stat info;
  if (fstat(from, &info) != 0) return NNTC_FAIL_SYSTEM("cannot read");
  NNTC_TRY(nntc_check_space(to, (uint64_t)info.st_size));
  char chunk[1 << 14];
  for (int64_t at = 0; at < info.st_size; at += (int64_t)sizeof chunk) {
    const size_t bytes = (size_t)nntc_min(info.st_size - at, sizeof chunk);
    NNTC_TRY(nntc_read_at(from, at, chunk, bytes));
    NNTC_TRY(nntc_write_at(to, at, chunk, bytes));
  }
  return NNTC_OK;
}

nntc_status nntc_sync_file(int fd) {
  int result;
#ifdef F_FULLFSYNC
  /* Apple's fsync leaves the data in the drive's cache. Network file systems have only fsync. */
  NNTC_UNINTERRUPTED(result, fcntl(fd, F_FULLFSYNC));
  if (result != 0 && (errno == ENOTSUP || errno == ENOTTY || errno == EINVAL)) NNTC_UNINTERRUPTED(result, fsync(fd));
#else
  NNTC_UNINTERRUPTED(result, fsync(fd));
#endif
  return result == 0 ? NNTC_OK : NNTC_FAIL_SYSTEM("cannot write");
}

nntc_status nntc_check_space(int fd, uint64_t bytes) {
  struct rlimit limit;
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY && bytes > limit.rlim_cur) {
    errno = EFBIG;
    return NNTC_FAIL_SYSTEM("it needs %" PRIu64 " bytes, and the process may write %" PRIu64 " to a file", bytes,
                            (uint64_t)limit.rlim_cur);
  }
  struct statvfs disk;
  if (fstatvfs(fd, &disk) != 0 || !disk.f_blocks) return NNTC_OK; /* Not every file system tells. */
  const uint64_t free_bytes = (uint64_t)disk.f_bfree * disk.f_frsize;
  if (bytes <= free_bytes) return NNTC_OK;
  errno = ENOSPC;
  return NNTC_FAIL_SYSTEM("it needs %" PRIu64 " MiB, and the disk has %" PRIu64 " free", bytes >> 20, free_bytes >> 20);
}

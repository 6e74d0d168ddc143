#define _GNU_SOURCE /* NOLINT: for syscall. */
#include "nntrainer-c/frontends/ini/memory_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#ifdef __linux__
#include <sys/syscall.h>
#endif

#include "nntrainer-c/formats/io.h"

void nntc_memory_file_open(nntc_memory_file *memory_file) {
  memory_file->fd = -1;
#ifdef SYS_memfd_create
  enum { CLOSE_ON_EXEC = 1 };
  memory_file->fd = (int)syscall(SYS_memfd_create, "nntc-ini", CLOSE_ON_EXEC);
  (void)snprintf(memory_file->path, sizeof memory_file->path, "/proc/self/fd/%d", memory_file->fd);
  int reader = open(memory_file->path, O_RDONLY | O_CLOEXEC);
  if (reader < 0) nntc_close(&memory_file->fd);
  nntc_close(&reader);
#endif
}

nntc_status nntc_memory_file_write(nntc_memory_file *memory_file, const char *text, size_t bytes) {
  int result;
  NNTC_UNINTERRUPTED(result, ftruncate(memory_file->fd, 0));
  if (result != 0) return NNTC_FAIL_SYSTEM("cannot buffer the text");
  return nntc_write_at(memory_file->fd, 0, text, bytes);
}

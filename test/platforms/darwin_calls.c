/* Built with base/io.c and base/pages.c and with Darwin's constants defined, to see which calls they then make. */
#define _GNU_SOURCE /* NOLINT: for madvise. */
#include <errno.h>
#include <sys/mman.h>

#include "base/io.h"
#include "base/pages.h"

static int last_command, full_sync_error, plain_syncs, last_advice;

int fake_fcntl(int fd, int command, ...) __asm__("__wrap_fcntl64");
int fake_fsync(int fd) __asm__("__wrap_fsync");
int fake_madvise(void *place, size_t bytes, int advice) __asm__("__wrap_madvise");

int fake_fcntl(int fd, int command, ...) {
  last_command = command;
  errno = full_sync_error;
  return full_sync_error ? -1 : 0;
}

int fake_fsync(int fd) {
  plain_syncs++;
  return 0;
}

int fake_madvise(void *place, size_t bytes, int advice) {
  last_advice = advice;
  return 0;
}

int main(void) {
  enum { DARWIN_FULLFSYNC = 51, DARWIN_FREE_REUSABLE = 7 };
  if (nntc_sync_file(3) != NNTC_OK || last_command != DARWIN_FULLFSYNC || plain_syncs != 0) return 1;
  full_sync_error = EIO;
  if (nntc_sync_file(3) == NNTC_OK || plain_syncs != 0) return 2;
  full_sync_error = ENOTSUP;
  if (nntc_sync_file(3) != NNTC_OK || plain_syncs != 1) return 3;

  static char heap[1 << 18];
  nntc_discard_pages(heap, sizeof heap);
  if (last_advice != DARWIN_FREE_REUSABLE) return 4;
  nntc_release_pages(heap, sizeof heap); /* As for a mapped file, whose contents must stay. */
  return last_advice == MADV_DONTNEED ? 0 : 5;
}

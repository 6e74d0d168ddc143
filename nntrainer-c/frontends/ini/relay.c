#define _GNU_SOURCE /* NOLINT: for syscall. */
#include "nntrainer-c/frontends/ini/relay.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#ifdef __linux__
#include <sys/syscall.h>
#endif

#include "nntrainer-c/formats/io.h"

void nntc_relay_open(nntc_relay *relay) {
  relay->fd = -1;
#ifdef SYS_memfd_create
  enum { CLOSE_ON_EXEC = 1 };
  relay->fd = (int)syscall(SYS_memfd_create, "nntc-ini", CLOSE_ON_EXEC);
  (void)snprintf(relay->path, sizeof relay->path, "/proc/self/fd/%d", relay->fd);
  int reader = open(relay->path, O_RDONLY | O_CLOEXEC);
  if (reader < 0) nntc_close(&relay->fd);
  nntc_close(&reader);
#endif
}

nntc_status nntc_relay_write(nntc_relay *relay, const char *text, size_t bytes) {
  int result;
  NNTC_UNINTERRUPTED(result, ftruncate(relay->fd, 0));
  if (result != 0) return NNTC_FAIL_SYSTEM("cannot buffer the text");
  return nntc_write_at(relay->fd, 0, text, bytes);
}

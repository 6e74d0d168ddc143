#define _GNU_SOURCE /* NOLINT: for syscall. */
#include "nntrainer-c/config/relay.h"

#include <stdio.h>
#include <unistd.h>

#ifdef __linux__
#include <sys/syscall.h>
#endif

#include "nntrainer-c/files/io.h"

static bool open_in_memory(nntc_relay *relay) {
#ifdef SYS_memfd_create
  enum { CLOSE_ON_EXEC = 1 };
  relay->fd = (int)syscall(SYS_memfd_create, "nntc-ini", CLOSE_ON_EXEC);
  (void)snprintf(relay->path, sizeof relay->path, "/proc/self/fd/%d", relay->fd);
  if (relay->fd >= 0 && access(relay->path, R_OK) == 0) return true;
  nntc_close(&relay->fd);
#endif
  return false;
}

nntc_status nntc_relay_open(nntc_relay *relay) {
  if (open_in_memory(relay)) return NNTC_OK;
  NNTC_TRY(nntc_create_temporary(relay->path, &relay->fd));
  relay->is_on_disk = true;
  return NNTC_OK;
}

nntc_status nntc_relay_write(nntc_relay *relay, const char *text, size_t bytes) {
  int result;
  NNTC_UNINTERRUPTED(result, ftruncate(relay->fd, 0));
  if (result != 0) return NNTC_FAIL_SYSTEM("cannot buffer the text");
  return nntc_write_at(relay->fd, 0, text, bytes);
}

void nntc_relay_close(nntc_relay *relay) {
  if (relay->is_on_disk) unlink(relay->path);
  relay->is_on_disk = false;
  nntc_close(&relay->fd);
}

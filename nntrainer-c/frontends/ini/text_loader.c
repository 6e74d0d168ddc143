#define _GNU_SOURCE /* NOLINT: for syscall. */
#include "nntrainer-c/frontends/ini/text_loader.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#ifdef __linux__
#include <sys/syscall.h>
#endif

#include "base/paths.h"

void nntc_text_loader_close(nntc_text_loader *loader) { nntc_close(&loader->fd); }

#ifdef NNTC_INIPARSER_READS_STREAMS

void nntc_text_loader_open(nntc_text_loader *loader) { *loader = (nntc_text_loader){.is_usable = true, .fd = -1}; }

nntc_status nntc_text_loader_parse(nntc_text_loader *loader, char *text, size_t bytes, dictionary **parsed) {
  FILE *stream = fmemopen(text, bytes, "r");
  if (!stream) return NNTC_FAIL(NNTC_NO_MEMORY, "out of memory");
  errno = 0;
  *parsed = iniparser_load_file(stream, "");
  const int cause = errno;
  (void)fclose(stream);
  errno = cause;
  return NNTC_OK;
}

#else

void nntc_text_loader_open(nntc_text_loader *loader) {
  *loader = (nntc_text_loader){.fd = -1};
#ifdef SYS_memfd_create
  enum { CLOSE_ON_EXEC = 1 };
  loader->fd = (int)syscall(SYS_memfd_create, "nntc-ini", CLOSE_ON_EXEC);
  (void)snprintf(loader->path, sizeof loader->path, "/proc/self/fd/%d", loader->fd);
  int reader = open(loader->path, O_RDONLY | O_CLOEXEC);
  loader->is_usable = reader >= 0;
  nntc_close(&reader);
#endif
}

nntc_status nntc_text_loader_parse(nntc_text_loader *loader, char *text, size_t bytes, dictionary **parsed) {
  int result;
  NNTC_UNINTERRUPTED(result, ftruncate(loader->fd, 0));
  if (result != 0) return NNTC_FAIL_SYSTEM("cannot buffer the text");
  NNTC_TRY(nntc_write_at(loader->fd, 0, text, bytes));
  errno = 0;
  *parsed = iniparser_load(loader->path);
  return NNTC_OK;
}

#endif

/* zlib's streams, which pass a file that is not gzipped through as it is. */
#ifndef NNTC_DATA_GZIP_H
#define NNTC_DATA_GZIP_H

#include <unistd.h>
#include <zlib.h>

#include "base/error.h"

/* Takes over the descriptor, even if it fails. */
static inline nntc_status nntc_gzip_open(int fd, gzFile *stream) {
  *stream = gzdopen(fd, "rb");
  if (*stream) return NNTC_OK;
  close(fd);
  return NNTC_FAIL(NNTC_NO_MEMORY, "out of memory");
}

/* Of the reads so far. */
static inline nntc_status nntc_gzip_status(gzFile stream) {
  int code;
  gzerror(stream, &code);
  if (code == Z_BUF_ERROR) return NNTC_FAIL(NNTC_BAD_DATA, "the file is cut short");
  if (code == Z_ERRNO) return NNTC_FAIL_SYSTEM("cannot read");
  if (code == Z_MEM_ERROR) return NNTC_FAIL(NNTC_NO_MEMORY, "out of memory");
  return code == Z_OK ? NNTC_OK : NNTC_FAIL(NNTC_BAD_DATA, "its gzip stream is damaged");
}

#endif

#include "nntrainer-c/formats/stream.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/io.h"
#include "base/sizes.h"

static nntc_status status_from_zlib(int code) {
  if (code == Z_OK || code == Z_STREAM_END) return NNTC_OK;
  if (code == Z_ERRNO) return NNTC_FAIL_SYSTEM("cannot read");
  if (code == Z_MEM_ERROR) return NNTC_FAIL(NNTC_NO_MEMORY, "out of memory");
  return NNTC_FAIL(NNTC_BAD_DATA, "%s", code == Z_BUF_ERROR ? "the file is cut short" : "its gzip stream is damaged");
}

static nntc_status read_plain(nntc_stream *s, unsigned char *into, uInt *count) {
  *count = (uInt)nntc_min(s->from.bytes - s->taken, NNTC_STREAM_BYTES);
  s->taken += *count;
  return nntc_extent_read(&s->from, s->taken - *count, into, *count);
}

/* zlib closes the descriptor that it is given, so it gets a duplicate. */
static nntc_status open_gzip(nntc_stream *s) {
  if (lseek(s->from.fd, 0, SEEK_SET) < 0) return status_from_zlib(Z_ERRNO);
  int fd = fcntl(s->from.fd, F_DUPFD_CLOEXEC, 0);
  if (fd < 0) return status_from_zlib(Z_ERRNO);
  s->gzip = gzdopen(fd, "rb");
  if (s->gzip) return NNTC_OK;
  nntc_close(&fd);
  return status_from_zlib(Z_MEM_ERROR);
}

static nntc_status read_gzip(nntc_stream *s, uInt *count) {
  if (!s->gzip) NNTC_TRY(open_gzip(s));
  gzclearerr(s->gzip); /* Otherwise a truncated file that ends just as zlib's buffer fills passes for a whole one. */
  *count = (uInt)nntc_max(gzread(s->gzip, s->plain, NNTC_STREAM_BYTES), 0);
  int code;
  gzerror(s->gzip, &code);
  return status_from_zlib(code);
}

static nntc_status read_deflated(nntc_stream *s, uInt *count) {
  z_stream *z = &s->inflater;
  if (!z->state) NNTC_TRY(status_from_zlib(inflateInit2(z, -MAX_WBITS)));
  z->next_out = s->plain;
  z->avail_out = NNTC_STREAM_BYTES;
  for (int code = Z_OK; z->avail_out && code != Z_STREAM_END;) {
    if (!z->avail_in) {
      z->next_in = s->packed;
      NNTC_TRY(read_plain(s, s->packed, &z->avail_in));
    }
    code = inflate(z, Z_NO_FLUSH);
    NNTC_TRY(status_from_zlib(code));
  }
  *count = NNTC_STREAM_BYTES - z->avail_out;
  return NNTC_OK;
}

nntc_status nntc_stream_fetch(nntc_stream *s) {
  uInt count = 0;
  s->at = s->end = s->plain;
  if (s->packing == NNTC_UNPACKED) NNTC_TRY(read_plain(s, s->plain, &count));
  if (s->packing == NNTC_DEFLATED) NNTC_TRY(read_deflated(s, &count));
  if (s->packing == NNTC_MAYBE_GZIPPED) NNTC_TRY(read_gzip(s, &count));
  s->end += count;
  return NNTC_OK;
}

nntc_status nntc_stream_fetch_more(nntc_stream *s) {
  NNTC_TRY(nntc_stream_fetch(s));
  return s->at < s->end ? NNTC_OK : NNTC_FAIL(NNTC_BAD_DATA, "the file is cut short");
}

void nntc_stream_reset(nntc_stream *s) {
  if (s->gzip) gzclose_r(s->gzip);
  if (s->inflater.state) inflateEnd(&s->inflater);
  s->gzip = NULL;
  s->inflater = (z_stream){0};
  s->at = s->end = NULL;
  s->taken = 0;
}

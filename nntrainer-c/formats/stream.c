#include "nntrainer-c/formats/stream.h"

#include <string.h>

#include "base/sizes.h"

enum { GZIP_WINDOW_BITS = MAX_WBITS + 16, BARE_WINDOW_BITS = -MAX_WBITS };

static nntc_status take(nntc_stream *s, unsigned char *into, uInt *count) {
  *count = (uInt)nntc_min(s->from.bytes - s->taken, NNTC_STREAM_BYTES);
  s->taken += *count;
  return nntc_extent_read(&s->from, s->taken - *count, into, *count);
}

static nntc_status starts_gzip_member(const nntc_stream *s, int64_t offset, bool *starts) {
  char magic[sizeof NNTC_GZIP_MAGIC] = "";
  const bool can = s->packing == NNTC_MAYBE_GZIPPED && s->from.bytes - offset >= (int64_t)strlen(NNTC_GZIP_MAGIC);
  if (can) NNTC_TRY(nntc_extent_read(&s->from, offset, magic, strlen(NNTC_GZIP_MAGIC)));
  *starts = strcmp(magic, NNTC_GZIP_MAGIC) == 0;
  return NNTC_OK;
}

static nntc_status check(int code) {
  if (code == Z_OK || code == Z_STREAM_END) return NNTC_OK;
  if (code == Z_MEM_ERROR) return NNTC_FAIL(NNTC_NO_MEMORY, "out of memory");
  return NNTC_FAIL(NNTC_BAD_DATA, "%s", code == Z_BUF_ERROR ? "the file is cut short" : "its gzip stream is damaged");
}

/* As gzip does, it goes on into a further member, and ignores anything else that follows. */
static nntc_status inflate_some(nntc_stream *s) {
  z_stream *z = &s->inflater;
  bool goes_on;
  if (!z->avail_in) NNTC_TRY(take(s, z->next_in = s->packed, &z->avail_in));
  const int code = inflate(z, Z_NO_FLUSH);
  if (code != Z_STREAM_END) return check(code);
  NNTC_TRY(starts_gzip_member(s, s->taken - z->avail_in, &goes_on));
  s->has_ended = !goes_on;
  return check(inflateReset(z));
}

static nntc_status begin(nntc_stream *s) {
  bool is_gzipped;
  NNTC_TRY(starts_gzip_member(s, 0, &is_gzipped));
  if (!is_gzipped && s->packing != NNTC_DEFLATED) return NNTC_OK;
  s->inflater = (z_stream){0};
  NNTC_TRY(check(inflateInit2(&s->inflater, is_gzipped ? GZIP_WINDOW_BITS : BARE_WINDOW_BITS)));
  s->inflates = true;
  return NNTC_OK;
}

nntc_status nntc_stream_fetch(nntc_stream *s) {
  z_stream *z = &s->inflater;
  uInt count;
  if (!s->at) NNTC_TRY(begin(s));
  s->at = s->end = s->plain;
  if (s->inflates) {
    z->next_out = s->plain;
    z->avail_out = NNTC_STREAM_BYTES;
    while (z->avail_out && !s->has_ended) NNTC_TRY(inflate_some(s));
    count = NNTC_STREAM_BYTES - z->avail_out;
  } else {
    NNTC_TRY(take(s, s->plain, &count));
  }
  s->end += count;
  return NNTC_OK;
}

nntc_status nntc_stream_fetch_more(nntc_stream *s) {
  NNTC_TRY(nntc_stream_fetch(s));
  return s->at < s->end ? NNTC_OK : NNTC_FAIL(NNTC_BAD_DATA, "the file is cut short");
}

void nntc_stream_reset(nntc_stream *s) {
  if (s->inflates) inflateEnd(&s->inflater);
  s->at = s->end = NULL;
  s->taken = 0;
  s->inflates = s->has_ended = false;
}

/* Reading a file from its start to its end, and decompressing it on the way if need be. */
#ifndef NNTC_FORMATS_STREAM_H
#define NNTC_FORMATS_STREAM_H

#include <zlib.h>

#include "nntrainer-c/formats/extent.h"

#define NNTC_GZIP_MAGIC "\x1f\x8b"
enum { NNTC_STREAM_BYTES = 8192 };

typedef enum {
  NNTC_UNPACKED,
  NNTC_DEFLATED,      /* A member of a ZIP archive. */
  NNTC_MAYBE_GZIPPED, /* The extent must be a whole file that the library opened, since its file offset moves. */
} nntc_packing;

/* Start one with {from, packing}. The file stays the caller's. */
typedef struct {
  nntc_extent from;
  nntc_packing packing;
  const unsigned char *at, *end; /* What has been fetched and not yet used. */

  int64_t taken;
  gzFile gzip;
  z_stream inflater;
  unsigned char packed[NNTC_STREAM_BYTES], plain[NNTC_STREAM_BYTES];
} nntc_stream;

/* Fetches the next NNTC_STREAM_BYTES. There are fewer only at the end, and none after it. */
nntc_status nntc_stream_fetch(nntc_stream *s);

/* Like nntc_stream_fetch, but fails at the end of the file. */
nntc_status nntc_stream_fetch_more(nntc_stream *s);

/* Releases the decompressor. The next fetch starts from the beginning. */
void nntc_stream_reset(nntc_stream *s);

#endif

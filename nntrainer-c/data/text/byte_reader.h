/* Reads a file byte by byte, through a small buffer. */
#ifndef NNTC_DATA_TEXT_BYTE_READER_H
#define NNTC_DATA_TEXT_BYTE_READER_H

#include "base/sizes.h"
#include "nntrainer-c/formats/extent.h"

enum { NNTC_END_OF_FILE = -1 };

/* Start one by opening its extent. */
typedef struct {
  nntc_extent extent;
  int64_t at; /* The offset of the next byte, which the caller may set. */
  int64_t buffer_begin, buffer_end;
  nntc_status status; /* A failure to read looks like the end of the file, and is kept here. */
  unsigned char buffer[4096];
} nntc_byte_reader;

static inline int nntc_peek_byte(nntc_byte_reader *reader) {
  if (reader->at >= reader->extent.bytes || reader->status != NNTC_OK) return NNTC_END_OF_FILE;
  if (reader->at < reader->buffer_begin || reader->at >= reader->buffer_end) {
    reader->buffer_begin = reader->at;
    reader->buffer_end = nntc_min(reader->extent.bytes, reader->at + (int64_t)sizeof reader->buffer);
    reader->status =
        nntc_extent_read(&reader->extent, reader->at, reader->buffer, (size_t)(reader->buffer_end - reader->at));
    if (reader->status != NNTC_OK) return NNTC_END_OF_FILE;
  }
  return reader->buffer[reader->at - reader->buffer_begin];
}

static inline int nntc_take_byte(nntc_byte_reader *reader) {
  const int byte = nntc_peek_byte(reader);
  reader->at += byte != NNTC_END_OF_FILE;
  return byte;
}

#endif

/* Turns the bytes of tokens into pieces of valid UTF-8 as they come, and ends the text at a stop string. */
#ifndef NNTC_DATA_TEXT_TEXT_STREAM_H
#define NNTC_DATA_TEXT_TEXT_STREAM_H

#include "nntrainer-c/data/text/vocabulary.h"

/* The caller sets the first three fields. The stop strings are UTF-8, and not empty. */
typedef struct {
  nntc_region *region;
  const char *const *stop_strings;
  size_t stop_string_count;
  nntc_string_buffer text;  /* Bytes that are not UTF-8, and nulls, are U+FFFD here. */
  nntc_string_buffer bytes; /* The start of a character. */
  nntc_string_buffer piece;
  size_t released; /* The bytes of the text that have been given as pieces. */
  bool has_stopped;
} nntc_text_stream;

/* Gives the text that these bytes make final, which may be empty. After the last bytes, that is all the rest. */
nntc_status nntc_text_stream_write(nntc_text_stream *stream, nntc_string bytes, bool is_last, const char **piece);

#endif

#include "nntrainer-c/data/text/text_stream.h"

#include "base/error.h"

/* Returns how many bytes at the start could begin one character, and gives that character's size. */
static size_t match_character(const uint8_t *bytes, size_t count, size_t *size) {
  const uint8_t lead = bytes[0];
  *size = lead < 0x80 ? 1 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  if (!lead || (lead >= 0x80 && lead < 0xc2) || lead > 0xf4) return 0;
  /* The second byte's range rules out overlong forms, surrogates and all past U+10FFFF. */
  uint8_t low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  uint8_t high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  size_t matched = 1;
  for (; matched < *size && matched < count && bytes[matched] >= low && bytes[matched] <= high; matched++) {
    low = 0x80;
    high = 0xbf;
  }
  return matched;
}

static nntc_status take_characters(nntc_text_stream *stream, bool is_last) {
  nntc_string rest = nntc_buffer_string(&stream->bytes);
  while (rest.length) {
    size_t size;
    const size_t matched = match_character((const uint8_t *)rest.at, rest.length, &size);
    if (matched < size && matched == rest.length && !is_last) break;
    NNTC_TRY(nntc_buffer_append(&stream->text, stream->region,
                                matched == size ? nntc_substring(rest, 0, size) : nntc_string_of("\xef\xbf\xbd")));
    rest = nntc_substring(rest, matched ? matched : 1, rest.length);
  }
  if (rest.length) memmove(stream->bytes.items, rest.at, rest.length);
  stream->bytes.count = rest.length;
  return NNTC_OK;
}

/* Returns where the first stop string starts in the text that is held back, or else the text's length. */
static size_t find_stop_string(const nntc_text_stream *stream, bool may_be_unfinished) {
  const nntc_string text = nntc_buffer_string(&stream->text);
  for (size_t at = stream->released; at < text.length; at++) {
    const nntc_string rest = nntc_substring(text, at, text.length);
    for (size_t i = 0; i < stream->stop_string_count; i++) {
      const nntc_string stop = nntc_string_of(stream->stop_strings[i]);
      if (nntc_string_starts_with(rest, stop) || (may_be_unfinished && nntc_string_starts_with(stop, rest))) return at;
    }
  }
  return text.length;
}

nntc_status nntc_text_stream_write(nntc_text_stream *stream, nntc_string bytes, bool is_last, const char **piece) {
  NNTC_TRY(nntc_buffer_append(&stream->bytes, stream->region, bytes));
  NNTC_TRY(take_characters(stream, is_last));
  size_t end = find_stop_string(stream, false);
  if (end < stream->text.count) {
    stream->has_stopped = true;
    stream->text.count = end;
    stream->text.items[end] = '\0';
  } else if (!is_last) {
    end = find_stop_string(stream, true);
  }
  stream->piece.count = 0;
  NNTC_TRY(nntc_buffer_append(&stream->piece, stream->region,
                              nntc_substring(nntc_buffer_string(&stream->text), stream->released, end)));
  stream->released = end;
  *piece = stream->piece.items;
  return NNTC_OK;
}

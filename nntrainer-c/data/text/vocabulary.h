/* The tokens of a tokenizer, by id and by their bytes. */
#ifndef NNTC_DATA_TEXT_VOCABULARY_H
#define NNTC_DATA_TEXT_VOCABULARY_H

#include <stdint.h>
#include <string.h>

#include "base/region.h"

/* Bytes that need not end with a null. */
typedef struct {
  const char *at;
  size_t length;
} nntc_string;

static inline nntc_string nntc_string_of(const char *text) { return (nntc_string){text, strlen(text)}; }

static inline nntc_string nntc_substring(nntc_string text, size_t begin, size_t end) {
  return (nntc_string){text.at + begin, end - begin};
}

static inline bool nntc_string_starts_with(nntc_string text, nntc_string start) {
  return text.length >= start.length && (!start.length || memcmp(text.at, start.at, start.length) == 0);
}

typedef NNTC_LIST(char) nntc_string_buffer;
typedef NNTC_LIST(int32_t) nntc_token_ids;

static inline nntc_string nntc_buffer_string(const nntc_string_buffer *buffer) {
  return (nntc_string){buffer->items ? buffer->items : "", buffer->count};
}

/* A null follows the buffer's bytes afterwards. */
nntc_status nntc_buffer_append(nntc_string_buffer *buffer, nntc_region *region, nntc_string text);

enum { NNTC_NO_TOKEN = -1, NNTC_MAX_TOKENS = 1 << 24 };

typedef struct {
  char *bytes;
  size_t used_bytes, byte_capacity, longest;
  struct nntc_token_span {
    uint32_t offset, length;
  } * spans;
  size_t count, capacity; /* The count is one more than the largest id. */
  uint32_t *slots;        /* A hash table of ids plus 1. */
  size_t slot_count;
} nntc_vocabulary;

/* Makes room for ids below `tokens`, whose texts take at most `bytes` together. */
nntc_status nntc_vocabulary_init(nntc_vocabulary *vocabulary, nntc_region *region, size_t tokens, size_t bytes);

/* A token that is not indexed is found only by its id. */
nntc_status nntc_vocabulary_add(nntc_vocabulary *vocabulary, int64_t id, nntc_string token, bool is_indexed);

/* Returns the id, or NNTC_NO_TOKEN. */
int32_t nntc_vocabulary_find(const nntc_vocabulary *vocabulary, nntc_string token);

/* An id without a token gives an empty string. */
nntc_string nntc_vocabulary_token(const nntc_vocabulary *vocabulary, int64_t id);

#endif

#include "nntrainer-c/data/text/vocabulary.h"

#include <inttypes.h>

nntc_status nntc_buffer_append(nntc_string_buffer *buffer, nntc_region *region, nntc_string text) {
  const size_t needed = buffer->count + text.length + 1;
  if (needed > buffer->capacity) NNTC_TRY(NNTC_RESERVE(region, buffer, 2 * needed));
  memcpy(buffer->items + buffer->count, text.at, text.length);
  buffer->count += text.length;
  buffer->items[buffer->count] = '\0';
  return NNTC_OK;
}

nntc_status nntc_vocabulary_init(nntc_vocabulary *vocabulary, nntc_region *region, size_t tokens, size_t bytes) {
  if (tokens > NNTC_MAX_TOKENS || bytes > INT32_MAX) return NNTC_FAIL(NNTC_BAD_DATA, "the vocabulary is too large");
  *vocabulary = (nntc_vocabulary){.byte_capacity = bytes, .capacity = tokens, .slot_count = 2 * tokens + 1};
  vocabulary->bytes = nntc_region_allocate_uncleared(region, bytes + 1, 1);
  vocabulary->spans = NNTC_NEW(region, struct nntc_token_span, tokens + 1);
  vocabulary->slots = NNTC_NEW(region, uint32_t, vocabulary->slot_count);
  return vocabulary->bytes && vocabulary->spans && vocabulary->slots ? NNTC_OK : NNTC_NO_MEMORY;
}

nntc_string nntc_vocabulary_token(const nntc_vocabulary *vocabulary, int64_t id) {
  if (id < 0 || id >= (int64_t)vocabulary->count) return nntc_string_of("");
  return (nntc_string){vocabulary->bytes + vocabulary->spans[id].offset, vocabulary->spans[id].length};
}

/* Returns the token's slot, or the empty one where it belongs. The hash is FNV-1a. */
static uint32_t *find_slot(const nntc_vocabulary *vocabulary, nntc_string token) {
  uint32_t hash = 2166136261U;
  for (size_t i = 0; i < token.length; i++) hash = (hash ^ (uint8_t)token.at[i]) * 16777619U;
  size_t slot = hash % vocabulary->slot_count;
  for (; vocabulary->slots[slot]; slot = (slot + 1) % vocabulary->slot_count) {
    const nntc_string other = nntc_vocabulary_token(vocabulary, vocabulary->slots[slot] - 1);
    if (other.length == token.length && nntc_string_starts_with(other, token)) break;
  }
  return &vocabulary->slots[slot];
}

int32_t nntc_vocabulary_find(const nntc_vocabulary *vocabulary, nntc_string token) {
  return token.length > vocabulary->longest ? NNTC_NO_TOKEN : (int32_t)*find_slot(vocabulary, token) - 1;
}

nntc_status nntc_vocabulary_add(nntc_vocabulary *vocabulary, int64_t id, nntc_string token, bool is_indexed) {
  if (id < 0 || id >= (int64_t)vocabulary->capacity) {
    return NNTC_FAIL(NNTC_BAD_DATA, "the id %" PRId64 " lies outside the vocabulary", id);
  }
  if (vocabulary->spans[id].length) return NNTC_FAIL(NNTC_BAD_DATA, "two tokens have the id %" PRId64, id);
  if (token.length > vocabulary->byte_capacity - vocabulary->used_bytes) {
    return NNTC_FAIL(NNTC_BAD_DATA, "the tokens are longer than was declared");
  }
  if (!token.length) return NNTC_OK;
  memcpy(vocabulary->bytes + vocabulary->used_bytes, token.at, token.length);
  vocabulary->spans[id] = (struct nntc_token_span){(uint32_t)vocabulary->used_bytes, (uint32_t)token.length};
  vocabulary->used_bytes += token.length;
  if ((size_t)id >= vocabulary->count) vocabulary->count = (size_t)id + 1;
  if (token.length > vocabulary->longest) vocabulary->longest = token.length;
  if (is_indexed) *find_slot(vocabulary, token) = (uint32_t)id + 1;
  return NNTC_OK;
}

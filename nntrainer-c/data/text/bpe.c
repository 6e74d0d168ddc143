#include "nntrainer-c/data/text/bpe.h"

struct nntc_merge {
  int32_t left, right, result;
};

/* Returns the byte that the character at `*at` spells, or -1. The 68 unprintable bytes are spelled from U+0100 on. */
static int next_byte(const char *text, size_t length, size_t *at) {
  int code = (uint8_t)text[(*at)++];
  if (code < 0x80) return code > ' ' && code < 0x7f ? code : -1;
  if (code < 0xc2 || code > 0xc5 || *at == length) return -1;
  code = (code & 0x1f) << 6 | (text[(*at)++] & 0x3f);
  if (code < 0x100) return code > 0xa0 && code != 0xad ? code : -1;
  if (code <= 0x120) return code - 0x100;
  if (code <= 0x142) return code - 0x121 + 0x7f;
  return code == 0x143 ? 0xad : -1;
}

bool nntc_bpe_unspell(char *text, size_t *length) {
  for (size_t at = 0; at < *length;) {
    if (next_byte(text, *length, &at) < 0) return false;
  }
  size_t count = 0;
  for (size_t at = 0; at < *length; count++) text[count] = (char)next_byte(text, *length, &at);
  *length = count;
  return true;
}

nntc_status nntc_bpe_init(nntc_bpe *bpe, nntc_region *region, const nntc_vocabulary *vocabulary, size_t merges,
                          int32_t unknown) {
  if (merges > NNTC_MAX_TOKENS) return NNTC_FAIL(NNTC_BAD_DATA, "there are too many merges");
  *bpe = (nntc_bpe){.capacity = merges, .slot_count = merges + merges / 2 + 1};
  for (int i = 0; i < 256; i++) {
    const char byte = (char)i;
    const int32_t id = nntc_vocabulary_find(vocabulary, (nntc_string){&byte, 1});
    bpe->byte_tokens[i] = id == NNTC_NO_TOKEN ? unknown : id;
  }
  bpe->merges = nntc_region_allocate_uncleared(region, merges + 1, sizeof *bpe->merges);
  bpe->slots = NNTC_NEW(region, uint32_t, bpe->slot_count);
  return bpe->merges && bpe->slots ? NNTC_OK : NNTC_NO_MEMORY;
}

/* Returns the pair's slot, or the empty one where it belongs. */
static uint32_t *find_slot(const nntc_bpe *bpe, int32_t left, int32_t right) {
  const uint64_t pair = (uint64_t)left << 32 | (uint32_t)right;
  size_t slot = (size_t)(pair * 0x9e3779b97f4a7c15U >> 32) % bpe->slot_count;
  for (; bpe->slots[slot]; slot = (slot + 1) % bpe->slot_count) {
    const struct nntc_merge *merge = &bpe->merges[bpe->slots[slot] - 1];
    if (merge->left == left && merge->right == right) break;
  }
  return &bpe->slots[slot];
}

nntc_status nntc_bpe_add_merge(nntc_bpe *bpe, const nntc_vocabulary *vocabulary, char *text, size_t length) {
  char *space = memchr(text, ' ', length);
  size_t split = space ? (size_t)(space - text) : 0, rest = space ? length - split - 1 : 0;
  if (!space || !nntc_bpe_unspell(text, &split) || !nntc_bpe_unspell(space + 1, &rest)) {
    return NNTC_FAIL(NNTC_BAD_DATA, "merge %zu is not a pair of byte-level tokens", bpe->count + 1);
  }
  memmove(text + split, space + 1, rest);
  const nntc_string token = {text, split + rest};
  const struct nntc_merge merge = {nntc_vocabulary_find(vocabulary, nntc_substring(token, 0, split)),
                                   nntc_vocabulary_find(vocabulary, nntc_substring(token, split, token.length)),
                                   nntc_vocabulary_find(vocabulary, token)};
  if (bpe->count == bpe->capacity) return NNTC_FAIL(NNTC_BAD_DATA, "there are more merges than were declared");
  if (merge.left < 0 || merge.right < 0 || merge.result < 0) {
    return NNTC_FAIL(NNTC_BAD_DATA, "merge %zu needs a token that is not in the vocabulary", bpe->count + 1);
  }
  bpe->merges[bpe->count++] = merge;
  *find_slot(bpe, merge.left, merge.right) = (uint32_t)bpe->count;
  return NNTC_OK;
}

/* A node of a doubly linked list, whose ends are -1. One that was merged into its predecessor has NNTC_NO_TOKEN. */
typedef struct {
  int32_t id, previous, next;
} symbol;

/* A binary min-heap of candidate merges, each with its rank above the position of its left symbol. */
typedef struct {
  uint64_t *keys;
  size_t count;
} merge_heap;

static void offer_pair(const nntc_bpe *bpe, const symbol *symbols, int32_t left, merge_heap *heap) {
  if (left < 0 || symbols[left].next < 0) return;
  const uint32_t slot = *find_slot(bpe, symbols[left].id, symbols[symbols[left].next].id);
  if (!slot) return;
  const uint64_t key = (uint64_t)(slot - 1) << 32 | (uint32_t)left;
  size_t at = heap->count++;
  for (; at && heap->keys[(at - 1) / 2] > key; at = (at - 1) / 2) heap->keys[at] = heap->keys[(at - 1) / 2];
  heap->keys[at] = key;
}

static uint64_t pop(merge_heap *heap) {
  const uint64_t least = heap->keys[0], last = heap->keys[--heap->count];
  size_t at = 0;
  for (size_t child = 1; child < heap->count; child = 2 * at + 1) {
    child += child + 1 < heap->count && heap->keys[child + 1] < heap->keys[child];
    if (last <= heap->keys[child]) break;
    heap->keys[at] = heap->keys[child];
    at = child;
  }
  heap->keys[at] = last;
  return least;
}

nntc_status nntc_bpe_encode(const nntc_bpe *bpe, nntc_string word, nntc_workspace *scratch, nntc_region *region,
                            nntc_token_ids *ids) {
  /* Each merge takes one candidate and offers at most two, so there are never more than two for each byte. */
  merge_heap heap = {nntc_workspace_reserve(scratch, word.length * (2 * sizeof(uint64_t) + sizeof(symbol)))};
  if (!heap.keys) return NNTC_NO_MEMORY;
  symbol *symbols = (symbol *)(heap.keys + 2 * word.length);
  int32_t count = 0;
  for (size_t i = 0; i < word.length; i++) {
    symbols[count] = (symbol){bpe->byte_tokens[(uint8_t)word.at[i]], count - 1, count + 1};
    count += symbols[count].id != NNTC_NO_TOKEN;
  }
  if (!count) return NNTC_OK;
  symbols[count - 1].next = -1;
  for (int32_t i = 0; i < count; i++) offer_pair(bpe, symbols, i, &heap);

  while (heap.count) {
    const uint64_t key = pop(&heap);
    const struct nntc_merge *merge = &bpe->merges[key >> 32];
    const int32_t at = (int32_t)(key & INT32_MAX);
    symbol *left = &symbols[at];
    if (left->id != merge->left || left->next < 0 || symbols[left->next].id != merge->right) continue;
    symbols[left->next].id = NNTC_NO_TOKEN;
    left->id = merge->result;
    left->next = symbols[left->next].next;
    if (left->next >= 0) symbols[left->next].previous = at;
    offer_pair(bpe, symbols, left->previous, &heap);
    offer_pair(bpe, symbols, at, &heap);
  }
  for (int32_t at = 0; at >= 0; at = symbols[at].next) NNTC_TRY(NNTC_APPEND_FREEING(region, ids, symbols[at].id));
  return NNTC_OK;
}

/* Byte-level byte-pair encoding. */
#ifndef NNTC_DATA_TEXT_BPE_H
#define NNTC_DATA_TEXT_BPE_H

#include "nntrainer-c/data/text/vocabulary.h"

typedef struct {
  struct nntc_merge *merges; /* By rank. */
  size_t count, capacity;
  uint32_t *slots; /* A hash table of ranks plus 1. */
  size_t slot_count;
  int32_t byte_tokens[256];
} nntc_bpe;

/* Files spell each byte of a token as a printable character, as GPT-2 does. This turns them into bytes, in place. It
 * returns false, and changes nothing, if the text has any other character. */
bool nntc_bpe_unspell(char *text, size_t *length);

/* The vocabulary must be complete. A byte that it lacks becomes `unknown`, or is dropped if that is NNTC_NO_TOKEN. */
nntc_status nntc_bpe_init(nntc_bpe *bpe, nntc_region *region, const nntc_vocabulary *vocabulary, size_t merges,
                          int32_t unknown);

/* Adds the merge of the next rank, from two spelled tokens with a space between them. It overwrites the text. */
nntc_status nntc_bpe_add_merge(nntc_bpe *bpe, const nntc_vocabulary *vocabulary, char *text, size_t length);

/* Appends the tokens of a word, in O(n log n) time. */
nntc_status nntc_bpe_encode(const nntc_bpe *bpe, nntc_string word, nntc_workspace *scratch, nntc_region *region,
                            nntc_token_ids *ids);

#endif

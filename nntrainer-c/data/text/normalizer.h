/* What a tokenizer does to text before it splits it: BERT's rules, or Unicode's form NFC. */
#ifndef NNTC_DATA_TEXT_NORMALIZER_H
#define NNTC_DATA_TEXT_NORMALIZER_H

#include "nntrainer-c/data/text/vocabulary.h"

/* Normalizing multiplies the bytes of a text by at most this. */
enum { NNTC_MAX_NORMALIZED_GROWTH = 4 };

typedef struct {
  bool cleans; /* It drops control characters, and turns white space into spaces. */
  bool isolates_ideographs, strips_accents, lowercases;
  bool composes; /* To NFC. */
} nntc_normalizer;

static inline bool nntc_normalizer_is_identity(const nntc_normalizer *n) {
  return !n->cleans && !n->isolates_ideographs && !n->strips_accents && !n->lowercases && !n->composes;
}

/* Returns the length in bytes of the longest prefix that is valid UTF-8, which may hold nulls. */
size_t nntc_valid_utf8_bytes(nntc_string text);

/* These take valid UTF-8, and cut off Unicode's white space. */
nntc_string nntc_trim_start(nntc_string text);
nntc_string nntc_trim_end(nntc_string text);

/* The text must be valid UTF-8. The result is the text itself, or lies in the region. */
nntc_status nntc_normalizer_apply(const nntc_normalizer *normalizer, nntc_string text, nntc_region *region,
                                  nntc_string *result);

#endif

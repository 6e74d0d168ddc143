/* Turns text into token ids and back, as Hugging Face's tokenizers do. A reader of some format fills in the parts. */
#ifndef NNTC_DATA_TEXT_TOKENIZER_H
#define NNTC_DATA_TEXT_TOKENIZER_H

#include "nntrainer-c/data/text/bpe.h"
#include "nntrainer-c/data/text/normalizer.h"

enum { NNTC_MAX_SPLIT_RULES = 8, NNTC_MAX_TEXT_BYTES = 1 << 26 };

extern const char nntc_gpt2_pattern[], nntc_bert_pattern[];

/* A token that is matched whole, before the text is split into words. */
typedef struct {
  nntc_string content;
  int32_t id;
  bool is_special;
  bool is_normalized;             /* It is looked for in the normalized text. */
  bool strips_left, strips_right; /* It takes the white space on that side with it. */
} nntc_added_token;

/* Start one with {.region.context = context}. It holds scratch memory, so one thread at a time may use it. */
typedef struct {
  nntc_region region;
  nntc_workspace scratch;
  nntc_vocabulary vocabulary;
  size_t model_tokens; /* The size of the vocabulary without the added tokens. */
  NNTC_LIST(nntc_added_token) added;
  bool starts_added_token[256];
  nntc_normalizer normalizer;

  struct nntc_split_rule *rules[NNTC_MAX_SPLIT_RULES];
  size_t rule_count;
  bool adds_prefix_space; /* To each piece that the first `rules_before_space` rules give. */
  size_t rules_before_space;

  bool is_wordpiece; /* Otherwise it is byte-level BPE. */
  nntc_bpe bpe;
  bool ignores_merges; /* For a word that is a token. */
  nntc_string subword_prefix;
  size_t max_word_characters;
  int32_t unknown;
  bool cleans_up_spaces; /* In decoded text, before punctuation and contractions. */

  nntc_token_ids prefix, suffix; /* What goes around a whole sample, such as [CLS] and [SEP]. */

  /* A tokenizer has its settings either in the files beside `path` or in the bundle, or in the last two fields. */
  const char *path;
  const struct nntc_bundle *bundle; /* Null unless it came from one. */
  const char *chat_template;        /* The source of a Jinja template, or null. */
  nntc_token_ids eos;               /* The end-of-sequence token, and then any others that end an answer. */
} nntc_tokenizer;

void nntc_tokenizer_release(nntc_tokenizer *tokenizer);

/* Each rule splits the pieces of the one before into its matches and, if it keeps them, the gaps between those. */
nntc_status nntc_tokenizer_add_rule(nntc_tokenizer *tokenizer, const char *pattern, bool keeps_gaps);

/* The normalizer and the vocabulary must be set. The content is copied. */
nntc_status nntc_tokenizer_add_token(nntc_tokenizer *tokenizer, nntc_added_token token);

/* Returns the id of the added token with this content, or NNTC_NO_TOKEN. */
int32_t nntc_tokenizer_find_added(const nntc_tokenizer *tokenizer, nntc_string content);

/* Appends the ids of the text, without the prefix and the suffix. Special tokens are recognized only where all their
 * bytes are nonzero in `is_markup`, which is as long as the text, or null. Elsewhere they are plain text. */
nntc_status nntc_tokenize(nntc_tokenizer *tokenizer, nntc_string text, const char *is_markup, nntc_region *region,
                          nntc_token_ids *ids);

/* Appends the text of the tokens. With byte-level BPE that may end within a character. */
nntc_status nntc_detokenize(const nntc_tokenizer *tokenizer, const int32_t *ids, size_t count, nntc_region *region,
                            nntc_string_buffer *text);

#endif

#include "nntrainer-c/data/text/tokenizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/sizes.h"

#define BERT_PUNCTUATION "\\p{P}!-/:-@\\[-`{-~"

const char nntc_gpt2_pattern[] = "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+";
const char nntc_bert_pattern[] = "[" BERT_PUNCTUATION "]|[^\\s" BERT_PUNCTUATION "]+";

struct nntc_split_rule {
  pcre2_general_context *memory;
  pcre2_code *code;
  pcre2_match_data *match;
  bool keeps_gaps;
};

void nntc_tokenizer_release(nntc_tokenizer *tokenizer) {
  for (size_t i = 0; i < tokenizer->rule_count; i++) {
    pcre2_match_data_free(tokenizer->rules[i]->match);
    pcre2_code_free(tokenizer->rules[i]->code);
    pcre2_general_context_free(tokenizer->rules[i]->memory);
  }
  if (tokenizer->scratch.context) nntc_workspace_release(&tokenizer->scratch);
  nntc_region_release(&tokenizer->region);
  *tokenizer = (nntc_tokenizer){.region = tokenizer->region};
}

static void *allocate_for_pcre2(size_t bytes, void *context) { return nntc_allocate(context, bytes); }

static void release_for_pcre2(void *block, void *context) {
  if (block) nntc_release(context, block);
}

/* PCRE2's \s also matches U+180E, which Unicode and Oniguruma no longer count as white space. */
static nntc_status translate_pattern(const char *pattern, nntc_region *region, nntc_string_buffer *translated) {
  for (const char *at = pattern; *at;) {
    nntc_string piece = {at, at[0] == '\\' && at[1] ? 2 : 1};
    at += piece.length;
    if (piece.length == 2 && piece.at[1] == 's') {
      piece = nntc_string_of("\\p{White_Space}");
    } else if (piece.length == 2 && piece.at[1] == 'S') {
      piece = nntc_string_of("\\P{White_Space}");
    }
    NNTC_TRY(nntc_buffer_append(translated, region, piece));
  }
  return NNTC_OK;
}

static nntc_status fail_pattern(int error) {
  if (error == PCRE2_ERROR_NOMEMORY || error == PCRE2_ERROR_HEAP_FAILED) return NNTC_NO_MEMORY;
  PCRE2_UCHAR message[128] = {0};
  (void)pcre2_get_error_message(error, message, sizeof message);
  return NNTC_FAIL(NNTC_BAD_DATA, "the tokenizer's pattern: %s", (const char *)message);
}

nntc_status nntc_tokenizer_add_rule(nntc_tokenizer *tokenizer, const char *pattern, bool keeps_gaps) {
  if (tokenizer->rule_count == NNTC_MAX_SPLIT_RULES) {
    return NNTC_FAIL(NNTC_BAD_DATA, "at most %d patterns are supported", NNTC_MAX_SPLIT_RULES);
  }
  nntc_string_buffer buffer = {0};
  NNTC_TRY(translate_pattern(pattern, &tokenizer->region, &buffer));
  struct nntc_split_rule *rule = NNTC_NEW(&tokenizer->region, struct nntc_split_rule, 1);
  if (!rule) return NNTC_NO_MEMORY;
  tokenizer->rules[tokenizer->rule_count++] = rule;
  rule->keeps_gaps = keeps_gaps;
  rule->memory = pcre2_general_context_create(allocate_for_pcre2, release_for_pcre2, (void *)tokenizer->region.context);
  pcre2_compile_context *compiler = rule->memory ? pcre2_compile_context_create(rule->memory) : NULL;
  if (!compiler) return NNTC_NO_MEMORY;
  const nntc_string translated = nntc_buffer_string(&buffer);
  int error;
  rule->code = pcre2_compile((PCRE2_SPTR)translated.at, translated.length,
                             PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &error,
                             &(PCRE2_SIZE){0}, compiler);
  pcre2_compile_context_free(compiler);
  if (!rule->code) return fail_pattern(error);
  rule->match = pcre2_match_data_create(1, rule->memory);
  return rule->match ? NNTC_OK : NNTC_NO_MEMORY;
}

nntc_status nntc_tokenizer_add_token(nntc_tokenizer *tokenizer, nntc_added_token token) {
  if (nntc_valid_utf8_bytes(token.content) < token.content.length) {
    return NNTC_FAIL(NNTC_BAD_DATA, "an added token is not UTF-8");
  }
  token.content.at = nntc_region_text(&tokenizer->region, token.content.at, token.content.length);
  if (!token.content.at) return NNTC_NO_MEMORY;
  token.is_normalized &= !token.is_special; /* Markup is known by its position, which normalizing would change. */
  if (token.is_normalized) {
    NNTC_TRY(nntc_normalizer_apply(&tokenizer->normalizer, token.content, &tokenizer->region, &token.content));
  }
  if (!token.content.length) return NNTC_OK;
  if (!nntc_vocabulary_token(&tokenizer->vocabulary, token.id).length) {
    NNTC_TRY(nntc_vocabulary_add(&tokenizer->vocabulary, token.id, token.content, false));
  }
  tokenizer->starts_added_token[(uint8_t)token.content.at[0]] = true;
  return NNTC_APPEND_FREEING(&tokenizer->region, &tokenizer->added, token);
}

/* Returns the longest added token with which the text starts, or null. */
static const nntc_added_token *match_added(const nntc_tokenizer *tokenizer, nntc_string text, bool is_normalized) {
  const nntc_added_token *longest = NULL;
  if (!text.length || !tokenizer->starts_added_token[(uint8_t)text.at[0]]) return NULL;
  for (size_t i = 0; i < tokenizer->added.count; i++) {
    const nntc_added_token *token = &tokenizer->added.items[i];
    if (token->is_normalized != is_normalized || !nntc_string_starts_with(text, token->content)) continue;
    if (!longest || token->content.length > longest->content.length) longest = token;
  }
  return longest;
}

int32_t nntc_tokenizer_find_added(const nntc_tokenizer *tokenizer, nntc_string content) {
  const nntc_added_token *token = match_added(tokenizer, content, false);
  return token && token->content.length == content.length ? token->id : NNTC_NO_TOKEN;
}

/* One call of nntc_tokenize. */
typedef struct {
  nntc_tokenizer *tokenizer;
  nntc_region work, *region;
  nntc_token_ids *ids;
} encoder;

static nntc_status emit(encoder *e, int32_t id) { return NNTC_APPEND_FREEING(e->region, e->ids, id); }

/* Takes the longest token at each position. A word that cannot be covered so is unknown as a whole. */
static nntc_status encode_wordpiece(encoder *e, nntc_string word) {
  nntc_tokenizer *t = e->tokenizer;
  size_t characters = 0;
  for (size_t i = 0; i < word.length; i++) characters += (word.at[i] & 0xc0) != 0x80;
  if (characters > t->max_word_characters) return emit(e, t->unknown);
  char *candidate = nntc_workspace_reserve(&t->scratch, t->subword_prefix.length + t->vocabulary.longest + 1);
  if (!candidate) return NNTC_NO_MEMORY;
  const size_t first = e->ids->count;
  for (size_t at = 0; at < word.length;) {
    const size_t prefix = at ? t->subword_prefix.length : 0;
    size_t length = word.length - at < t->vocabulary.longest ? word.length - at : t->vocabulary.longest;
    memcpy(candidate, t->subword_prefix.at, prefix);
    memcpy(candidate + prefix, word.at + at, length);
    int32_t id = NNTC_NO_TOKEN;
    while (length && (id = nntc_vocabulary_find(&t->vocabulary, (nntc_string){candidate, prefix + length})) < 0) {
      length--;
    }
    if (id == NNTC_NO_TOKEN) {
      e->ids->count = first;
      return emit(e, t->unknown);
    }
    NNTC_TRY(emit(e, id));
    at += length;
  }
  return NNTC_OK;
}

static nntc_status encode_word(encoder *e, nntc_string word) {
  nntc_tokenizer *t = e->tokenizer;
  if (t->is_wordpiece) return encode_wordpiece(e, word);
  const int32_t whole = t->ignores_merges ? nntc_vocabulary_find(&t->vocabulary, word) : NNTC_NO_TOKEN;
  return whole == NNTC_NO_TOKEN ? nntc_bpe_encode(&t->bpe, word, &t->scratch, e->region, e->ids) : emit(e, whole);
}

/* Applies the rules from this index on. */
static nntc_status split_words(encoder *e, nntc_string text, size_t index) {
  const nntc_tokenizer *t = e->tokenizer;
  if (!text.length) return NNTC_OK;
  if (t->adds_prefix_space && index == t->rules_before_space && text.at[0] != ' ') {
    char *spaced = nntc_region_allocate_uncleared(&e->work, text.length + 1, 1);
    if (!spaced) return NNTC_NO_MEMORY;
    spaced[0] = ' ';
    memcpy(spaced + 1, text.at, text.length);
    text = (nntc_string){spaced, text.length + 1};
  }
  if (index == t->rule_count) return encode_word(e, text);
  const struct nntc_split_rule *rule = t->rules[index];
  for (size_t at = 0; at < text.length;) {
    const int result = pcre2_match(rule->code, (PCRE2_SPTR)text.at, text.length, at,
                                   PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, rule->match, NULL);
    if (result < 0 && result != PCRE2_ERROR_NOMATCH) return fail_pattern(result);
    const PCRE2_SIZE *found = pcre2_get_ovector_pointer(rule->match);
    const size_t begin = result < 0 ? text.length : found[0], end = result < 0 ? text.length : found[1];
    if (rule->keeps_gaps) NNTC_TRY(split_words(e, nntc_substring(text, at, begin), index + 1));
    NNTC_TRY(split_words(e, nntc_substring(text, begin, end), index + 1));
    at = end;
  }
  return NNTC_OK;
}

static nntc_status split_added(encoder *e, nntc_string text, const char *is_markup, bool is_normalized);

static nntc_status encode_between_added(encoder *e, nntc_string text, bool is_normalized) {
  if (is_normalized || !text.length) return split_words(e, text, 0);
  NNTC_TRY(nntc_normalizer_apply(&e->tokenizer->normalizer, text, &e->work, &text));
  return split_added(e, text, NULL, true);
}

static nntc_status split_added(encoder *e, nntc_string text, const char *is_markup, bool is_normalized) {
  size_t begin = 0;
  for (size_t at = 0; at < text.length;) {
    const nntc_added_token *token = match_added(e->tokenizer, nntc_substring(text, at, text.length), is_normalized);
    const size_t start = at;
    at += token ? token->content.length : 1;
    if (!token || (token->is_special && (!is_markup || memchr(is_markup + start, 0, at - start)))) continue;
    const nntc_string before = nntc_substring(text, begin, start);
    NNTC_TRY(encode_between_added(e, token->strips_left ? nntc_trim_end(before) : before, is_normalized));
    NNTC_TRY(emit(e, token->id));
    if (token->strips_right) at = text.length - nntc_trim_start(nntc_substring(text, at, text.length)).length;
    begin = at;
  }
  return encode_between_added(e, nntc_substring(text, begin, text.length), is_normalized);
}

nntc_status nntc_tokenize(nntc_tokenizer *tokenizer, nntc_string text, const char *is_markup, nntc_region *region,
                          nntc_token_ids *ids) {
  if (text.length > NNTC_MAX_TEXT_BYTES) {
    return NNTC_FAIL(NNTC_BAD_DATA, "a text has at most %d bytes", NNTC_MAX_TEXT_BYTES);
  }
  if (nntc_valid_utf8_bytes(text) < text.length) return NNTC_FAIL(NNTC_BAD_DATA, "the text is not UTF-8");
  tokenizer->scratch.context = tokenizer->region.context;
  encoder e = {tokenizer, {.context = tokenizer->region.context}, region, ids};
  const nntc_status status = split_added(&e, text, is_markup, false);
  nntc_region_release(&e.work);
  return status;
}

static bool follows_without_space(nntc_string token) {
  static const char *const starts[] = {".", "?", "!", ",", "n't", "'m", "'s", "'ve", "'re"};
  for (size_t i = 0; i < NNTC_COUNT(starts); i++) {
    if (nntc_string_starts_with(token, nntc_string_of(starts[i]))) return true;
  }
  return false;
}

nntc_status nntc_detokenize(const nntc_tokenizer *tokenizer, const int32_t *ids, size_t count, nntc_region *region,
                            nntc_string_buffer *text) {
  for (size_t i = 0; i < count; i++) {
    nntc_string token = nntc_vocabulary_token(&tokenizer->vocabulary, ids[i]);
    if (tokenizer->is_wordpiece && i && token.length) {
      if (nntc_string_starts_with(token, tokenizer->subword_prefix)) {
        token = nntc_substring(token, tokenizer->subword_prefix.length, token.length);
      } else if (!tokenizer->cleans_up_spaces || !follows_without_space(token)) {
        NNTC_TRY(nntc_buffer_append(text, region, nntc_string_of(" ")));
      }
    }
    NNTC_TRY(nntc_buffer_append(text, region, token));
  }
  return NNTC_OK;
}

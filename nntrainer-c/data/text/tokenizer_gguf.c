#include "nntrainer-c/data/text/tokenizer_gguf.h"

#include "base/sizes.h"
#include "nntrainer-c/formats/gguf.h"

#define KEY(name) "tokenizer.ggml." name
#define REMEDY "; name a tokenizer.json under the key 'tokenizer'"
#define LLAMA3_PATTERN(digits)                                         \
  "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|" digits \
  "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*"                               \
  "[\\r\\n]+|\\s+(?!\\S)|\\s+"

enum { NORMAL_TOKEN = 1, UNKNOWN_TOKEN, CONTROL_TOKEN, USER_DEFINED_TOKEN, UNUSED_TOKEN };

/* A file only names the rules that its tokenizer.json spelled out. */
typedef struct {
  const char *name, *patterns[2];
  bool composes, ignores_merges, adds_bos;
} pre_tokenizer;

static const pre_tokenizer pre_tokenizers[] = {
    {"gpt-2", {nntc_gpt2_pattern}},
    {"smollm", {"\\p{N}", nntc_gpt2_pattern}},
    {"llama-bpe", {LLAMA3_PATTERN("\\p{N}{1,3}")}, .ignores_merges = true, .adds_bos = true},
    {"llama3", {LLAMA3_PATTERN("\\p{N}{1,3}")}, .ignores_merges = true, .adds_bos = true},
    {"smaug-bpe", {LLAMA3_PATTERN("\\p{N}{1,3}")}},
    {"qwen2", {LLAMA3_PATTERN("\\p{N}")}, .composes = true},
    {"deepseek-r1-qwen", {LLAMA3_PATTERN("\\p{N}")}, .composes = true},
};

typedef struct {
  nntc_tokenizer *tokenizer;
  nntc_region work;
  nntc_workspace text;
  nntc_gguf gguf;
  const pre_tokenizer *rules;
} reader;

static nntc_status read_rules(reader *r) {
  const char *model = NULL, *name = "default";
  NNTC_TRY(nntc_gguf_read_text(&r->gguf, KEY("model"), &r->work, &model));
  NNTC_TRY(nntc_gguf_read_text(&r->gguf, KEY("pre"), &r->work, &name));
  if (!model || strcmp(model, "none") == 0) return NNTC_FAIL(NNTC_BAD_DATA, "it has no tokenizer" REMEDY);
  if (strcmp(model, "gpt2") != 0) {
    return NNTC_FAIL(NNTC_BAD_DATA, KEY("model") " '%s'%s is not supported, only gpt2 (byte-level BPE)", model,
                     strcmp(model, "llama") == 0 ? " (SentencePiece)" : "");
  }
  for (size_t i = 0; i < NNTC_COUNT(pre_tokenizers); i++) {
    if (strcmp(pre_tokenizers[i].name, name) == 0) r->rules = &pre_tokenizers[i];
  }
  if (!r->rules) return NNTC_FAIL(NNTC_BAD_DATA, KEY("pre") " '%s' is not supported" REMEDY, name);
  r->tokenizer->normalizer.composes = r->rules->composes;
  r->tokenizer->ignores_merges = r->rules->ignores_merges;
  r->tokenizer->unknown = NNTC_NO_TOKEN;
  for (size_t i = 0; i < NNTC_COUNT(r->rules->patterns) && r->rules->patterns[i]; i++) {
    NNTC_TRY(nntc_tokenizer_add_rule(r->tokenizer, r->rules->patterns[i], true));
  }
  return NNTC_OK;
}

static nntc_status find_list(const reader *r, const char *key, bool of_text, const nntc_gguf_value **list) {
  *list = nntc_gguf_find(&r->gguf, key);
  if (!*list) return NNTC_FAIL(NNTC_BAD_DATA, "%s is missing", key);
  if ((*list)->is_list && (*list)->is_text == of_text && (*list)->count <= NNTC_MAX_TOKENS) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "%s must be a list of at most %d %s", key, NNTC_MAX_TOKENS,
                   of_text ? "strings" : "numbers");
}

/* Added tokens are written as they are, and the others with a character for each byte. */
static nntc_status add_token(nntc_tokenizer *t, int32_t id, char *text, size_t length, double type) {
  if (type == UNUSED_TOKEN) return NNTC_OK;
  const bool is_special = type == CONTROL_TOKEN || type == UNKNOWN_TOKEN;
  if (!is_special && type != USER_DEFINED_TOKEN) {
    const bool is_indexed = nntc_bpe_unspell(text, &length);
    t->model_tokens = (size_t)id + 1;
    return nntc_vocabulary_add(&t->vocabulary, id, (nntc_string){text, length}, is_indexed);
  }
  /* A merge may give an added token too. */
  const nntc_string content = {text, length};
  const bool is_new = nntc_vocabulary_find(&t->vocabulary, content) == NNTC_NO_TOKEN;
  NNTC_TRY(nntc_vocabulary_add(&t->vocabulary, id, content, is_new && !is_special));
  return nntc_tokenizer_add_token(t, (nntc_added_token){content, id, is_special});
}

static nntc_status read_tokens(reader *r) {
  const nntc_gguf_value *tokens, *types;
  NNTC_TRY(find_list(r, KEY("tokens"), true, &tokens));
  NNTC_TRY(find_list(r, KEY("token_type"), false, &types));
  if (types->count != tokens->count) return NNTC_FAIL(NNTC_BAD_DATA, KEY("token_type") " needs a type for each token");
  const int64_t bytes = tokens->bytes - tokens->count * (int64_t)sizeof(uint64_t);
  NNTC_TRY(nntc_vocabulary_init(&r->tokenizer->vocabulary, &r->tokenizer->region, (size_t)tokens->count,
                                (size_t)nntc_min(bytes, INT32_MAX)));
  nntc_gguf_cursor next_token = {&r->gguf.extent, tokens->offset}, next_type = {&r->gguf.extent, types->offset};
  for (int32_t id = 0; id < tokens->count; id++) {
    char *text;
    size_t length;
    double type;
    NNTC_TRY(nntc_gguf_next_text(&next_token, &r->text, &text, &length));
    NNTC_TRY(nntc_gguf_next_number(&next_type, types->type, &type));
    NNTC_TRY_IN(add_token(r->tokenizer, id, text, length, type), "token %d", (int)id);
  }
  return NNTC_OK;
}

static nntc_status read_merges(reader *r) {
  nntc_tokenizer *t = r->tokenizer;
  const nntc_gguf_value *merges;
  NNTC_TRY(find_list(r, KEY("merges"), true, &merges));
  NNTC_TRY(nntc_bpe_init(&t->bpe, &t->region, &t->vocabulary, (size_t)merges->count, t->unknown));
  nntc_gguf_cursor cursor = {&r->gguf.extent, merges->offset};
  for (int64_t i = 0; i < merges->count; i++) {
    char *text;
    size_t length;
    NNTC_TRY(nntc_gguf_next_text(&cursor, &r->text, &text, &length));
    NNTC_TRY(nntc_bpe_add_merge(&t->bpe, &t->vocabulary, text, length));
  }
  return NNTC_OK;
}

static nntc_status append_token(reader *r, const char *key, nntc_token_ids *ids) {
  int64_t id = NNTC_NO_TOKEN;
  NNTC_TRY(nntc_gguf_read_size(&r->gguf, key, &id));
  if (nntc_vocabulary_token(&r->tokenizer->vocabulary, id).length) {
    return NNTC_APPEND(&r->tokenizer->region, ids, (int32_t)id);
  }
  return NNTC_FAIL(NNTC_BAD_DATA, "%s is %s", key, id < 0 ? "missing" : "not in the vocabulary");
}

/* The file lacks the list of generation_config.json, so the usual end markers are added by their text. */
static nntc_status read_end_tokens(reader *r) {
  static const char *const keys[] = {KEY("eos_token_id"), KEY("eot_token_id"), KEY("eom_token_id")};
  static const char *const markers[] = {"<|im_end|>", "<|endoftext|>", "<|eot_id|>", "<|eom_id|>", "<|end_of_text|>"};
  nntc_tokenizer *t = r->tokenizer;
  for (size_t i = 0; i < NNTC_COUNT(keys); i++) {
    if (nntc_gguf_find(&r->gguf, keys[i])) NNTC_TRY(append_token(r, keys[i], &t->eos));
  }
  for (size_t i = 0; t->eos.count && i < NNTC_COUNT(markers); i++) {
    const int32_t id = nntc_tokenizer_find_added(t, nntc_string_of(markers[i]));
    if (id != NNTC_NO_TOKEN && id != t->eos.items[0]) NNTC_TRY(NNTC_APPEND(&t->region, &t->eos, id));
  }
  return NNTC_OK;
}

static nntc_status read_parts(reader *r) {
  nntc_tokenizer *t = r->tokenizer;
  NNTC_TRY(read_rules(r));
  NNTC_TRY(read_tokens(r));
  NNTC_TRY(read_merges(r));
  int64_t adds_bos = r->rules->adds_bos, adds_eos = 0;
  NNTC_TRY(nntc_gguf_read_size(&r->gguf, KEY("add_bos_token"), &adds_bos));
  NNTC_TRY(nntc_gguf_read_size(&r->gguf, KEY("add_eos_token"), &adds_eos));
  if (adds_bos) NNTC_TRY(append_token(r, KEY("bos_token_id"), &t->prefix));
  if (adds_eos) NNTC_TRY(append_token(r, KEY("eos_token_id"), &t->suffix));
  NNTC_TRY(read_end_tokens(r));
  return nntc_gguf_read_text(&r->gguf, "tokenizer.chat_template", &t->region, &t->chat_template);
}

nntc_status nntc_read_tokenizer_gguf(nntc_tokenizer *tokenizer, const nntc_file *file) {
  const nntc_context *context = tokenizer->region.context;
  reader r = {tokenizer, {.context = context}, {.context = context}};
  nntc_status status = nntc_gguf_open_metadata(file, &r.work, &r.gguf);
  if (status == NNTC_OK) status = read_parts(&r);
  nntc_extent_close(&r.gguf.extent);
  nntc_workspace_release(&r.text);
  nntc_region_release(&r.work);
  return status;
}

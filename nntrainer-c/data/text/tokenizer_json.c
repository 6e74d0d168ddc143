/* A tree of the whole file would take tens of megabytes. So the model's `vocab` and `merges` are streamed from the
 * file, and only the rest, the outline, is parsed as a tree. */
#include "nntrainer-c/data/text/tokenizer_json.h"

#include <inttypes.h>

#include "base/text.h"
#include "nntrainer-c/data/text/byte_reader.h"
#include "nntrainer-c/formats/json.h"

enum { MAX_OUTLINE_BYTES = 8 << 20, MAX_STRING_BYTES = 1 << 20, MAX_UNUSED_IDS = 1024 };

/* A value that the outline leaves out. */
typedef struct {
  int64_t begin, string_bytes;
  size_t entries; /* An upper bound. */
} streamed_value;

typedef struct {
  nntc_tokenizer *tokenizer;
  nntc_region work;
  nntc_byte_reader file;
  nntc_string_buffer string; /* The one that was read last. */
  streamed_value vocab, merges;
  bool is_byte_level, has_template;
} reader;

static nntc_status fail_syntax(const reader *r, const char *expected) {
  NNTC_TRY(r->file.status);
  return NNTC_FAIL(NNTC_BAD_DATA, "it is not a tokenizer in JSON: %s is expected at byte %" PRId64, expected,
                   r->file.at);
}

static int peek_after_space(reader *r) {
  while (nntc_is_space((char)nntc_peek_byte(&r->file))) r->file.at++;
  return nntc_peek_byte(&r->file);
}

static bool accept(reader *r, char wanted) {
  if (peek_after_space(r) != wanted) return false;
  r->file.at++;
  return true;
}

/* Appends a string as it is written, with its quotes. */
static nntc_status copy_string(reader *r, nntc_string_buffer *to) {
  if (peek_after_space(r) != '"') return fail_syntax(r, "a string");
  bool is_escaped = false;
  for (size_t count = 0; count < MAX_STRING_BYTES; count++) {
    const int byte = nntc_take_byte(&r->file);
    if (byte < ' ') break;
    NNTC_TRY(nntc_buffer_append(to, &r->work, (nntc_string){&(char){(char)byte}, 1}));
    if (count && byte == '"' && !is_escaped) return NNTC_OK;
    is_escaped = !is_escaped && byte == '\\';
  }
  return fail_syntax(r, "the end of a string");
}

/* Appends the value of a string to r->string. */
static nntc_status read_string(reader *r) {
  const size_t begin = r->string.count;
  NNTC_TRY(copy_string(r, &r->string));
  char *written = r->string.items + begin;
  const size_t length = r->string.count - begin;
  json_t *value = NULL;
  if (memchr(written, '\\', length)) NNTC_TRY(nntc_json_parse(written, length, &value));
  r->string.count = begin + (value ? json_string_length(value) : length - 2);
  memmove(written, value ? json_string_value(value) : written + 1, r->string.count - begin);
  json_decref(value);
  return NNTC_OK;
}

/* Skips an object or an array, and measures it. */
static nntc_status skip_value(reader *r, streamed_value *value) {
  *value = (streamed_value){r->file.at, .entries = 1};
  int64_t depth = 0;
  do {
    const int byte = peek_after_space(r);
    if (byte == NNTC_END_OF_FILE) return fail_syntax(r, "a closing bracket");
    if (byte == '"') {
      r->string.count = 0;
      NNTC_TRY(copy_string(r, &r->string));
      value->string_bytes += (int64_t)r->string.count - 2;
      continue;
    }
    r->file.at++;
    depth += (byte == '{' || byte == '[') - (byte == '}' || byte == ']');
    value->entries += byte == ',' && depth == 1;
  } while (depth);
  return NNTC_OK;
}

static bool ends_with(const nntc_string_buffer *text, const char *end) {
  return text->count >= strlen(end) && strcmp(text->items + text->count - strlen(end), end) == 0;
}

/* The outline has null in place of the streamed values. */
static nntc_status read_outline(reader *r, json_t **root) {
  nntc_string_buffer outline = {0};
  int64_t depth = 0;
  bool is_in_model = false;
  for (int byte; (byte = peek_after_space(r)) != NNTC_END_OF_FILE;) {
    const bool opens = byte == '{' || byte == '[';
    if (outline.count > MAX_OUTLINE_BYTES) return NNTC_FAIL(NNTC_BAD_DATA, "it is too large for a tokenizer");
    if (opens && depth == 1) is_in_model = ends_with(&outline, "\"model\":");
    const bool is_member = opens && depth == 2 && is_in_model,
               is_vocab = is_member && ends_with(&outline, "\"vocab\":");
    if (is_vocab || (is_member && ends_with(&outline, "\"merges\":"))) {
      NNTC_TRY(skip_value(r, is_vocab ? &r->vocab : &r->merges));
      NNTC_TRY(nntc_buffer_append(&outline, &r->work, nntc_string_of("null")));
    } else if (byte == '"') {
      NNTC_TRY(copy_string(r, &outline));
    } else {
      r->file.at++;
      depth += opens - (byte == '}' || byte == ']');
      NNTC_TRY(nntc_buffer_append(&outline, &r->work, (nntc_string){&(char){(char)byte}, 1}));
    }
  }
  NNTC_TRY(r->file.status);
  NNTC_TRY_IN(nntc_json_parse(nntc_buffer_string(&outline).at, outline.count, root), "it is not JSON");
  return NNTC_OK;
}

static nntc_status read_vocab(reader *r) {
  r->file.at = r->vocab.begin;
  if (!accept(r, '{')) return fail_syntax(r, "an object of tokens");
  do {
    r->string.count = 0;
    NNTC_TRY(read_string(r));
    if (!accept(r, ':') || !nntc_is_digit((char)peek_after_space(r))) return fail_syntax(r, "an id");
    int64_t id = 0;
    while (id <= NNTC_MAX_TOKENS && nntc_is_digit((char)nntc_peek_byte(&r->file))) {
      id = 10 * id + nntc_take_byte(&r->file) - '0';
    }
    const bool is_indexed = r->tokenizer->is_wordpiece || nntc_bpe_unspell(r->string.items, &r->string.count);
    NNTC_TRY(nntc_vocabulary_add(&r->tokenizer->vocabulary, id, nntc_buffer_string(&r->string), is_indexed));
  } while (accept(r, ','));
  return accept(r, '}') ? NNTC_OK : fail_syntax(r, "a comma");
}

/* A merge is written as "a b" or as ["a", "b"]. */
static nntc_status read_merge(reader *r) {
  const bool is_pair = accept(r, '[');
  r->string.count = 0;
  NNTC_TRY(read_string(r));
  if (is_pair) {
    if (!accept(r, ',')) return fail_syntax(r, "a pair of tokens");
    NNTC_TRY(nntc_buffer_append(&r->string, &r->work, nntc_string_of(" ")));
    NNTC_TRY(read_string(r));
    if (!accept(r, ']')) return fail_syntax(r, "a pair of tokens");
  }
  return nntc_bpe_add_merge(&r->tokenizer->bpe, &r->tokenizer->vocabulary, r->string.items, r->string.count);
}

static nntc_status read_merges(reader *r) {
  nntc_tokenizer *t = r->tokenizer;
  NNTC_TRY(nntc_bpe_init(&t->bpe, &t->region, &t->vocabulary, r->merges.entries, t->unknown));
  r->file.at = r->merges.begin;
  if (!accept(r, '[')) return fail_syntax(r, "a list of merges");
  if (accept(r, ']')) return NNTC_OK;
  do NNTC_TRY(read_merge(r));
  while (accept(r, ','));
  return accept(r, ']') ? NNTC_OK : fail_syntax(r, "a comma");
}

/* Gives "" for a member that is missing or no string. */
static const char *text_of(const json_t *object, const char *key) {
  const char *text = json_string_value(json_object_get(object, key));
  return text ? text : "";
}

static bool flag_of(const json_t *object, const char *key, bool by_default) {
  const json_t *value = json_object_get(object, key);
  return json_is_boolean(value) ? json_is_true(value) : by_default;
}

static bool has_type(const json_t *component, const char *type) {
  return strcmp(text_of(component, "type"), type) == 0;
}

static nntc_status refuse(const char *what) { return NNTC_FAIL(NNTC_BAD_DATA, "'%s' is not supported", what); }

typedef nntc_status component_reader(reader *r, const json_t *component);

/* Reads a component that may be null, or a Sequence whose members are listed under `members`. */
static nntc_status read_component(reader *r, const json_t *component, const char *members, component_reader *read) {
  if (!component || json_is_null(component)) return NNTC_OK;
  if (!has_type(component, "Sequence")) return read(r, component);
  const json_t *list = json_object_get(component, members);
  if (!json_is_array(list)) return NNTC_FAIL(NNTC_BAD_DATA, "a Sequence needs '%s'", members);
  for (size_t i = 0; i < json_array_size(list); i++) NNTC_TRY(read(r, json_array_get(list, i)));
  return NNTC_OK;
}

static nntc_status read_normalizer(reader *r, const json_t *component) {
  nntc_normalizer *n = &r->tokenizer->normalizer;
  const bool is_nfc = has_type(component, "NFC");
  if (!is_nfc && !has_type(component, "BertNormalizer")) return refuse(text_of(component, "type"));
  if (!nntc_normalizer_is_identity(n)) return NNTC_FAIL(NNTC_BAD_DATA, "a Sequence of several is not supported");
  n->composes = is_nfc;
  if (is_nfc) return NNTC_OK;
  n->cleans = flag_of(component, "clean_text", true);
  n->isolates_ideographs = flag_of(component, "handle_chinese_chars", true);
  n->lowercases = flag_of(component, "lowercase", true);
  n->strips_accents = flag_of(component, "strip_accents", n->lowercases);
  return NNTC_OK;
}

static nntc_status read_split(reader *r, const json_t *component) {
  const char *pattern = text_of(json_object_get(component, "pattern"), "Regex");
  const char *behavior = text_of(component, "behavior");
  const bool keeps_gaps = strcmp(behavior, "Isolated") == 0;
  if (!*pattern) return NNTC_FAIL(NNTC_BAD_DATA, "a Split without a Regex is not supported");
  if (!keeps_gaps && (strcmp(behavior, "Removed") != 0 || !flag_of(component, "invert", false))) {
    return NNTC_FAIL(NNTC_BAD_DATA, "a Split with the behavior '%s' is not supported", behavior);
  }
  return nntc_tokenizer_add_rule(r->tokenizer, pattern, keeps_gaps);
}

static nntc_status read_pre_tokenizer(reader *r, const json_t *component) {
  nntc_tokenizer *t = r->tokenizer;
  if (r->is_byte_level) {
    return NNTC_FAIL(NNTC_BAD_DATA, "'%s' after ByteLevel is not supported", text_of(component, "type"));
  }
  if (has_type(component, "BertPreTokenizer")) return nntc_tokenizer_add_rule(t, nntc_bert_pattern, false);
  if (has_type(component, "Split")) return read_split(r, component);
  if (has_type(component, "Digits")) {
    return nntc_tokenizer_add_rule(t, flag_of(component, "individual_digits", false) ? "\\p{N}" : "\\p{N}+", true);
  }
  if (!has_type(component, "ByteLevel")) return refuse(text_of(component, "type"));
  r->is_byte_level = true;
  t->adds_prefix_space = flag_of(component, "add_prefix_space", true);
  t->rules_before_space = t->rule_count;
  return flag_of(component, "use_regex", true) ? nntc_tokenizer_add_rule(t, nntc_gpt2_pattern, true) : NNTC_OK;
}

static nntc_status append_id(reader *r, const json_t *id, nntc_token_ids *ids) {
  if (!json_is_integer(id) || !nntc_vocabulary_token(&r->tokenizer->vocabulary, json_integer_value(id)).length) {
    return NNTC_FAIL(NNTC_BAD_DATA, "a special token is not in the vocabulary");
  }
  return NNTC_APPEND(&r->tokenizer->region, ids, (int32_t)json_integer_value(id));
}

static nntc_status read_template(reader *r, const json_t *component) {
  const json_t *pieces = json_object_get(component, "single"), *tokens = json_object_get(component, "special_tokens");
  size_t sequences = 0;
  for (size_t i = 0; i < json_array_size(pieces); i++) {
    const json_t *sequence = json_object_get(json_array_get(pieces, i), "Sequence");
    const json_t *piece = sequence ? sequence : json_object_get(json_array_get(pieces, i), "SpecialToken");
    if (json_integer_value(json_object_get(piece, "type_id"))) return refuse("type_id");
    sequences += sequence != NULL;
    if (sequence) continue;
    const json_t *ids = json_object_get(json_object_get(tokens, text_of(piece, "id")), "ids");
    if (!json_is_array(ids)) return NNTC_FAIL(NNTC_BAD_DATA, "the token '%s' has no ids", text_of(piece, "id"));
    for (size_t k = 0; k < json_array_size(ids); k++) {
      NNTC_TRY(append_id(r, json_array_get(ids, k), sequences ? &r->tokenizer->suffix : &r->tokenizer->prefix));
    }
  }
  return sequences == 1 ? NNTC_OK : NNTC_FAIL(NNTC_BAD_DATA, "the template must hold the text once");
}

static nntc_status read_post_processor(reader *r, const json_t *component) {
  if (has_type(component, "ByteLevel")) return NNTC_OK; /* It changes only offsets. */
  if (r->has_template) return NNTC_FAIL(NNTC_BAD_DATA, "a Sequence of several templates is not supported");
  r->has_template = true;
  if (has_type(component, "TemplateProcessing")) return read_template(r, component);
  if (!has_type(component, "BertProcessing") && !has_type(component, "RobertaProcessing")) {
    return refuse(text_of(component, "type"));
  }
  NNTC_TRY(append_id(r, json_array_get(json_object_get(component, "cls"), 1), &r->tokenizer->prefix));
  return append_id(r, json_array_get(json_object_get(component, "sep"), 1), &r->tokenizer->suffix);
}

static nntc_status read_decoder(reader *r, const json_t *component) {
  r->tokenizer->cleans_up_spaces = flag_of(component, "cleanup", true);
  const bool fits = has_type(component, r->tokenizer->is_wordpiece ? "WordPiece" : "ByteLevel");
  return fits ? NNTC_OK : refuse(text_of(component, "type"));
}

/* Older files give their model no type. */
static nntc_status read_model_settings(reader *r, const json_t *model) {
  nntc_tokenizer *t = r->tokenizer;
  const json_t *max_characters = json_object_get(model, "max_input_chars_per_word");
  const bool is_typed = *text_of(model, "type");
  t->is_wordpiece = is_typed ? has_type(model, "WordPiece") : max_characters != NULL;
  if (is_typed && !t->is_wordpiece && !has_type(model, "BPE")) return refuse(text_of(model, "type"));
  if (!r->vocab.entries) return NNTC_FAIL(NNTC_BAD_DATA, "'vocab' is missing");
  const char *prefix = text_of(model, "continuing_subword_prefix");
  if (t->is_wordpiece) {
    t->max_word_characters = max_characters ? (size_t)json_integer_value(max_characters) : 100;
    t->subword_prefix = (nntc_string){nntc_region_text(&t->region, prefix, strlen(prefix)), strlen(prefix)};
    return t->subword_prefix.at ? NNTC_OK : NNTC_NO_MEMORY;
  }
  if (!r->merges.entries) return NNTC_FAIL(NNTC_BAD_DATA, "'merges' is missing");
  if (flag_of(model, "byte_fallback", false)) return refuse("byte_fallback");
  if (flag_of(model, "fuse_unk", false) && *text_of(model, "unk_token")) return refuse("fuse_unk");
  if (json_number_value(json_object_get(model, "dropout")) != 0) return refuse("dropout");
  if (*prefix) return refuse("continuing_subword_prefix");
  if (*text_of(model, "end_of_word_suffix")) return refuse("end_of_word_suffix");
  t->ignores_merges = flag_of(model, "ignore_merges", false);
  return NNTC_OK;
}

static nntc_status read_tokens(reader *r, const json_t *model, const json_t *added) {
  nntc_tokenizer *t = r->tokenizer;
  if (r->is_byte_level == t->is_wordpiece) {
    return NNTC_FAIL(NNTC_BAD_DATA, "%s ByteLevel is not supported",
                     t->is_wordpiece ? "WordPiece with" : "BPE without");
  }
  size_t bytes = (size_t)nntc_min(r->vocab.string_bytes, INT32_MAX);
  for (size_t i = 0; i < json_array_size(added); i++) {
    bytes += NNTC_MAX_NORMALIZED_GROWTH * strlen(text_of(json_array_get(added, i), "content"));
  }
  NNTC_TRY(nntc_vocabulary_init(&t->vocabulary, &t->region, r->vocab.entries + json_array_size(added) + MAX_UNUSED_IDS,
                                bytes));
  NNTC_TRY(read_vocab(r));
  t->model_tokens = t->vocabulary.count;
  t->unknown = nntc_vocabulary_find(&t->vocabulary, nntc_string_of(text_of(model, "unk_token")));
  if (!t->is_wordpiece) return read_merges(r);
  return t->unknown == NNTC_NO_TOKEN ? NNTC_FAIL(NNTC_BAD_DATA, "'unk_token' is not in the vocabulary") : NNTC_OK;
}

static nntc_status read_added_token(reader *r, const json_t *token) {
  const json_t *id = json_object_get(token, "id");
  if (!json_is_integer(id) || json_integer_value(id) < 0 || json_integer_value(id) >= NNTC_MAX_TOKENS) {
    return NNTC_FAIL(NNTC_BAD_DATA, "'%s' has no valid id", text_of(token, "content"));
  }
  if (flag_of(token, "single_word", false)) return refuse("single_word");
  return nntc_tokenizer_add_token(r->tokenizer, (nntc_added_token){.content = nntc_string_of(text_of(token, "content")),
                                                                   .id = (int32_t)json_integer_value(id),
                                                                   .is_special = flag_of(token, "special", false),
                                                                   .is_normalized = flag_of(token, "normalized", false),
                                                                   .strips_left = flag_of(token, "lstrip", false),
                                                                   .strips_right = flag_of(token, "rstrip", false)});
}

static nntc_status read_parts(reader *r, const json_t *root) {
  const json_t *model = json_object_get(root, "model"), *added = json_object_get(root, "added_tokens");
  NNTC_TRY_IN(read_model_settings(r, model), "model");
  NNTC_TRY_IN(read_component(r, json_object_get(root, "normalizer"), "normalizers", read_normalizer), "normalizer");
  NNTC_TRY_IN(read_component(r, json_object_get(root, "pre_tokenizer"), "pretokenizers", read_pre_tokenizer),
              "pre_tokenizer");
  NNTC_TRY_IN(read_component(r, json_object_get(root, "decoder"), "decoders", read_decoder), "decoder");
  NNTC_TRY_IN(read_tokens(r, model, added), "model");
  for (size_t i = 0; i < json_array_size(added); i++) {
    NNTC_TRY_IN(read_added_token(r, json_array_get(added, i)), "added_tokens");
  }
  NNTC_TRY_IN(read_component(r, json_object_get(root, "post_processor"), "processors", read_post_processor),
              "post_processor");
  return NNTC_OK;
}

nntc_status nntc_read_tokenizer_json(nntc_tokenizer *tokenizer, const nntc_file *file) {
  reader r = {tokenizer, {.context = tokenizer->region.context}};
  NNTC_TRY(nntc_extent_open(file, &r.file.extent));
  json_t *root = NULL;
  nntc_status status = read_outline(&r, &root);
  if (status == NNTC_OK) status = read_parts(&r, root);
  json_decref(root);
  nntc_region_release(&r.work);
  nntc_extent_close(&r.file.extent);
  return status;
}

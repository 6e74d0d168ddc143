#include "nntrainer-c/data/text/tokenizer_files.h"

#include <inttypes.h>

#include "base/paths.h"
#include "nntrainer-c/data/folder.h"
#include "nntrainer-c/data/text/tokenizer_gguf.h"
#include "nntrainer-c/data/text/tokenizer_json.h"
#include "nntrainer-c/formats/gguf.h"
#include "nntrainer-c/formats/text_file.h"

enum { MAX_CONFIG_BYTES = 4 << 20, MAX_SPARE_ROWS = 1024 };

static const char config_name[] = "tokenizer_config.json";

/* The key may name the file or its folder. A backbone's lies in its folder, or beside or above its file. */
static nntc_status find_tokenizer(const nntc_data_source *source, nntc_region *region, const char **path) {
  static const char *const places[] = {"tokenizer.json", "../tokenizer.json"};
  const char *folder = source->tokenizer_path ? source->tokenizer_path : source->backbone_path;
  if (!folder) return NNTC_FAIL(NNTC_BAD_MODEL, "the key 'tokenizer' is required");
  const bool is_folder = nntc_is_folder(folder);
  if (source->tokenizer_path && !is_folder) {
    *path = nntc_region_text(region, folder, strlen(folder));
    return *path ? NNTC_OK : NNTC_NO_MEMORY;
  }
  if (!is_folder) {
    const char *slash = strrchr(folder, '/');
    folder = slash ? nntc_region_text(region, folder, (size_t)(slash - folder)) : ".";
  }
  for (size_t i = 0; i < (is_folder ? 1 : NNTC_COUNT(places)); i++) {
    *path = folder ? nntc_region_join(region, folder, "/", places[i]) : NULL;
    if (!*path) return NNTC_NO_MEMORY;
    if (!nntc_is_missing(*path)) return NNTC_OK;
  }
  return NNTC_FAIL(NNTC_BAD_MODEL, "%s has no tokenizer.json; name one under the key 'tokenizer'", folder);
}

nntc_status nntc_open_tokenizer(nntc_tokenizer *tokenizer, const nntc_data_source *source) {
  const nntc_file named = nntc_file_at(source->tokenizer_path);
  const nntc_file *file = source->tokenizer_path ? &named : source->backbone_file;
  if (file && nntc_is_gguf(file)) {
    NNTC_TRY_IN(nntc_read_tokenizer_gguf(tokenizer, file), "%s", named.name ? named.name : source->backbone_path);
    return NNTC_OK;
  }
  NNTC_TRY(find_tokenizer(source, &tokenizer->region, &tokenizer->path));
  NNTC_TRY_IN(nntc_read_tokenizer_json(tokenizer, tokenizer->path), "%s", tokenizer->path);
  return NNTC_OK;
}

/* Models round their vocabulary up a little, and may lack added tokens that no sample uses. */
nntc_status nntc_check_tokenizer_fits(const nntc_tokenizer *tokenizer, int64_t rows) {
  const int64_t tokens = (int64_t)tokenizer->vocabulary.count;
  const bool is_too_small = rows - tokens > nntc_max(rows / 10, MAX_SPARE_ROWS);
  if (!rows || ((int64_t)tokenizer->model_tokens <= rows && !is_too_small)) return NNTC_OK;
  nntc_error_set("the tokenizer does not fit the model: it has %" PRId64 " tokens, and the model %" PRId64, tokens,
                 rows);
  if (tokenizer->path) nntc_error_context("%s", tokenizer->path);
  return NNTC_BAD_DATA;
}

static nntc_status read_beside(const char *neighbor, const char *name, nntc_region *region, char **text) {
  *text = NULL;
  if (!neighbor) return NNTC_OK;
  const char *slash = strrchr(neighbor, '/');
  const char *folder = nntc_region_text(region, neighbor, slash ? (size_t)(slash - neighbor) + 1 : 0);
  const nntc_file file = nntc_file_at(folder ? nntc_region_join(region, folder, "", name) : NULL);
  if (!file.name) return NNTC_NO_MEMORY;
  if (!nntc_is_missing(file.name)) NNTC_TRY_IN(nntc_read_text_file(&file, MAX_CONFIG_BYTES, region, text), "%s", name);
  return NNTC_OK;
}

nntc_status nntc_read_json_beside(const char *neighbor, const char *name, nntc_region *work, json_t **json) {
  char *text;
  *json = NULL;
  NNTC_TRY(read_beside(neighbor, name, work, &text));
  if (text) NNTC_TRY_IN(nntc_json_parse(text, strlen(text), json), "%s", name);
  return NNTC_OK;
}

static const char *text_member(const json_t *object, const char *key) {
  return json_string_value(json_object_get(object, key));
}

/* A token may be an object with a `content`, and templates may be a list of named ones. */
static const char *config_text(const json_t *value) {
  for (size_t i = 0; i < json_array_size(value); i++) {
    const char *name = text_member(json_array_get(value, i), "name");
    if (name && strcmp(name, "default") == 0) return text_member(json_array_get(value, i), "template");
  }
  return json_is_object(value) ? text_member(value, "content") : json_string_value(value);
}

/* Gives null if there is no such setting. */
static nntc_status read_setting(const nntc_tokenizer *tokenizer, const char *key, nntc_region *region, char **setting) {
  json_t *config;
  NNTC_TRY(nntc_read_json_beside(tokenizer->path, config_name, region, &config));
  const char *value = config_text(json_object_get(config, key));
  *setting = value ? nntc_region_text(region, value, strlen(value)) : NULL;
  const bool has_failed = value && !*setting;
  json_decref(config);
  return has_failed ? NNTC_NO_MEMORY : NNTC_OK;
}

static nntc_status recognize_own_template(const nntc_tokenizer *tokenizer, nntc_region *region,
                                          nntc_chat_template *format) {
  char *beside;
  NNTC_TRY(read_beside(tokenizer->path, "chat_template.jinja", region, &beside));
  if (!beside) NNTC_TRY(read_setting(tokenizer, "chat_template", region, &beside));
  const char *jinja = beside ? beside : tokenizer->chat_template;
  if (jinja) return nntc_chat_template_recognize(jinja, region, format);
  return NNTC_FAIL(NNTC_BAD_DATA, "the tokenizer has no chat template; write one under the key chat_template");
}

nntc_status nntc_find_chat_template(const nntc_tokenizer *tokenizer, const char *key, nntc_region *region,
                                    nntc_chat_template *format) {
  NNTC_TRY(key ? nntc_chat_template_parse(key, region, format) : recognize_own_template(tokenizer, region, format));
  return nntc_chat_template_check(format, tokenizer);
}

nntc_status nntc_find_eos_token(const nntc_tokenizer *tokenizer, nntc_region *work, int32_t *id) {
  char *token;
  *id = tokenizer->eos.count ? tokenizer->eos.items[0] : NNTC_NO_TOKEN;
  NNTC_TRY(read_setting(tokenizer, "eos_token", work, &token));
  if (!token || !*token) return NNTC_OK;
  *id = nntc_tokenizer_find_added(tokenizer, nntc_string_of(token));
  if (*id != NNTC_NO_TOKEN) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "the tokenizer lacks the eos_token %s of %s", token, config_name);
}

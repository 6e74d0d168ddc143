#include "nntrainer-c/data/text/tokenizer_files.h"

#include <inttypes.h>

#include "base/paths.h"
#include "nntrainer-c/data/folder.h"
#include "nntrainer-c/data/text/tokenizer_gguf.h"
#include "nntrainer-c/data/text/tokenizer_json.h"
#include "nntrainer-c/formats/bundle.h"
#include "nntrainer-c/formats/gguf.h"
#include "nntrainer-c/formats/text_file.h"

enum { MAX_CONFIG_BYTES = 4 << 20, MAX_SPARE_ROWS = 1024 };

static const char config_name[] = "tokenizer_config.json", jinja_name[] = "chat_template.jinja";

/* The names in a bundle of the tokenizer itself, and of the value of the key chat_template. */
#define BUNDLED_JSON "tokenizer.json"
#define BUNDLED_GGUF "tokenizer.gguf"
#define BUNDLED_TEMPLATE_KEY "chat_template.txt"

/* The key may name the file or its folder. A backbone's lies in its folder, or beside or above its file. */
static nntc_status find_tokenizer(const nntc_data_source *source, nntc_region *region, const char **path) {
  static const char *const places[] = {"tokenizer.json", "../tokenizer.json"};
  const char *folder = source->tokenizer_path ? source->tokenizer_path : source->backbone_path;
  if (!folder) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "%sthe key 'tokenizer' is required",
                     source->bundle ? "the bundle has no tokenizer, so " : "");
  }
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

/* The file has no name if there is none. */
static nntc_status find_beside(nntc_neighbors place, const char *name, nntc_region *region, nntc_file *file) {
  *file = (nntc_file){0};
  if (!place.bundle && !place.path) return NNTC_OK;
  const char *slash = place.bundle ? NULL : strrchr(place.path, '/');
  const char *folder = place.bundle
                           ? NNTC_ATTACHMENT_PREFIX
                           : nntc_region_text(region, place.path, slash ? (size_t)(slash - place.path) + 1 : 0);
  const char *path = folder ? nntc_region_join(region, folder, "", name) : NULL;
  if (!path) return NNTC_NO_MEMORY;
  if (place.bundle) {
    (void)nntc_bundle_find_attachment(place.bundle, path, file);
  } else if (!nntc_is_missing(path)) {
    *file = nntc_file_at(path);
  }
  return NNTC_OK;
}

/* Finds the file, and tells the tokenizer where its settings are. */
static nntc_status locate(const nntc_data_source *source, nntc_tokenizer *tokenizer, nntc_file *file, bool *is_gguf) {
  const nntc_neighbors bundled = {.bundle = source->tokenizer_path ? NULL : source->bundle};
  NNTC_TRY(find_beside(bundled, BUNDLED_GGUF, &tokenizer->region, file));
  *is_gguf = file->name != NULL;
  if (!*is_gguf) NNTC_TRY(find_beside(bundled, BUNDLED_JSON, &tokenizer->region, file));
  if (file->name) {
    tokenizer->bundle = bundled.bundle;
    return nntc_bundle_check_unchanged(bundled.bundle);
  }
  const nntc_file named = nntc_file_at(source->tokenizer_path);
  const nntc_file *whole = source->tokenizer_path ? &named : source->backbone_file;
  *is_gguf = whole && nntc_is_gguf(whole);
  if (!*is_gguf) NNTC_TRY(find_tokenizer(source, &tokenizer->region, &tokenizer->path));
  *file = *is_gguf ? *whole : nntc_file_at(tokenizer->path);
  return NNTC_OK;
}

nntc_status nntc_open_tokenizer(nntc_tokenizer *tokenizer, const nntc_data_source *source) {
  nntc_file file;
  bool is_gguf;
  NNTC_TRY(locate(source, tokenizer, &file, &is_gguf));
  NNTC_TRY_IN(is_gguf ? nntc_read_tokenizer_gguf(tokenizer, &file) : nntc_read_tokenizer_json(tokenizer, &file), "%s",
              nntc_file_name(&file));
  return NNTC_OK;
}

static nntc_neighbors neighbors_of(const nntc_tokenizer *tokenizer) {
  return (nntc_neighbors){tokenizer->path, tokenizer->bundle};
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

static nntc_status read_beside(nntc_neighbors place, const char *name, nntc_region *region, char **text) {
  nntc_file file;
  *text = NULL;
  NNTC_TRY(find_beside(place, name, region, &file));
  if (file.name) NNTC_TRY_IN(nntc_read_text_file(&file, MAX_CONFIG_BYTES, region, text), "%s", name);
  return NNTC_OK;
}

nntc_status nntc_read_json_beside(nntc_neighbors place, const char *name, nntc_region *work, json_t **json) {
  char *text;
  *json = NULL;
  NNTC_TRY(read_beside(place, name, work, &text));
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
  NNTC_TRY(nntc_read_json_beside(neighbors_of(tokenizer), config_name, region, &config));
  const char *value = config_text(json_object_get(config, key));
  *setting = value ? nntc_region_text(region, value, strlen(value)) : NULL;
  const bool has_failed = value && !*setting;
  json_decref(config);
  return has_failed ? NNTC_NO_MEMORY : NNTC_OK;
}

static nntc_status recognize_own_template(const nntc_tokenizer *tokenizer, nntc_region *region,
                                          nntc_chat_template *format) {
  char *beside;
  NNTC_TRY(read_beside(neighbors_of(tokenizer), jinja_name, region, &beside));
  if (!beside) NNTC_TRY(read_setting(tokenizer, "chat_template", region, &beside));
  const char *jinja = beside ? beside : tokenizer->chat_template;
  if (jinja) return nntc_chat_template_recognize(jinja, region, format);
  return NNTC_FAIL(NNTC_BAD_DATA, "the tokenizer has no chat template; write one under the key chat_template");
}

nntc_status nntc_find_chat_template(const nntc_tokenizer *tokenizer, const char *key, nntc_region *region,
                                    nntc_chat_template *format) {
  char *bundled_key;
  NNTC_TRY(read_beside((nntc_neighbors){.bundle = tokenizer->bundle}, BUNDLED_TEMPLATE_KEY, region, &bundled_key));
  if (!key) key = bundled_key;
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

static nntc_status attach(const char *name, const nntc_file *file, nntc_region *region, nntc_file_extras *extras) {
  nntc_file_entry entry;
  const char *tensor = nntc_region_join(region, NNTC_ATTACHMENT_PREFIX, "", name);
  NNTC_TRY(tensor ? nntc_attachment_of(tensor, file, region, &entry) : NNTC_NO_MEMORY);
  return NNTC_APPEND(region, &extras->entries, entry);
}

nntc_status nntc_attach_beside(nntc_neighbors place, const char *name, nntc_region *region, nntc_file_extras *extras) {
  nntc_file file;
  NNTC_TRY(find_beside(place, name, region, &file));
  return file.name ? attach(name, &file, region, extras) : NNTC_OK;
}

static nntc_status attach_gguf_metadata(const nntc_file *file, nntc_region *region, nntc_file_extras *extras) {
  nntc_gguf gguf = {0};
  nntc_status status = nntc_gguf_open_metadata(file, region, &gguf);
  if (status == NNTC_OK) {
    const nntc_extent *whole = &gguf.extent;
    const nntc_file metadata = whole->memory ? nntc_file_in_buffer(whole->memory, (size_t)gguf.metadata_bytes)
                                             : nntc_file_in_descriptor(whole->fd, whole->start, gguf.metadata_bytes);
    status = attach(BUNDLED_GGUF, &metadata, region, extras);
  }
  nntc_extent_close(&gguf.extent);
  NNTC_TRY_IN(status, "%s", nntc_file_name(file));
  return NNTC_OK;
}

static nntc_status attach_located(const nntc_data_source *source, nntc_tokenizer *located, nntc_region *region,
                                  nntc_file_extras *extras) {
  nntc_file file;
  bool is_gguf;
  const nntc_status status = locate(source, located, &file, &is_gguf);
  if (status == NNTC_BAD_MODEL && !source->tokenizer_path) return NNTC_OK;
  NNTC_TRY(status);
  NNTC_TRY(is_gguf ? attach_gguf_metadata(&file, region, extras) : attach(BUNDLED_JSON, &file, region, extras));
  NNTC_TRY(nntc_attach_beside(neighbors_of(located), config_name, region, extras));
  NNTC_TRY(nntc_attach_beside(neighbors_of(located), jinja_name, region, extras));
  const char *key = source->options->chat_template;
  if (!key)
    return nntc_attach_beside((nntc_neighbors){.bundle = located->bundle}, BUNDLED_TEMPLATE_KEY, region, extras);
  file = nntc_file_in_buffer(key, strlen(key));
  return attach(BUNDLED_TEMPLATE_KEY, &file, region, extras);
}

nntc_status nntc_attach_tokenizer(const nntc_data_source *source, nntc_region *region, nntc_file_extras *extras) {
  nntc_tokenizer located = {.region.context = region->context};
  const nntc_status status = attach_located(source, &located, region, extras);
  nntc_tokenizer_release(&located);
  return status;
}

#include "nntrainer-c/data/text/rows.h"

#include <stdio.h>

#include "nntrainer-c/formats/io.h"
#include "nntrainer-c/formats/json.h"

enum { MAX_CONFIG_BYTES = 4 << 20 };

static const char config_name[] = "tokenizer_config.json";

/* Reads a file in the tokenizer's folder. A missing one gives null. */
static nntc_status read_beside(const nntc_row_reader *reader, const char *name, nntc_region *region, char **text) {
  const char *slash = strrchr(reader->tokenizer_path, '/');
  const size_t length = slash ? (size_t)(slash - reader->tokenizer_path) + 1 : 0;
  const char *folder = nntc_region_text(region, reader->tokenizer_path, length);
  const char *path = folder ? nntc_region_join(region, folder, "", name) : NULL;
  *text = NULL;
  if (!path) return NNTC_NO_MEMORY;
  if (nntc_is_missing(path)) return NNTC_OK;
  int fd;
  int64_t bytes;
  NNTC_TRY_IN(nntc_open_for_reading(path, &fd, &bytes), "%s", path);
  nntc_status status;
  if (bytes > MAX_CONFIG_BYTES) {
    status = NNTC_FAIL(NNTC_BAD_DATA, "it is too large");
  } else {
    *text = NNTC_NEW(region, char, (size_t)bytes + 1);
    status = *text ? nntc_read_at(fd, 0, *text, (size_t)bytes) : NNTC_NO_MEMORY;
  }
  nntc_close(&fd);
  NNTC_TRY_IN(status, "%s", path);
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
static nntc_status read_setting(const nntc_row_reader *reader, const char *key, nntc_region *region, char **setting) {
  char *text;
  json_t *config;
  *setting = NULL;
  NNTC_TRY(read_beside(reader, config_name, region, &text));
  if (!text) return NNTC_OK;
  NNTC_TRY_IN(nntc_json_parse(text, strlen(text), &config), "%s", config_name);
  const char *value = config_text(json_object_get(config, key));
  if (value) *setting = nntc_region_text(region, value, strlen(value));
  const bool has_failed = value && !*setting;
  json_decref(config);
  return has_failed ? NNTC_NO_MEMORY : NNTC_OK;
}

static nntc_status choose_template(nntc_row_reader *reader, nntc_region *work) {
  nntc_region *lasting = &reader->tokenizer->region;
  if (reader->chat_template) return nntc_chat_template_parse(reader->chat_template, lasting, &reader->format);
  char *jinja;
  NNTC_TRY(read_beside(reader, "chat_template.jinja", work, &jinja));
  if (!jinja) NNTC_TRY(read_setting(reader, "chat_template", work, &jinja));
  if (jinja) return nntc_chat_template_recognize(jinja, lasting, &reader->format);
  return NNTC_FAIL(NNTC_BAD_DATA, "the tokenizer has no chat template; write one under the key chat_template");
}

static nntc_status require_text(const json_t *object, const char *key, const char **text) {
  *text = text_member(object, key);
  if (*text) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "the field '%s' is %s", key,
                   json_object_get(object, key) ? "not a string" : "missing");
}

static nntc_status read_message(const json_t *object, nntc_chat_message *message) {
  if (json_array_size(json_object_get(object, "tool_calls"))) {
    return NNTC_FAIL(NNTC_BAD_DATA, "'tool_calls' is not supported");
  }
  NNTC_TRY(require_text(object, "role", &message->role));
  NNTC_TRY(require_text(object, "content", &message->content));
  message->reasoning = text_member(object, "reasoning_content");
  const char *role = message->role;
  if (strcmp(role, "system") == 0 || strcmp(role, "user") == 0 || strcmp(role, "assistant") == 0) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "the role '%s' is not system, user or assistant", role);
}

static nntc_status read_chat(nntc_row_reader *reader, const json_t *list, nntc_region *region, nntc_token_ids *ids) {
  const size_t count = json_array_size(list);
  if (!count) return NNTC_FAIL(NNTC_BAD_DATA, "the field 'messages' is not a list of messages");
  nntc_chat_message *messages = NNTC_NEW(region, nntc_chat_message, count);
  if (!messages) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < count; i++) {
    NNTC_TRY_IN(read_message(json_array_get(list, i), &messages[i]), "message %zu", i + 1);
  }
  if (!reader->format.message) {
    NNTC_TRY(choose_template(reader, region));
    NNTC_TRY(nntc_chat_template_check(&reader->format, reader->tokenizer));
  }
  return nntc_tokenize_chat(reader->tokenizer, &reader->format, messages, count, region, ids);
}

nntc_status nntc_append_ids(nntc_token_ids *ids, nntc_region *region, const nntc_token_ids *more) {
  for (size_t i = 0; i < more->count; i++) NNTC_TRY(NNTC_APPEND_FREEING(region, ids, more->items[i]));
  return NNTC_OK;
}

static nntc_status tokenize_field(nntc_row_reader *reader, const json_t *object, const char *key, nntc_region *region,
                                  nntc_token_ids *ids) {
  const char *text;
  NNTC_TRY(require_text(object, key, &text));
  return nntc_tokenize(reader->tokenizer, nntc_string_of(text), NULL, region, ids);
}

/* The end-of-sequence token follows the completion, so that the model learns to stop. */
static nntc_status read_completion(nntc_row_reader *reader, const json_t *object, nntc_region *region,
                                   nntc_token_ids *ids) {
  nntc_tokenizer *tokenizer = reader->tokenizer;
  NNTC_TRY(nntc_append_ids(ids, region, &tokenizer->prefix));
  NNTC_TRY(tokenize_field(reader, object, "prompt", region, ids));
  nntc_exclude_from_loss(ids, 0);
  NNTC_TRY(tokenize_field(reader, object, "completion", region, ids));
  if (tokenizer->suffix.count) return nntc_append_ids(ids, region, &tokenizer->suffix);
  if (!reader->eos_token) {
    char *token;
    NNTC_TRY(read_setting(reader, "eos_token", &tokenizer->region, &token));
    reader->eos_token = token ? token : "";
  }
  if (!*reader->eos_token) return NNTC_OK;
  const int32_t id = nntc_tokenizer_find_added(tokenizer, nntc_string_of(reader->eos_token));
  if (id != NNTC_NO_TOKEN) return NNTC_APPEND_FREEING(region, ids, id);
  return NNTC_FAIL(NNTC_BAD_DATA, "the tokenizer lacks the eos_token %s of %s", reader->eos_token, config_name);
}

static nntc_status read_label(const json_t *object, nntc_region *region, const char **label) {
  const json_t *value = json_object_get(object, "label");
  const char *name = json_string_value(value);
  char digits[24];
  if (!value) return NNTC_FAIL(NNTC_BAD_DATA, "the field 'label' is missing");
  if (json_is_boolean(value)) name = json_is_true(value) ? "true" : "false";
  if (json_is_integer(value)) {
    (void)snprintf(digits, sizeof digits, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    name = digits;
  }
  if (!name || !*name) return NNTC_FAIL(NNTC_BAD_DATA, "the field 'label' is not the name or number of a class");
  *label = nntc_region_text(region, name, strlen(name));
  return *label ? NNTC_OK : NNTC_NO_MEMORY;
}

static bool has_field(const json_t *object, const char *key) {
  const json_t *value = json_object_get(object, key);
  return value && !json_is_null(value);
}

static nntc_status read_object(nntc_row_reader *reader, const json_t *object, nntc_region *region, nntc_text_row *row) {
  if (!json_is_object(object)) return NNTC_FAIL(NNTC_BAD_DATA, "it is not a JSON object");
  if (reader->takes_class) {
    NNTC_TRY(read_label(object, region, &row->label));
  } else if (has_field(object, "messages")) {
    return read_chat(reader, json_object_get(object, "messages"), region, &row->ids);
  } else if (has_field(object, "completion") || (has_field(object, "prompt") && !has_field(object, "text"))) {
    return read_completion(reader, object, region, &row->ids);
  } else if (!has_field(object, "text")) {
    return NNTC_FAIL(NNTC_BAD_DATA, "a field is missing: 'text', 'messages', or 'prompt' and 'completion'");
  }
  NNTC_TRY(nntc_append_ids(&row->ids, region, &reader->tokenizer->prefix));
  NNTC_TRY(tokenize_field(reader, object, "text", region, &row->ids));
  return nntc_append_ids(&row->ids, region, &reader->tokenizer->suffix);
}

nntc_status nntc_read_text_row(nntc_row_reader *reader, nntc_string line, nntc_region *region, nntc_text_row *row) {
  json_t *object;
  *row = (nntc_text_row){0};
  NNTC_TRY_IN(nntc_json_parse(line.at, line.length, &object), "it is not JSON");
  const nntc_status status = read_object(reader, object, region, row);
  json_decref(object);
  return status;
}

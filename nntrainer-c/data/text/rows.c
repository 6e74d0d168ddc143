#include "nntrainer-c/data/text/rows.h"

#include <stdio.h>

#include "base/text.h"
#include "base/unicode.h"
#include "nntrainer-c/data/text/tokenizer_files.h"
#include "nntrainer-c/formats/json.h"

#define ONE_OBJECT_A_LINE "each line must hold one whole object, unless the file is running text and ends in .txt"

static const char *text_member(const json_t *object, const char *key) {
  return json_string_value(json_object_get(object, key));
}

static nntc_status require_text(const json_t *object, const char *key, const char **text) {
  *text = text_member(object, key);
  if (*text) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "the field '%s' is %s", key,
                   json_object_get(object, key) ? "not a string" : "missing");
}

static nntc_status read_weight(const json_t *weight, bool *is_zero) {
  if (!weight || json_is_null(weight)) return NNTC_OK;
  *is_zero = json_number_value(weight) == 0;
  if (json_is_number(weight) && (*is_zero || json_number_value(weight) == 1)) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "the field 'weight' must be 0 or 1");
}

static nntc_status read_message(const json_t *object, nntc_chat_message *message) {
  if (json_array_size(json_object_get(object, "tool_calls"))) {
    return NNTC_FAIL(NNTC_BAD_DATA, "'tool_calls' is not supported");
  }
  NNTC_TRY(require_text(object, "role", &message->role));
  NNTC_TRY(require_text(object, "content", &message->content));
  message->reasoning = text_member(object, "reasoning_content");
  NNTC_TRY(read_weight(json_object_get(object, "weight"), &message->is_only_context));
  return nntc_check_role(message->role);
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
    NNTC_TRY(
        nntc_find_chat_template(reader->tokenizer, reader->chat_template, &reader->tokenizer->region, &reader->format));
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
  if (!reader->has_found_eos) NNTC_TRY(nntc_find_eos_token(tokenizer, region, &reader->eos));
  reader->has_found_eos = true;
  return reader->eos == NNTC_NO_TOKEN ? NNTC_OK : NNTC_APPEND_FREEING(region, ids, reader->eos);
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
  if (!json_is_object(object)) return NNTC_FAIL(NNTC_BAD_DATA, "it is not a JSON object; " ONE_OBJECT_A_LINE);
  if (reader->takes_class) {
    NNTC_TRY(read_label(object, region, &row->label));
  } else if (has_field(object, "messages")) {
    if (json_array_size(json_object_get(object, "tools"))) return NNTC_FAIL(NNTC_BAD_DATA, "'tools' is not supported");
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

static nntc_status parse_row(nntc_string line, json_t **object) {
  if (nntc_valid_utf8_bytes(line) < line.length) return NNTC_FAIL(NNTC_BAD_DATA, NNTC_NOT_UTF8);
  const nntc_status status = nntc_json_parse(line.at, line.length, object);
  if (status != NNTC_BAD_DATA) return status;
  const nntc_string text = nntc_trim_end(nntc_trim_start(line));
  nntc_error_context("it is not JSON");
  if (!text.length || text.at[0] != '{' || text.at[text.length - 1] != '}') nntc_error_append(ONE_OBJECT_A_LINE);
  return status;
}

nntc_status nntc_read_text_row(nntc_row_reader *reader, nntc_string line, nntc_region *region, nntc_text_row *row) {
  json_t *object;
  *row = (nntc_text_row){0};
  NNTC_TRY(parse_row(line, &object));
  const nntc_status status = read_object(reader, object, region, row);
  json_decref(object);
  return status;
}

#include "nntrainer-c/data/text/chat.h"

#define ROLE "{role}"
#define CONTENT "{content}"
#define THINK "<think>"
#define END_THINK "</think>"

static const char chatml_message[] = "<|im_start|>" ROLE "\n" CONTENT "<|im_end|>\n";
static const char llama3_message[] = "<|start_header_id|>" ROLE "<|end_header_id|>\n\n" CONTENT "<|eot_id|>";
static const nntc_chat_template llama3 = {llama3_message, "<|begin_of_text|>", .trims = true};

/* Copies text in which a backslash escapes a line feed, a tab or any other character. Returns null on failure. */
static const char *unescape(const char *text, size_t length, nntc_region *region) {
  char *result = NNTC_NEW(region, char, length + 1);
  for (size_t i = 0, count = 0; result && i < length; i++, count++) {
    const bool is_escaped = text[i] == '\\' && i + 1 < length;
    i += is_escaped;
    result[count] = text[i];
    if (is_escaped && text[i] == 'n') result[count] = '\n';
    if (is_escaped && text[i] == 't') result[count] = '\t';
  }
  return result;
}

nntc_status nntc_chat_template_parse(const char *text, nntc_region *region, nntc_chat_template *result) {
  if (strcmp(text, "chatml") == 0) {
    *result = (nntc_chat_template){chatml_message};
    return NNTC_OK;
  }
  if (strcmp(text, "llama3") == 0) {
    *result = llama3;
    return NNTC_OK;
  }
  *result = (nntc_chat_template){unescape(text, strlen(text), region), .starts_with_prefix = true};
  if (!result->message) return NNTC_NO_MEMORY;
  const char *role = strstr(result->message, ROLE), *content = strstr(result->message, CONTENT);
  if (role && content && role < content && !strstr(role + 1, ROLE) && !strstr(content + 1, CONTENT)) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_MODEL, "chat_template is chatml, llama3, or a message with " ROLE " and then " CONTENT);
}

/* The default is a system message that the template writes out whole, within one string. */
static nntc_status find_default_system(const char *jinja, nntc_region *region, const char **system) {
  static const char header[] = "<|im_start|>system";
  for (const char *at = strstr(jinja, header); at; at = strstr(at, header)) {
    at += strlen(header);
    if (*at != '\n' && strncmp(at, "\\n", 2) != 0) continue;
    at += *at == '\n' ? 1 : 2;
    const char *end = strstr(at, "<|im_end|>");
    if (!end || *at == '\'' || *at == '"' || strcspn(at, "{}") < (size_t)(end - at)) continue;
    *system = unescape(at, (size_t)(end - at), region);
    return *system ? NNTC_OK : NNTC_NO_MEMORY;
  }
  return NNTC_OK;
}

nntc_status nntc_chat_template_recognize(const char *jinja, nntc_region *region, nntc_chat_template *result) {
  if (strstr(jinja, "<|start_header_id|>") && strstr(jinja, "<|eot_id|>")) {
    *result = llama3;
    if (!strstr(jinja, "Cutting Knowledge Date")) return NNTC_OK;
    /* This is the date that Llama 3.1 and later fall back on, so that tokens do not change from day to day. */
    result->system_preamble = "Cutting Knowledge Date: December 2023\nToday Date: 26 Jul 2024\n\n";
    result->default_system = "";
    return NNTC_OK;
  }
  const bool is_variant = strstr(jinja, "<|im_sep|>") || strstr(jinja, "strftime_now");
  if (!strstr(jinja, "<|im_start|>") || !strstr(jinja, "<|im_end|>") || is_variant) {
    return NNTC_FAIL(NNTC_BAD_DATA,
                     "the chat template is neither ChatML nor Llama 3's; write one under the key chat_template");
  }
  *result = (nntc_chat_template){chatml_message, .starts_with_prefix = strstr(jinja, "bos_token"),
                                 .has_reasoning = strstr(jinja, "reasoning_content")};
  return find_default_system(jinja, region, &result->default_system);
}

nntc_status nntc_chat_template_check(const nntc_chat_template *format, const nntc_tokenizer *tokenizer) {
  if (format->message != chatml_message && format->message != llama3_message) return NNTC_OK;
  const char *marker = format->message == chatml_message ? "<|im_end|>" : "<|eot_id|>";
  if (nntc_tokenizer_find_added(tokenizer, nntc_string_of(marker)) != NNTC_NO_TOKEN) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "the tokenizer lacks the chat template's token %s", marker);
}

/* Text gathers until it matters whether its tokens are learned, so that it is tokenized in as few pieces as can be. */
typedef struct {
  nntc_tokenizer *tokenizer;
  const nntc_chat_template *format;
  nntc_region *region;
  nntc_token_ids *ids;
  nntc_string_buffer text, is_markup;
} renderer;

static nntc_status write_text(renderer *r, nntc_string text, bool is_markup) {
  NNTC_TRY(nntc_buffer_append(&r->text, r->region, text));
  NNTC_TRY(nntc_buffer_append(&r->is_markup, r->region, text));
  memset(r->is_markup.items + r->is_markup.count - text.length, is_markup, text.length);
  return NNTC_OK;
}

static nntc_status flush(renderer *r, bool is_learned) {
  const size_t first = r->ids->count;
  NNTC_TRY(nntc_tokenize(r->tokenizer, nntc_buffer_string(&r->text), r->is_markup.items, r->region, r->ids));
  if (!is_learned) nntc_exclude_from_loss(r->ids, first);
  r->text.count = r->is_markup.count = 0;
  return NNTC_OK;
}

static nntc_string between(const char *begin, const char *end) { return (nntc_string){begin, (size_t)(end - begin)}; }

static nntc_string trim_line_feeds(nntc_string text, bool at_end_too) {
  while (text.length && text.at[0] == '\n') text = nntc_substring(text, 1, text.length);
  while (at_end_too && text.length && text.at[text.length - 1] == '\n') text.length--;
  return text;
}

/* Where a message stands in its chat. */
typedef struct {
  bool is_first, is_last, follows_last_question;
} message_place;

static nntc_status write_reasoned_answer(renderer *r, const nntc_chat_message *message, message_place place) {
  const char *answer = message->content, *end = message->reasoning ? NULL : strstr(answer, END_THINK);
  nntc_string reasoning = nntc_string_of(message->reasoning ? message->reasoning : "");
  if (end) {
    const char *begin = strstr(answer, THINK);
    reasoning = between(begin && begin < end ? begin + strlen(THINK) : answer, end);
    for (; end; end = strstr(answer, END_THINK)) answer = end + strlen(END_THINK);
    answer += strspn(answer, "\n");
  }
  reasoning = trim_line_feeds(reasoning, true);
  if (!place.follows_last_question || (!place.is_last && !reasoning.length)) {
    return write_text(r, nntc_string_of(answer), false);
  }
  NNTC_TRY(write_text(r, nntc_string_of(THINK "\n"), true));
  NNTC_TRY(write_text(r, reasoning, false));
  NNTC_TRY(write_text(r, nntc_string_of("\n" END_THINK "\n\n"), true));
  return write_text(r, trim_line_feeds(nntc_string_of(answer), false), false);
}

static bool has_role(const nntc_chat_message *message, const char *role) { return strcmp(message->role, role) == 0; }

nntc_status nntc_check_role(const char *role) {
  if (strcmp(role, "system") == 0 || strcmp(role, "user") == 0 || strcmp(role, "assistant") == 0) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_DATA, "the role '%s' is not system, user or assistant", role);
}

static nntc_string footer_of(const nntc_chat_template *format) {
  return nntc_string_of(strstr(format->message, CONTENT) + strlen(CONTENT));
}

/* White space after the end marker belongs to no answer, unless there is no other marker. */
nntc_string nntc_chat_end_marker(const nntc_chat_template *format) {
  const nntc_string footer = footer_of(format);
  return nntc_trim_end(footer).length ? nntc_trim_end(footer) : footer;
}

static nntc_status write_header(renderer *r, const char *role) {
  const char *message = r->format->message, *role_at = strstr(message, ROLE);
  NNTC_TRY(write_text(r, between(message, role_at), true));
  NNTC_TRY(write_text(r, nntc_string_of(role), false));
  return write_text(r, between(role_at + strlen(ROLE), strstr(message, CONTENT)), true);
}

static nntc_status write_message(renderer *r, const nntc_chat_message *message, message_place place) {
  const nntc_chat_template *format = r->format;
  const bool is_answer = has_role(message, "assistant");
  NNTC_TRY(write_header(r, message->role));
  if (is_answer) NNTC_TRY(flush(r, false));
  if (place.is_first && format->system_preamble) NNTC_TRY(write_text(r, nntc_string_of(format->system_preamble), true));
  if (is_answer && format->has_reasoning) {
    NNTC_TRY(write_reasoned_answer(r, message, place));
  } else {
    const nntc_string content = nntc_string_of(message->content);
    NNTC_TRY(write_text(r, format->trims ? nntc_trim_end(nntc_trim_start(content)) : content, false));
  }
  const nntc_string footer = footer_of(format), marker = nntc_chat_end_marker(format);
  NNTC_TRY(write_text(r, marker, true));
  if (is_answer) NNTC_TRY(flush(r, !message->is_only_context));
  return write_text(r, nntc_substring(footer, marker.length, footer.length), true);
}

static nntc_status write_chat(renderer *r, const nntc_chat_message *messages, size_t count) {
  const nntc_chat_template *format = r->format;
  for (size_t i = 0; format->starts_with_prefix && i < r->tokenizer->prefix.count; i++) {
    NNTC_TRY(NNTC_APPEND_FREEING(r->region, r->ids, ~r->tokenizer->prefix.items[i]));
  }
  if (format->start) NNTC_TRY(write_text(r, nntc_string_of(format->start), true));
  const bool adds_system = format->default_system && (!count || !has_role(messages, "system"));
  if (adds_system) {
    const nntc_chat_message system = {"system", format->default_system};
    NNTC_TRY(write_message(r, &system, (message_place){.is_first = true}));
  }
  size_t last_question = count;
  for (size_t i = 0; i < count; i++) {
    if (has_role(&messages[i], "user")) last_question = i;
  }
  for (size_t i = 0; i < count; i++) {
    NNTC_TRY(write_message(r, &messages[i], (message_place){!i && !adds_system, i + 1 == count, i > last_question}));
  }
  return NNTC_OK;
}

nntc_status nntc_tokenize_chat(nntc_tokenizer *tokenizer, const nntc_chat_template *format,
                               const nntc_chat_message *messages, size_t count, nntc_region *region,
                               nntc_token_ids *ids) {
  renderer r = {tokenizer, format, region, ids};
  NNTC_TRY(write_chat(&r, messages, count));
  return flush(&r, false);
}

nntc_status nntc_tokenize_chat_prompt(nntc_tokenizer *tokenizer, const nntc_chat_template *format,
                                      const nntc_chat_message *messages, size_t count, nntc_region *region,
                                      nntc_token_ids *ids) {
  renderer r = {tokenizer, format, region, ids};
  NNTC_TRY(write_chat(&r, messages, count));
  NNTC_TRY(write_header(&r, "assistant"));
  return flush(&r, false);
}

/* Turns chats into tokens, as a model's chat template does. Jinja is not run: known templates are recognized. */
#ifndef NNTC_DATA_TEXT_CHAT_H
#define NNTC_DATA_TEXT_CHAT_H

#include "nntrainer-c/data/text/tokenizer.h"

typedef struct {
  const char *message;         /* One message, with {role} and {content} in their places. */
  const char *start;           /* What a chat starts with. It may be null. */
  bool starts_with_prefix;     /* The tokenizer's prefix comes first. */
  const char *default_system;  /* The system message of a chat that has none. It may be null. */
  const char *system_preamble; /* It goes before the first system message's content. It may be null. */
  bool trims;                  /* Contents lose the white space around them. */
  bool has_reasoning;          /* As in Qwen3, only answers to the last question keep a <think> block. */
} nntc_chat_template;

typedef struct {
  const char *role, *content;
  const char *reasoning; /* It may be null. */
  bool is_only_context;  /* It is not learned, even if it is the assistant's. */
} nntc_chat_message;

/* A token that is not learned is stored as the complement of its id, which is negative. */
static inline int32_t nntc_token_id(int32_t stored) { return stored < 0 ? ~stored : stored; }

static inline void nntc_exclude_from_loss(nntc_token_ids *ids, size_t first) {
  for (size_t i = first; i < ids->count; i++) ids->items[i] = ~ids->items[i];
}

/* Takes the value of the key chat_template: chatml, llama3, or one message. The result refers to the region. */
nntc_status nntc_chat_template_parse(const char *text, nntc_region *region, nntc_chat_template *result);

/* Takes the source of a Jinja template. The result refers to the region. */
nntc_status nntc_chat_template_recognize(const char *jinja, nntc_region *region, nntc_chat_template *result);

/* Fails if the template is a known one whose special tokens the tokenizer lacks. */
nntc_status nntc_chat_template_check(const nntc_chat_template *format, const nntc_tokenizer *tokenizer);

/* Returns what follows a message's content, without the white space after it. */
nntc_string nntc_chat_end_marker(const nntc_chat_template *format);

nntc_status nntc_check_role(const char *role);

/* Appends the chat's tokens. All but the assistant's contents and their end markers are excluded from the loss. */
nntc_status nntc_tokenize_chat(nntc_tokenizer *tokenizer, const nntc_chat_template *format,
                               const nntc_chat_message *messages, size_t count, nntc_region *region,
                               nntc_token_ids *ids);

/* Does the same, and goes on to where the assistant's next answer begins. */
nntc_status nntc_tokenize_chat_prompt(nntc_tokenizer *tokenizer, const nntc_chat_template *format,
                                      const nntc_chat_message *messages, size_t count, nntc_region *region,
                                      nntc_token_ids *ids);

#endif

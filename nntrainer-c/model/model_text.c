#include "nntrainer-c/model/model_text.h"

#include <inttypes.h>

#include "nntrainer-c/data/text/rows.h"
#include "nntrainer-c/data/text/text_stream.h"

typedef struct nntc_model_text {
  const nntc_context *context;
  nntc_tokenizer tokenizer;
  const char *tokenizer_key; /* The path that the key gave when it was read, or "" for none. Null until then. */
  nntc_region results[NNTC_NO_TEXT_RESULT];
} model_text;

static void release_text(model_text *text) {
  nntc_tokenizer_release(&text->tokenizer);
  for (int i = 0; i < NNTC_NO_TEXT_RESULT; i++) nntc_region_release(&text->results[i]);
  nntc_release(text->context, text);
}

nntc_status nntc_text_call_begin(nntc_compiled_model *model, nntc_text_result kind, nntc_text_call *call) {
  const nntc_region empty = {.context = model->context};
  *call = (nntc_text_call){model, kind, empty, empty};
  if (!model->text) {
    model->text = nntc_allocate(model->context, sizeof *model->text);
    if (!model->text) return NNTC_NO_MEMORY;
    *model->text = (model_text){model->context, {.region = empty}, .results = {empty, empty, empty, empty}};
    model->release_text = release_text;
  }
  return nntc_splits_text_source(nntc_splits_of(model), &call->work, &call->source);
}

nntc_status nntc_text_call_end(nntc_text_call *call, nntc_status status) {
  nntc_region_release(&call->work);
  if (status != NNTC_OK || call->kind == NNTC_NO_TEXT_RESULT) {
    nntc_region_release(&call->result);
    return status;
  }
  nntc_region *kept = &call->model->text->results[call->kind];
  nntc_region_release(kept);
  *kept = call->result;
  return NNTC_OK;
}

static nntc_status read_tokenizer(const nntc_text_call *call, const char *key) {
  model_text *text = call->model->text;
  const nntc_ports inputs = nntc_module_of(call->model)->ports[NNTC_PORT_INPUT];
  nntc_tokenizer_release(&text->tokenizer);
  text->tokenizer = (nntc_tokenizer){.region.context = text->context};
  text->tokenizer_key = NULL;
  NNTC_TRY(nntc_open_tokenizer(&text->tokenizer, &call->source));
  NNTC_TRY(nntc_check_tokenizer_fits(&text->tokenizer, inputs.count == 1 ? inputs.items->indices : 0));
  text->tokenizer_key = nntc_region_text(&text->tokenizer.region, key, strlen(key));
  return text->tokenizer_key ? NNTC_OK : NNTC_NO_MEMORY;
}

nntc_status nntc_text_call_tokenizer(nntc_text_call *call, nntc_tokenizer **tokenizer) {
  model_text *text = call->model->text;
  const char *key = call->source.tokenizer_path ? call->source.tokenizer_path : "";
  *tokenizer = NULL;
  if (!text->tokenizer_key || strcmp(text->tokenizer_key, key) != 0) NNTC_TRY(read_tokenizer(call, key));
  *tokenizer = &text->tokenizer;
  return NNTC_OK;
}

nntc_status nntc_tokenize_prompt(nntc_text_call *call, const char *text, nntc_tokens *tokens) {
  nntc_tokenizer *tokenizer;
  nntc_token_ids ids = {0};
  NNTC_TRY(nntc_text_call_tokenizer(call, &tokenizer));
  NNTC_TRY(nntc_append_ids(&ids, &call->result, &tokenizer->prefix));
  NNTC_TRY(nntc_tokenize(tokenizer, nntc_string_of(text), NULL, &call->result, &ids));
  *tokens = (nntc_tokens){ids.items, ids.count};
  return NNTC_OK;
}

nntc_status nntc_tokenize_messages(nntc_text_call *call, const nntc_message *messages, size_t count,
                                   nntc_tokens *tokens) {
  nntc_chat_message *chat = NNTC_NEW(&call->work, nntc_chat_message, count);
  if (!chat) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < count; i++) {
    NNTC_TRY_IN(nntc_check_role(messages[i].role), "message %zu", i + 1);
    chat[i] = (nntc_chat_message){messages[i].role, messages[i].content};
  }
  nntc_tokenizer *tokenizer;
  nntc_chat_template format;
  nntc_token_ids ids = {0};
  NNTC_TRY(nntc_text_call_tokenizer(call, &tokenizer));
  NNTC_TRY(nntc_find_chat_template(tokenizer, call->source.options->chat_template, &call->work, &format));
  NNTC_TRY(nntc_tokenize_chat_prompt(tokenizer, &format, chat, count, &call->result, &ids));
  for (size_t i = 0; i < ids.count; i++) ids.items[i] = nntc_token_id(ids.items[i]);
  *tokens = (nntc_tokens){ids.items, ids.count};
  return NNTC_OK;
}

nntc_status nntc_text_of_tokens(nntc_text_call *call, nntc_tokens tokens, const char **text) {
  nntc_tokenizer *tokenizer;
  nntc_string_buffer bytes = {0};
  NNTC_TRY(nntc_text_call_tokenizer(call, &tokenizer));
  const nntc_ports inputs = nntc_module_of(call->model)->ports[NNTC_PORT_INPUT];
  const int64_t limit = nntc_max((int64_t)tokenizer->vocabulary.count, inputs.count ? inputs.items->indices : 0);
  for (size_t i = 0; i < tokens.count; i++) {
    if (tokens.ids[i] >= 0 && tokens.ids[i] < limit) continue;
    return NNTC_FAIL(NNTC_BAD_DATA, "there is no token %" PRId32 "; ids are from 0 to %" PRId64, tokens.ids[i],
                     limit - 1);
  }
  NNTC_TRY(nntc_detokenize(tokenizer, tokens.ids, tokens.count, &call->work, &bytes));
  return nntc_text_stream_write(&(nntc_text_stream){&call->result}, nntc_buffer_string(&bytes), true, text);
}

/* A compiled model's tokenizer, and the memory of what the calls of nntc/generate.h hand out. */
#ifndef NNTC_MODEL_MODEL_TEXT_H
#define NNTC_MODEL_MODEL_TEXT_H

#include "nntc/generate.h"
#include "nntrainer-c/data/text/tokenizer_files.h"
#include "nntrainer-c/model/model.h"

typedef enum {
  NNTC_TOKENIZED,
  NNTC_CHAT_TOKENIZED,
  NNTC_DETOKENIZED,
  NNTC_GENERATED,
  NNTC_NO_TEXT_RESULT
} nntc_text_result;

/* One call. Its arguments may be the last result of its kind, so that is released only as it ends. */
typedef struct {
  nntc_compiled_model *model;
  nntc_text_result kind;
  nntc_region result, work;
  nntc_data_source source; /* Where the tokenizer and the chat template come from. */
} nntc_text_call;

/* End the call even if beginning it fails. Ending returns the status, and on success keeps the result. */
nntc_status nntc_text_call_begin(nntc_compiled_model *model, nntc_text_result kind, nntc_text_call *call);
nntc_status nntc_text_call_end(nntc_text_call *call, nntc_status status);

/* Reads the tokenizer on first use, and again if the key has come to name another. It gives null on failure. */
nntc_status nntc_text_call_tokenizer(nntc_text_call *call, nntc_tokenizer **tokenizer);

nntc_status nntc_tokenize_prompt(nntc_text_call *call, const char *text, nntc_tokens *tokens);
nntc_status nntc_tokenize_messages(nntc_text_call *call, const nntc_message *messages, size_t count,
                                   nntc_tokens *tokens);
nntc_status nntc_text_of_tokens(nntc_text_call *call, nntc_tokens tokens, const char **text);

#endif

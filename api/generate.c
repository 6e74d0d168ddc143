#include "nntrainer-c/model/generate.h"

#include "api/handles.h"
#include "nntrainer-c/model/generation_config.h"
#include "nntrainer-c/train/finalize.h"

static bool is_given(nntc_tokens tokens) { return tokens.ids || !tokens.count; }

nntc_status nntc_model_tokenize(nntc_model *model, const char *text, nntc_tokens *tokens) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE_GIVEN(text);
  NNTC_REQUIRE_GIVEN(tokens);
  nntc_text_call call;
  const nntc_status status = nntc_text_call_begin(nntc_compiled(model), NNTC_TOKENIZED, &call);
  return nntc_text_call_end(&call, status == NNTC_OK ? nntc_tokenize_prompt(&call, text, tokens) : status);
}

nntc_status nntc_model_tokenize_chat(nntc_model *model, const nntc_message *messages, size_t message_count,
                                     nntc_tokens *tokens) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE(messages && message_count, "there are no messages");
  NNTC_REQUIRE_GIVEN(tokens);
  for (size_t i = 0; i < message_count; i++) {
    NNTC_REQUIRE(messages[i].role && messages[i].content, "a message's role or content is null");
  }
  nntc_text_call call;
  nntc_status status = nntc_text_call_begin(nntc_compiled(model), NNTC_CHAT_TOKENIZED, &call);
  if (status == NNTC_OK) status = nntc_tokenize_messages(&call, messages, message_count, tokens);
  return nntc_text_call_end(&call, status);
}

nntc_status nntc_model_detokenize(nntc_model *model, nntc_tokens tokens, const char **text) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE(is_given(tokens), "the ids are null");
  NNTC_REQUIRE_GIVEN(text);
  nntc_text_call call;
  const nntc_status status = nntc_text_call_begin(nntc_compiled(model), NNTC_DETOKENIZED, &call);
  return nntc_text_call_end(&call, status == NNTC_OK ? nntc_text_of_tokens(&call, tokens, text) : status);
}

nntc_status nntc_model_generation_defaults(nntc_model *model, nntc_generation_options *options) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE(options && options->struct_size == sizeof *options,
               "the options are null, or their struct_size is wrong");
  nntc_text_call call;
  const nntc_status status = nntc_text_call_begin(nntc_compiled(model), NNTC_NO_TEXT_RESULT, &call);
  return nntc_text_call_end(&call, status == NNTC_OK ? nntc_read_generation_defaults(&call, options) : status);
}

nntc_status nntc_model_generate(nntc_model *model, nntc_tokens prompt, const nntc_generation_options *options,
                                nntc_text_fn on_text, void *user_data, const nntc_generation **result) {
  if (result) *result = NULL;
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE(is_given(prompt), "the prompt's ids are null");
  if (options) {
    NNTC_REQUIRE(options->struct_size == sizeof *options, "the options' struct_size is wrong");
    NNTC_REQUIRE(!options->stop_string_count || nntc_all_given(options->stop_strings, options->stop_string_count),
                 "a stop string is null");
    NNTC_REQUIRE(is_given(options->stop_tokens), "the stop tokens are null");
  }
  NNTC_TRY(nntc_check_consistent(nntc_parameters_of(nntc_compiled(model))));
  NNTC_TRY(nntc_check_has_weights(nntc_compiled(model)));
  NNTC_TRY(nntc_trainer_update_statistics(&model->trainer));

  nntc_text_call call;
  const nntc_generation *generation = NULL;
  nntc_status status = nntc_text_call_begin(nntc_compiled(model), NNTC_GENERATED, &call);
  if (status == NNTC_OK) {
    status = nntc_generate(&call, prompt, options, (nntc_text_callback){on_text, user_data}, &generation);
  }
  NNTC_TRY(nntc_text_call_end(&call, status));
  if (model->guard.is_destroyed) return NNTC_FAIL(NNTC_CANCELLED, "the model has been destroyed");
  if (result) *result = generation;
  return NNTC_OK;
}

nntc_status nntc_model_plan_generation(nntc_model *model, int64_t tokens) {
  NNTC_ENTER_COMPILED(model);
  return nntc_plan_generation(nntc_compiled(model), tokens);
}

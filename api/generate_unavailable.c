/* The calls of nntc/generate.h in a build without PCRE2 and utf8proc. */
#include "base/error.h"
#include "nntc/generate.h"

static nntc_status refuse(void) {
  return NNTC_FAIL(NNTC_BAD_CALL, "this build generates no text; build with -Dtext=enabled");
}

nntc_status nntc_model_tokenize(nntc_model *model, const char *text, nntc_tokens *tokens) { return refuse(); }

nntc_status nntc_model_tokenize_chat(nntc_model *model, const nntc_message *messages, size_t message_count,
                                     nntc_tokens *tokens) {
  return refuse();
}

nntc_status nntc_model_detokenize(nntc_model *model, nntc_tokens tokens, const char **text) { return refuse(); }

nntc_status nntc_model_generation_defaults(nntc_model *model, nntc_generation_options *options) { return refuse(); }

nntc_status nntc_model_generate(nntc_model *model, nntc_tokens prompt, const nntc_generation_options *options,
                                nntc_text_fn on_text, void *user_data, const nntc_generation **result) {
  if (result) *result = NULL;
  return refuse();
}

nntc_status nntc_model_plan_generation(nntc_model *model, int64_t tokens) { return refuse(); }

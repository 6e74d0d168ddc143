/* Generates tokens from a compiled causal language model, and streams their text. */
#ifndef NNTC_MODEL_GENERATE_H
#define NNTC_MODEL_GENERATE_H

#include "nntrainer-c/model/model_text.h"

typedef struct {
  nntc_text_fn on_text; /* May be null. */
  void *user_data;
} nntc_text_callback;

nntc_status nntc_plan_generation(nntc_compiled_model *model, int64_t tokens);

/* The options may be null. The result lies in the call's. */
nntc_status nntc_generate(nntc_text_call *call, nntc_tokens prompt, const nntc_generation_options *options,
                          nntc_text_callback callback, const nntc_generation **result);

#endif

/* Generating text with a causal language model, and its tokenizer. The tokenizer is that of the model's folder or file,
 * or the one that [train_set] names. It is read on first use. What a function hands out belongs to the model, and is
 * valid until that function is next called.
 *
 * The model's length is its max_length or, without that key, the context length that its files state. */
#ifndef NNTC_GENERATE_H
#define NNTC_GENERATE_H

#include <stdbool.h>
#include <stdint.h>

#include "nntc/model.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nntc_tokens {
  const int32_t *ids;
  size_t count;
} nntc_tokens;

typedef struct nntc_message {
  const char *role; /* "system", "user" or "assistant". */
  const char *content;
} nntc_message;

/* Gives the tokens of UTF-8 text, behind any that the tokenizer puts first. Special tokens in the text stay text. */
NNTC_API nntc_status nntc_model_tokenize(nntc_model *model, const char *text, nntc_tokens *tokens);

/* Gives the tokens of a chat in the model's template, up to where the assistant's next answer begins. */
NNTC_API nntc_status nntc_model_tokenize_chat(nntc_model *model, const nntc_message *messages, size_t message_count,
                                              nntc_tokens *tokens);

/* Gives the tokens' text, special ones included. Bytes that are not UTF-8, and null bytes, become U+FFFD. */
NNTC_API nntc_status nntc_model_detokenize(nntc_model *model, nntc_tokens tokens, const char **text);

/* Set struct_size, have nntc_model_generation_defaults fill in the rest, and change what you want. */
typedef struct nntc_generation_options {
  size_t struct_size;
  int64_t max_tokens;        /* At least 1. With the prompt they never go past the model's length. */
  double temperature;        /* 0 takes the most probable token. */
  int64_t top_k;             /* Samples among this many of the most probable tokens; 0 for all. */
  double top_p;              /* Then among the fewest that hold this share of their probability; 1 for all. */
  double repetition_penalty; /* As in transformers, on the tokens of the prompt and the answer; 1 for none. */
  uint64_t seed;
  const char *const *stop_strings; /* The text ends before the first of these. */
  size_t stop_string_count;
  nntc_tokens stop_tokens; /* These end it as the model's end-of-sequence tokens do. */
  bool ignores_eos;        /* It goes on past the model's end-of-sequence tokens, as for timing. */
} nntc_generation_options;

/* Takes the options from the model's generation_config.json, and the seed from [Model]. Where that file says
 * nothing, decoding is greedy and gives up to 256 tokens. */
NNTC_API nntc_status nntc_model_generation_defaults(nntc_model *model, nntc_generation_options *options);

typedef enum nntc_finish_reason {
  NNTC_FINISH_EOS = 0,    /* The model gave an end-of-sequence token, or a stop token. */
  NNTC_FINISH_LENGTH = 1, /* It reached max_tokens, or the model's length. */
  NNTC_FINISH_STOP_STRING = 2,
  NNTC_FINISH_CALLBACK = 3,
} nntc_finish_reason;

/* Later releases may add fields at the end. */
typedef struct nntc_generation {
  const char *text;   /* Without special tokens and the stop string. Null if no tokenizer can be read. */
  nntc_tokens tokens; /* All that were generated, an end-of-sequence token included. */
  nntc_finish_reason finish_reason;
  double prompt_seconds; /* From the start of the prompt to the first token. */
  double decode_seconds; /* From the first token to the last. */
} nntc_generation;

/* Takes, after each token, the next piece of the text: whole UTF-8 characters, and nothing that may yet become a stop
 * string. So a piece may be empty, as are those that come between the chunks of a long prompt. Return false to stop.
 * It may describe the model, but not run it. */
typedef bool (*nntc_text_fn)(void *user_data, const char *text);

/* Continues the prompt. The options may be null for the defaults, and so may the callback and the result. It runs in
 * either mode, with the model's present weights and adapters, and keeps nothing from one call to the next. */
NNTC_API nntc_status nntc_model_generate(nntc_model *model, nntc_tokens prompt, const nntc_generation_options *options,
                                         nntc_text_fn on_text, void *user_data, const nntc_generation **result);

/* Adds to the plan a key-value cache for a prompt and answer of that many tokens. It fails if
 * the budget has no room. Generating does this by itself, so call it only to know beforehand, or to size a block for
 * nntc_model_use_memory. */
NNTC_API nntc_status nntc_model_plan_generation(nntc_model *model, int64_t tokens);

#ifdef __cplusplus
}
#endif
#endif

/* nntc generate: text from a language model, printed as it comes. */
#include <stdlib.h>

#include "commands.h"

static nntc_status tokenize_prompt(const arguments *args, nntc_model *model, nntc_tokens *prompt) {
  const nntc_message chat[] = {{"system", option_text(args, OPTION_SYSTEM)},
                               {"user", option_text(args, OPTION_PROMPT)}};
  if (!has_option(args, OPTION_CHAT)) return nntc_model_tokenize(model, chat[1].content, prompt);
  const bool has_system = has_option(args, OPTION_SYSTEM);
  return nntc_model_tokenize_chat(model, has_system ? chat : chat + 1, has_system ? 2 : 1, prompt);
}

static int64_t option_count(const arguments *args, option which, int64_t fallback) {
  return has_option(args, which) ? strtoll(option_text(args, which), NULL, 10) : fallback;
}

static nntc_status choose_options(const arguments *args, nntc_model *model, nntc_generation_options *options) {
  *options = (nntc_generation_options){sizeof *options};
  TRY(nntc_model_generation_defaults(model, options));
  /* Whoever narrows the choice means to sample. */
  const bool samples = has_option(args, OPTION_TOP_K) || has_option(args, OPTION_TOP_P);
  if (samples && options->temperature == 0) options->temperature = 1;
  options->max_tokens = option_count(args, OPTION_MAX_TOKENS, options->max_tokens);
  options->temperature = option_number(args, OPTION_TEMPERATURE, options->temperature);
  options->top_k = option_count(args, OPTION_TOP_K, options->top_k);
  options->top_p = option_number(args, OPTION_TOP_P, options->top_p);
  options->repetition_penalty = option_number(args, OPTION_REPETITION_PENALTY, options->repetition_penalty);
  options->stop_strings = args->of[OPTION_STOP].items;
  options->stop_string_count = args->of[OPTION_STOP].count;
  options->ignores_eos = has_option(args, OPTION_IGNORE_EOS);
  return NNTC_OK;
}

static bool print_piece(void *user_data, const char *text) { return fputs(text, stdout) >= 0 && fflush(stdout) == 0; }

static json_t *tokens_json(nntc_tokens tokens) {
  json_t *list = json_array();
  for (size_t i = 0; i < tokens.count; i++) json_array_append_new(list, json_integer(tokens.ids[i]));
  return list;
}

static double rate(size_t tokens, double seconds) { return seconds > 0 ? (double)tokens / seconds : 0; }

static int report(const arguments *args, const nntc_model *model, nntc_tokens prompt, const nntc_generation *result,
                  int64_t max_tokens) {
  static const char *const reasons[] = {[NNTC_FINISH_EOS] = "eos",
                                        [NNTC_FINISH_LENGTH] = "length",
                                        [NNTC_FINISH_STOP_STRING] = "stop",
                                        [NNTC_FINISH_CALLBACK] = "callback"};
  const double prompt_rate = rate(prompt.count, result->prompt_seconds);
  const double decode_rate = rate(result->tokens.count - 1, result->decode_seconds);
  if (has_option(args, OPTION_JSON)) {
    return print_json(json_pack(
        "{s:s, s:o, s:o, s:s, s:f, s:f, s:I, s:I}", "text", result->text, "prompt_tokens", tokens_json(prompt),
        "tokens", tokens_json(result->tokens), "finish_reason", reasons[result->finish_reason],
        "prompt_tokens_per_second", prompt_rate, "tokens_per_second", decode_rate, "cache_bytes",
        (json_int_t)nntc_model_plan(model)->cache_bytes, "pool_bytes", (json_int_t)nntc_model_plan(model)->pool_bytes));
  }
  (void)print_piece(NULL, "\n");
  const char *ending = "";
  if (result->finish_reason == NNTC_FINISH_LENGTH) {
    ending =
        (int64_t)result->tokens.count == max_tokens ? ", cut off by --max-tokens" : ", cut off by the model's length";
  }
  print_message("%zu tokens at %.1f a second%s, after a prompt of %zu at %.1f", result->tokens.count, decode_rate,
                ending, prompt.count, prompt_rate);
  return EXIT_DONE;
}

static int generate(const arguments *args, nntc_model *model) {
  nntc_tokens prompt;
  nntc_generation_options options;
  const nntc_generation *result;
  int status = exit_status(tokenize_prompt(args, model, &prompt));
  if (status == EXIT_DONE) status = exit_status(choose_options(args, model, &options));
  if (status != EXIT_DONE) return status;
  const nntc_text_fn on_text = has_option(args, OPTION_JSON) ? NULL : print_piece;
  status = exit_status(nntc_model_generate(model, prompt, &options, on_text, NULL, &result));
  return status == EXIT_DONE ? report(args, model, prompt, result, options.max_tokens) : status;
}

int run_generate(const arguments *args) { return with_model(args, NNTC_INFERENCE, generate); }

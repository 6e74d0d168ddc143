#include "nntrainer-c/model/generate.h"

#include <inttypes.h>

#include "nntrainer-c/data/text/text_stream.h"
#include "nntrainer-c/frontends/ini/imported.h"
#include "nntrainer-c/model/generation_config.h"
#include "nntrainer-c/model/sampling.h"
#include "nntrainer-c/runtime/generation.h"

enum { MAX_POSITIONS = 1 << 24 }; /* Up to here, fp32 tells positions apart. */

static const nntc_port *token_port(const nntc_compiled_model *model) {
  return nntc_module_of(model)->ports[NNTC_PORT_INPUT].items;
}

static nntc_status check_is_language_model(const nntc_compiled_model *model) {
  const nntc_module *module = nntc_module_of(model);
  const nntc_ports outputs = module->ports[NNTC_PORT_OUTPUT];
  const nntc_port *ids = token_port(model);
  const int64_t length = module->max_sizes.length;
  if (module->ports[NNTC_PORT_INPUT].count != 1 || !ids->indices || length < 2 || ids->info.elements != length) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "to generate, a model's only input must be token ids of a varying length");
  }
  if (outputs.count != 1 || nntc_shape_last(&outputs.items->info.shape) != ids->indices ||
      outputs.items->info.elements != length * ids->indices) {
    return NNTC_FAIL(NNTC_BAD_MODEL,
                     "to generate, a model's only output must score its %" PRId64 " tokens at each position",
                     ids->indices);
  }
  return NNTC_OK;
}

/* Without the key max_length, the module's own length is only that of its plan. */
static int64_t length_of(const nntc_compiled_model *model, const char **name) {
  const nntc_network *network = nntc_network_of(model);
  const nntc_imported *imported = network->nodes.items[network->inputs.items[0]].imported;
  *name = "max_length";
  if (!imported || !token_port(model)->info.free_axes) return nntc_module_of(model)->max_sizes.length;
  *name = "the model's context length";
  const int64_t context_length = nntc_backbone_of(imported)->context_length;
  return context_length ? nntc_min(context_length, MAX_POSITIONS) : MAX_POSITIONS;
}

nntc_status nntc_plan_generation(nntc_compiled_model *model, int64_t tokens) {
  const char *name;
  NNTC_TRY(check_is_language_model(model));
  const int64_t length = length_of(model, &name);
  if (tokens < 2 || tokens > length) {
    return NNTC_FAIL(NNTC_BAD_CALL, "the tokens must number from 2 to %s, which is %" PRId64, name, length);
  }
  return nntc_session_plan_generation(&model->session, tokens);
}

typedef struct {
  nntc_text_call *call;
  const nntc_generation_options *options;
  nntc_text_callback callback;
  nntc_tokenizer *tokenizer; /* May be null. */
  nntc_token_ids stop_tokens, tokens;
  int64_t max_tokens;
  nntc_sampler sampler;
  nntc_text_stream stream;
  nntc_string_buffer pair_text;
  int32_t last_written; /* The last token that gave text, or NNTC_NO_TOKEN. */
  nntc_generation *result;
} generator;

static nntc_status check_prompt(generator *g, nntc_tokens prompt) {
  const char *name;
  const int64_t length = length_of(g->call->model, &name), vocabulary = token_port(g->call->model)->indices;
  if (!prompt.count) return NNTC_FAIL(NNTC_BAD_DATA, "the prompt has no tokens");
  if (prompt.count >= (size_t)length) {
    return NNTC_FAIL(NNTC_BAD_DATA, "the prompt has %zu tokens, which leaves no room for more: %s is %" PRId64,
                     prompt.count, name, length);
  }
  for (size_t i = 0; i < prompt.count; i++) {
    if (prompt.ids[i] >= 0 && prompt.ids[i] < vocabulary) continue;
    return NNTC_FAIL(NNTC_BAD_DATA, "the prompt has the id %" PRId32 ", but the model has %" PRId64 " tokens",
                     prompt.ids[i], vocabulary);
  }
  if (g->options->max_tokens < 1) return NNTC_FAIL(NNTC_BAD_CALL, "max_tokens must be 1 or more");
  g->max_tokens = nntc_min(g->options->max_tokens, length - (int64_t)prompt.count);
  return NNTC_OK;
}

static nntc_status set_up_stops(generator *g, nntc_tokens prompt) {
  const nntc_generation_options *options = g->options;
  for (size_t i = 0; i < options->stop_string_count; i++) {
    const nntc_string stop = nntc_string_of(options->stop_strings[i]);
    if (stop.length && nntc_valid_utf8_bytes(stop) == stop.length) continue;
    return NNTC_FAIL(NNTC_BAD_CALL, "stop string %zu is empty, or is not UTF-8", i + 1);
  }
  /* Ids can be generated without a tokenizer. */
  const nntc_status status = nntc_text_call_tokenizer(g->call, &g->tokenizer);
  if (status == NNTC_NO_MEMORY || options->stop_string_count) NNTC_TRY(status);
  g->stream = (nntc_text_stream){&g->call->result, options->stop_strings, options->stop_string_count};
  if (!options->ignores_eos) NNTC_TRY(nntc_list_eos_tokens(g->call, g->tokenizer, prompt, &g->stop_tokens));
  for (size_t i = 0; i < options->stop_tokens.count; i++) {
    NNTC_TRY(NNTC_APPEND(&g->call->work, &g->stop_tokens, options->stop_tokens.ids[i]));
  }
  return NNTC_OK;
}

static bool is_stop_token(const generator *g, int32_t token) {
  for (size_t i = 0; i < g->stop_tokens.count; i++) {
    if (g->stop_tokens.items[i] == token) return true;
  }
  return false;
}

static bool is_special(const nntc_tokenizer *tokenizer, int32_t token) {
  for (size_t i = 0; i < tokenizer->added.count; i++) {
    if (tokenizer->added.items[i].id == token) return tokenizer->added.items[i].is_special;
  }
  return false;
}

/* WordPiece puts a space before a token only if it follows another, so each is decoded behind the one before. */
static nntc_status bytes_of_token(generator *g, int32_t token, nntc_string *bytes) {
  const int32_t pair[] = {g->last_written, token};
  const bool is_first = g->last_written == NNTC_NO_TOKEN;
  g->pair_text.count = 0;
  NNTC_TRY(nntc_detokenize(g->tokenizer, pair + is_first, 2 - is_first, &g->call->work, &g->pair_text));
  const size_t known = nntc_vocabulary_token(&g->tokenizer->vocabulary, g->last_written).length;
  *bytes = nntc_substring(nntc_buffer_string(&g->pair_text), known, g->pair_text.count);
  g->last_written = token;
  return NNTC_OK;
}

static bool callback_stops(const generator *g, const char *piece) {
  return g->callback.on_text && !g->callback.on_text(g->callback.user_data, piece);
}

/* Streams the token's text, and decides whether it is the last. */
static nntc_status take_token(generator *g, int32_t token, bool *is_last) {
  NNTC_TRY(NNTC_APPEND(&g->call->result, &g->tokens, token));
  const bool is_stop = is_stop_token(g, token);
  *is_last = is_stop || (int64_t)g->tokens.count == g->max_tokens;
  g->result->finish_reason = is_stop ? NNTC_FINISH_EOS : NNTC_FINISH_LENGTH;
  const char *piece = "";
  if (g->tokenizer) {
    nntc_string bytes = nntc_string_of("");
    if (!is_stop && !is_special(g->tokenizer, token)) NNTC_TRY(bytes_of_token(g, token, &bytes));
    NNTC_TRY(nntc_text_stream_write(&g->stream, bytes, *is_last, &piece));
  }
  if (g->stream.has_stopped) {
    g->result->finish_reason = NNTC_FINISH_STOP_STRING;
    *is_last = true;
  }
  if (!callback_stops(g, piece) || *is_last) return NNTC_OK;
  g->result->finish_reason = NNTC_FINISH_CALLBACK;
  *is_last = true;
  return NNTC_OK;
}

/* Runs all but the prompt's last token. A long prompt takes a while, so the callback may stop it between chunks. */
static nntc_status prefill(generator *g, nntc_cached_sequence *sequence, nntc_tokens prompt, bool *is_stopped) {
  const int64_t count = (int64_t)prompt.count - 1;
  *is_stopped = false;
  while (sequence->length < count && !*is_stopped) {
    NNTC_TRY(nntc_sequence_prefill(sequence, prompt.ids + sequence->length, count - sequence->length));
    *is_stopped = sequence->length < count && callback_stops(g, "");
  }
  if (*is_stopped) g->result->finish_reason = NNTC_FINISH_CALLBACK;
  return NNTC_OK;
}

static nntc_status run(generator *g, nntc_tokens prompt) {
  nntc_cached_sequence sequence;
  NNTC_TRY(nntc_sequence_begin(&g->call->model->session, (int64_t)prompt.count + g->max_tokens, &sequence));
  const int64_t start = nntc_now_nanoseconds();
  int32_t token = prompt.ids[prompt.count - 1];
  bool is_last;
  NNTC_TRY(prefill(g, &sequence, prompt, &is_last));
  while (!is_last) {
    float *logits;
    NNTC_TRY(nntc_sequence_decode(&sequence, token, &logits));
    NNTC_TRY(nntc_sample_token(&g->sampler, logits, &token));
    const double seconds = (double)(nntc_now_nanoseconds() - start) / 1e9;
    if (!g->tokens.count) g->result->prompt_seconds = seconds;
    g->result->decode_seconds = seconds - g->result->prompt_seconds;
    NNTC_TRY(take_token(g, token, &is_last));
  }
  g->result->tokens = (nntc_tokens){g->tokens.items, g->tokens.count};
  g->result->text = g->tokenizer ? nntc_buffer_string(&g->stream.text).at : NULL;
  return NNTC_OK;
}

nntc_status nntc_generate(nntc_text_call *call, nntc_tokens prompt, const nntc_generation_options *options,
                          nntc_text_callback callback, const nntc_generation **result) {
  nntc_generation_options defaults;
  NNTC_TRY(check_is_language_model(call->model));
  if (!options) NNTC_TRY(nntc_read_generation_defaults(call, &defaults));
  generator g = {call, options ? options : &defaults, callback, .last_written = NNTC_NO_TOKEN,
                 .result = NNTC_NEW(&call->result, nntc_generation, 1)};
  if (!g.result) return NNTC_NO_MEMORY;
  NNTC_TRY(check_prompt(&g, prompt));
  NNTC_TRY(nntc_sampler_init(&g.sampler, g.options, token_port(call->model)->indices,
                             call->model->session.compiler.device.kernels, &call->work));
  for (size_t i = 0; i < prompt.count; i++) g.sampler.is_repeated[prompt.ids[i]] = true;
  NNTC_TRY(set_up_stops(&g, prompt));
  NNTC_TRY(run(&g, prompt));
  *result = g.result;
  return NNTC_OK;
}

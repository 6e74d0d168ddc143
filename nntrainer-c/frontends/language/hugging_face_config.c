#include "nntrainer-c/frontends/language/hugging_face_config.h"

#include <string.h>

typedef enum { LLAMA, QWEN2, QWEN3, FAMILIES } family;

static const struct {
  const char *model_type, *architecture;
} families[FAMILIES] = {
    [LLAMA] = {"llama", "LlamaForCausalLM"},
    [QWEN2] = {"qwen2", "Qwen2ForCausalLM"},
    [QWEN3] = {"qwen3", "Qwen3ForCausalLM"},
};

/* Each of these may be absent, null, or this one value. An empty one allows no value. */
static const struct {
  const char *key, *value;
} fixed_settings[] = {
    {"hidden_act", "silu"},          {"attention_dropout", "0"},    {"partial_rotary_factor", "1"},
    {"use_sliding_window", "false"}, {"rope_interleaved", "false"}, {"is_causal", "true"},
    {"quantization_config", ""},     {"quantization", ""},
};

static const json_t *setting(const json_t *object, const char *key) {
  const json_t *value = json_object_get(object, key);
  return json_is_null(value) ? NULL : value;
}

static bool is_text(const json_t *value, const char *text) {
  return json_is_string(value) && strcmp(json_string_value(value), text) == 0;
}

static const char *text_of(const json_t *value) { return json_is_string(value) ? json_string_value(value) : ""; }

static nntc_status find_family(const json_t *json, family *found) {
  const json_t *type = setting(json, "model_type"), *architecture = json_array_get(setting(json, "architectures"), 0);
  for (*found = LLAMA; *found < FAMILIES; ++*found) {
    if (!is_text(type, families[*found].model_type)) continue;
    if (!architecture || is_text(architecture, families[*found].architecture)) return NNTC_OK;
    return NNTC_FAIL(NNTC_BAD_MODEL, "the architecture '%s' is not supported, only %s", text_of(architecture),
                     families[*found].architecture);
  }
  if (!type) return NNTC_FAIL(NNTC_BAD_MODEL, "model_type is missing");
  return NNTC_FAIL(NNTC_BAD_MODEL,
                   "model_type '%s'%s%s is not supported, only llama, qwen2 and qwen3; export other models to ONNX",
                   text_of(type), architecture ? " of " : "", text_of(architecture));
}

static bool is_spelled(const json_t *value, const char *text) {
  double number;
  if (json_is_number(value)) return nntc_parse_real(text, &number) && number == json_number_value(value);
  if (json_is_boolean(value)) return strcmp(text, json_is_true(value) ? "true" : "false") == 0;
  return json_is_string(value) && strcmp(text, json_string_value(value)) == 0;
}

static nntc_status check_fixed_settings(const json_t *json) {
  for (size_t i = 0; i < NNTC_COUNT(fixed_settings); i++) {
    const char *key = fixed_settings[i].key, *allowed = fixed_settings[i].value;
    const json_t *value = setting(json, key);
    if (!value || (*allowed && is_spelled(value, allowed))) continue;
    return NNTC_FAIL(NNTC_BAD_MODEL, "%s is not supported%s%s", key, *allowed ? " unless it is " : "", allowed);
  }
  const json_t *types = setting(json, "layer_types");
  for (size_t i = 0; i < json_array_size(types); i++) {
    if (is_text(json_array_get(types, i), "full_attention")) continue;
    return NNTC_FAIL(NNTC_BAD_MODEL, "layer_types has '%s', but only full_attention is supported",
                     text_of(json_array_get(types, i)));
  }
  return NNTC_OK;
}

/* These three leave the field as it is if the key is absent. A number whose field is 0 is required. */
static nntc_status read_real(const json_t *object, const char *key, double *field) {
  const json_t *value = setting(object, key);
  if (!value) return *field != 0 ? NNTC_OK : NNTC_FAIL(NNTC_BAD_MODEL, "%s is missing", key);
  *field = json_number_value(value);
  return *field > 0 ? NNTC_OK : NNTC_FAIL(NNTC_BAD_MODEL, "%s must be a positive number", key);
}

static nntc_status read_size(const json_t *object, const char *key, int64_t *field) {
  const json_t *value = setting(object, key);
  if (!value) return *field ? NNTC_OK : NNTC_FAIL(NNTC_BAD_MODEL, "%s is missing", key);
  *field = json_integer_value(value);
  return *field > 0 ? NNTC_OK : NNTC_FAIL(NNTC_BAD_MODEL, "%s must be a positive integer", key);
}

static nntc_status read_flag(const json_t *object, const char *key, bool *field) {
  const json_t *value = setting(object, key);
  if (!value) return NNTC_OK;
  *field = json_is_true(value);
  return json_is_boolean(value) ? NNTC_OK : NNTC_FAIL(NNTC_BAD_MODEL, "%s must be true or false", key);
}

static nntc_status read_rope_settings(const json_t *object, nntc_rotary_frequencies *rope) {
  if (!json_is_object(object)) return NNTC_FAIL(NNTC_BAD_MODEL, "it must be an object");
  const json_t *type = setting(object, setting(object, "rope_type") ? "rope_type" : "type");
  NNTC_TRY(check_fixed_settings(object));
  NNTC_TRY(read_real(object, "rope_theta", &rope->theta));
  if (type ? is_text(type, "default") : !setting(object, "factor")) return NNTC_OK;
  if (!is_text(type, "llama3")) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "rope_type '%s' is not supported, only default and llama3", text_of(type));
  }
  NNTC_TRY(read_real(object, "factor", &rope->factor));
  NNTC_TRY(read_real(object, "low_freq_factor", &rope->low_freq_factor));
  NNTC_TRY(read_real(object, "high_freq_factor", &rope->high_freq_factor));
  return read_real(object, "original_max_position_embeddings", &rope->original_max_position_embeddings);
}

/* From version 5 on, transformers writes rope_parameters in place of the other two keys. */
static nntc_status read_rope(const json_t *json, nntc_rotary_frequencies *rope) {
  const char *key = setting(json, "rope_scaling") ? "rope_scaling" : "rope_parameters";
  NNTC_TRY(read_real(json, "rope_theta", &rope->theta));
  if (setting(json, key)) NNTC_TRY_IN(read_rope_settings(setting(json, key), rope), "%s", key);
  return NNTC_OK;
}

static nntc_status read_sizes(const json_t *json, family kind, nntc_decoder_config *c) {
  enum { QWEN3_HEAD_DIM = 128 };
  NNTC_TRY(read_size(json, "vocab_size", &c->vocab_size));
  NNTC_TRY(read_size(json, "hidden_size", &c->hidden_size));
  NNTC_TRY(read_size(json, "intermediate_size", &c->intermediate_size));
  NNTC_TRY(read_size(json, "num_hidden_layers", &c->num_hidden_layers));
  NNTC_TRY(read_size(json, "num_attention_heads", &c->num_attention_heads));
  c->num_key_value_heads = c->num_attention_heads;
  c->head_dim = kind == QWEN3 ? QWEN3_HEAD_DIM : c->hidden_size / nntc_max(c->num_attention_heads, 1);
  NNTC_TRY(read_size(json, "num_key_value_heads", &c->num_key_value_heads));
  if (setting(json, "max_position_embeddings")) {
    NNTC_TRY(read_size(json, "max_position_embeddings", &c->max_position_embeddings));
  }
  return read_size(json, "head_dim", &c->head_dim);
}

nntc_status nntc_read_hugging_face_config(const json_t *json, nntc_decoder_config *config) {
  family kind;
  NNTC_TRY(find_family(json, &kind));
  NNTC_TRY(check_fixed_settings(json));
  *config = (nntc_decoder_config){.rms_norm_eps = 1e-6, .rope.theta = 10000, .qk_norm = kind == QWEN3};
  NNTC_TRY(read_sizes(json, kind, config));
  NNTC_TRY(read_real(json, "rms_norm_eps", &config->rms_norm_eps));
  NNTC_TRY(read_rope(json, &config->rope));
  if (kind != QWEN2) NNTC_TRY(read_flag(json, "attention_bias", &config->output_bias));
  if (kind == LLAMA) NNTC_TRY(read_flag(json, "mlp_bias", &config->mlp_bias));
  config->qkv_bias = kind == QWEN2 || config->output_bias;
  return read_flag(json, "tie_word_embeddings", &config->tie_word_embeddings);
}

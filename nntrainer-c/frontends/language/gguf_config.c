#include "nntrainer-c/frontends/language/gguf_config.h"

#include <string.h>

/* The keys below follow the architecture's name and a dot. */
static const char *const ignored_keys[] = {"pooling_type", "rope.scaling.finetuned",
                                           "rope.scaling.original_context_length", "vocab_size"};

/* Each of these may be absent or have this one value. */
static const struct {
  const char *key;
  double value;
} fixed_settings[] = {
    {"attention.causal", 1},  {"attention.sliding_window", 0}, {"expert_count", 0},
    {"expert_used_count", 0}, {"rope.scale_linear", 1},        {"rope.scaling.factor", 1},
};

typedef struct {
  const nntc_gguf *gguf;
  nntc_region *region;
  const char *architecture;
  bool *is_known; /* By value of the file. */
} reader;

/* Gives null if there is no such key. */
static nntc_status find(reader *r, const char *name, const nntc_gguf_value **value) {
  const char *key = nntc_region_join(r->region, r->architecture, ".", name);
  if (!key) return NNTC_NO_MEMORY;
  *value = nntc_gguf_find(r->gguf, key);
  if (*value) r->is_known[*value - r->gguf->values.items] = true;
  return NNTC_OK;
}

static nntc_status fail_missing(const reader *r, const char *name) {
  return NNTC_FAIL(NNTC_BAD_MODEL, "%s.%s is missing", r->architecture, name);
}

/* These two leave the field as it is if the key is absent. One whose field is 0 is required. */
static nntc_status read_size(reader *r, const char *name, int64_t *field) {
  const nntc_gguf_value *value;
  NNTC_TRY(find(r, name, &value));
  if (!value) return *field ? NNTC_OK : fail_missing(r, name);
  NNTC_TRY(nntc_gguf_read_size(r->gguf, value->key, field));
  return *field ? NNTC_OK : NNTC_FAIL(NNTC_BAD_MODEL, "%s must be positive", value->key);
}

static nntc_status read_real(reader *r, const char *name, double *field) {
  const nntc_gguf_value *value;
  NNTC_TRY(find(r, name, &value));
  if (!value) return *field != 0 ? NNTC_OK : fail_missing(r, name);
  return nntc_gguf_read_real(r->gguf, value->key, field);
}

static nntc_status require(reader *r, const char *name, double allowed) {
  const nntc_gguf_value *value;
  NNTC_TRY(find(r, name, &value));
  if (!value || (!value->is_list && !value->is_text && value->number == allowed)) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_MODEL, "%s is not supported unless it is %.0f", value->key, allowed);
}

static nntc_status read_sizes(reader *r, nntc_decoder_config *c) {
  NNTC_TRY(read_size(r, "embedding_length", &c->hidden_size));
  NNTC_TRY(read_size(r, "feed_forward_length", &c->intermediate_size));
  NNTC_TRY(read_size(r, "block_count", &c->num_hidden_layers));
  NNTC_TRY(read_size(r, "attention.head_count", &c->num_attention_heads));
  const nntc_gguf_value *context_length;
  NNTC_TRY(find(r, "context_length", &context_length));
  if (context_length) NNTC_TRY(read_size(r, "context_length", &c->max_position_embeddings));
  c->num_key_value_heads = c->num_attention_heads;
  c->head_dim = c->hidden_size / nntc_max(c->num_attention_heads, 1);
  NNTC_TRY(read_size(r, "attention.head_count_kv", &c->num_key_value_heads));
  NNTC_TRY(read_size(r, "attention.key_length", &c->head_dim));
  NNTC_TRY(require(r, "attention.value_length", (double)c->head_dim));
  return require(r, "rope.dimension_count", (double)c->head_dim);
}

/* Llama 3's scaling comes as a tensor, under no type. */
static nntc_status check_rope_type(reader *r) {
  const nntc_gguf_value *value;
  const char *type = "none";
  NNTC_TRY(find(r, "rope.scaling.type", &value));
  if (value) NNTC_TRY(nntc_gguf_read_text(r->gguf, value->key, r->region, &type));
  if (strcmp(type, "none") == 0) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_MODEL, "%s.rope.scaling.type '%s' is not supported", r->architecture, type);
}

/* A setting that we do not know may change what the model computes. */
static nntc_status check_other_settings(reader *r) {
  for (size_t i = 0; i < NNTC_COUNT(fixed_settings); i++) {
    NNTC_TRY(require(r, fixed_settings[i].key, fixed_settings[i].value));
  }
  for (size_t i = 0; i < NNTC_COUNT(ignored_keys); i++) {
    NNTC_TRY(find(r, ignored_keys[i], &(const nntc_gguf_value *){NULL}));
  }
  const size_t length = strlen(r->architecture);
  for (size_t i = 0; i < r->gguf->values.count; i++) {
    const char *key = r->gguf->values.items[i].key;
    if (r->is_known[i] || strncmp(key, r->architecture, length) != 0 || key[length] != '.') continue;
    return NNTC_FAIL(NNTC_BAD_MODEL, "%s is not supported", key);
  }
  return NNTC_OK;
}

nntc_status nntc_read_gguf_config(const nntc_gguf *gguf, nntc_region *region, nntc_decoder_config *config,
                                  bool *interleaves_heads) {
  reader r = {gguf, region, NULL, NNTC_NEW(region, bool, gguf->values.count + 1)};
  const char *type = "model";
  if (!r.is_known) return NNTC_NO_MEMORY;
  NNTC_TRY(nntc_gguf_read_text(gguf, "general.architecture", region, &r.architecture));
  NNTC_TRY(nntc_gguf_read_text(gguf, "general.type", region, &type));
  if (strcmp(type, "model") != 0) return NNTC_FAIL(NNTC_BAD_MODEL, "general.type is '%s', not 'model'", type);
  if (!r.architecture) return NNTC_FAIL(NNTC_BAD_MODEL, "general.architecture is missing");
  *config = (nntc_decoder_config){.rope.theta = 10000, .qk_norm = strcmp(r.architecture, "qwen3") == 0};
  *interleaves_heads = strcmp(r.architecture, "llama") == 0;
  if (!*interleaves_heads && !config->qk_norm && strcmp(r.architecture, "qwen2") != 0) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "the architecture '%s' is not supported, only llama, qwen2 and qwen3",
                     r.architecture);
  }
  NNTC_TRY(read_sizes(&r, config));
  NNTC_TRY(read_real(&r, "attention.layer_norm_rms_epsilon", &config->rms_norm_eps));
  NNTC_TRY(read_real(&r, "rope.freq_base", &config->rope.theta));
  NNTC_TRY(check_rope_type(&r));
  return check_other_settings(&r);
}

#include "nntrainer-c/model/generation_config.h"

#include "nntrainer-c/data/folder.h"
#include "nntrainer-c/data/text/rows.h"

enum { DEFAULT_MAX_TOKENS = 256, DEFAULT_TOP_K = 50 };

/* As in transformers, the second stands in for a missing first. */
static const char *const config_names[] = {"generation_config.json", "config.json"};

/* Only a model from a folder or a bundle has those. */
static nntc_status find_configs(const nntc_data_source *source, nntc_region *work, nntc_neighbors *place) {
  *place = (nntc_neighbors){.bundle = source->bundle};
  if (!source->backbone_path || !nntc_is_folder(source->backbone_path)) return NNTC_OK;
  *place = (nntc_neighbors){nntc_region_join(work, source->backbone_path, "/", "")};
  return place->path ? NNTC_OK : NNTC_NO_MEMORY;
}

/* It gives null if there is none. */
static nntc_status read_config(nntc_text_call *call, const char **name, json_t **json) {
  nntc_neighbors place;
  *json = NULL;
  NNTC_TRY(find_configs(&call->source, &call->work, &place));
  for (size_t i = 0; i < NNTC_COUNT(config_names) && !*json; i++) {
    *name = config_names[i];
    NNTC_TRY(nntc_read_json_beside(place, *name, &call->work, json));
  }
  return NNTC_OK;
}

nntc_status nntc_attach_generation_config(const nntc_data_source *source, nntc_region *region,
                                          nntc_file_extras *extras) {
  nntc_neighbors place;
  NNTC_TRY(find_configs(source, region, &place));
  const size_t earlier = extras->entries.count;
  for (size_t i = 0; i < NNTC_COUNT(config_names) && extras->entries.count == earlier; i++) {
    NNTC_TRY(nntc_attach_beside(place, config_names[i], region, extras));
  }
  return NNTC_OK;
}

static const json_t *setting(const json_t *json, const char *key) {
  const json_t *value = json_object_get(json, key);
  return json_is_null(value) ? NULL : value;
}

static nntc_status read_number(const json_t *json, const char *key, double *field) {
  const json_t *value = setting(json, key);
  if (!value) return NNTC_OK;
  *field = json_number_value(value);
  return json_is_number(value) ? NNTC_OK : NNTC_FAIL(NNTC_BAD_MODEL, "%s must be a number", key);
}

static nntc_status read_count(const json_t *json, const char *key, int64_t *field) {
  const json_t *value = setting(json, key);
  if (!value) return NNTC_OK;
  *field = json_integer_value(value);
  return json_is_integer(value) ? NNTC_OK : NNTC_FAIL(NNTC_BAD_MODEL, "%s must be a whole number", key);
}

static nntc_status read_options(const json_t *json, nntc_generation_options *options) {
  if (json_is_true(setting(json, "do_sample"))) {
    options->temperature = 1;
    NNTC_TRY(read_number(json, "temperature", &options->temperature));
  }
  NNTC_TRY(read_count(json, "max_new_tokens", &options->max_tokens));
  NNTC_TRY(read_count(json, "top_k", &options->top_k));
  NNTC_TRY(read_number(json, "top_p", &options->top_p));
  return read_number(json, "repetition_penalty", &options->repetition_penalty);
}

nntc_status nntc_read_generation_defaults(nntc_text_call *call, nntc_generation_options *options) {
  const char *name;
  json_t *json;
  *options = (nntc_generation_options){.struct_size = sizeof *options,
                                       .max_tokens = DEFAULT_MAX_TOKENS,
                                       .top_k = DEFAULT_TOP_K,
                                       .top_p = 1,
                                       .repetition_penalty = 1,
                                       .seed = (uint64_t)nntc_settings_of(call->model)->model.seed};
  NNTC_TRY(read_config(call, &name, &json));
  const nntc_status status = read_options(json, options);
  json_decref(json);
  NNTC_TRY_IN(status, "%s", name);
  return NNTC_OK;
}

static nntc_status append_eos_setting(const json_t *value, nntc_region *region, nntc_token_ids *ids) {
  const size_t count = json_is_array(value) ? json_array_size(value) : value != NULL;
  for (size_t i = 0; i < count; i++) {
    const json_t *id = json_is_array(value) ? json_array_get(value, i) : value;
    if (!json_is_integer(id) || json_integer_value(id) < 0 || json_integer_value(id) > INT32_MAX) {
      return NNTC_FAIL(NNTC_BAD_MODEL, "eos_token_id must be a token's id, or a list of them");
    }
    NNTC_TRY(NNTC_APPEND(region, ids, (int32_t)json_integer_value(id)));
  }
  return NNTC_OK;
}

/* A base model that is tuned on chats learns to end its answers with this marker, which its files do not name. */
static nntc_status append_end_marker(nntc_text_call *call, const nntc_tokenizer *tokenizer, nntc_tokens prompt,
                                     nntc_token_ids *ids) {
  nntc_chat_template format;
  const nntc_status status =
      nntc_find_chat_template(tokenizer, call->source.options->chat_template, &call->work, &format);
  if (status != NNTC_OK) return status == NNTC_NO_MEMORY ? status : NNTC_OK;
  const int32_t marker = nntc_tokenizer_find_added(tokenizer, nntc_trim_start(nntc_chat_end_marker(&format)));
  for (size_t i = 0; i < prompt.count; i++) {
    if (prompt.ids[i] == marker) return NNTC_APPEND(&call->work, ids, marker);
  }
  return NNTC_OK;
}

nntc_status nntc_list_eos_tokens(nntc_text_call *call, const nntc_tokenizer *tokenizer, nntc_tokens prompt,
                                 nntc_token_ids *ids) {
  const char *name;
  json_t *json;
  NNTC_TRY(read_config(call, &name, &json));
  const nntc_status status = append_eos_setting(setting(json, "eos_token_id"), &call->work, ids);
  json_decref(json);
  NNTC_TRY_IN(status, "%s", name);
  if (!tokenizer) return NNTC_OK;

  int32_t eos;
  NNTC_TRY(nntc_find_eos_token(tokenizer, &call->work, &eos));
  NNTC_TRY(NNTC_APPEND(&call->work, ids, eos));
  NNTC_TRY(nntc_append_ids(ids, &call->work, &tokenizer->eos));
  NNTC_TRY(nntc_append_ids(ids, &call->work, &tokenizer->suffix));
  return append_end_marker(call, tokenizer, prompt, ids);
}

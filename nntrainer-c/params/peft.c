#include "nntrainer-c/params/peft.h"

#include <math.h>
#include <string.h>

#include "base/sizes.h"
#include "base/text.h"
#include "graph/parameter.h"
#include "nntrainer-c/formats/io.h"
#include "nntrainer-c/formats/json.h"
#include "nntrainer-c/formats/text_file.h"

enum { MAX_CONFIG_BYTES = 1 << 20, DEFAULT_ALPHA = 8 };

static size_t prefix_length(const char *name) {
  return strncmp(name, NNTC_PEFT_PREFIX, strlen(NNTC_PEFT_PREFIX)) == 0 ? strlen(NNTC_PEFT_PREFIX) : 0;
}

size_t nntc_adapted_layer_length(const char *name) {
  static const char *const parts[] = {".lora_a",
                                      ".lora_b",
                                      ".lora_down",
                                      ".lora_up",
                                      ".lora_embedding_a",
                                      ".lora_embedding_b",
                                      ".lora_magnitude_vector",
                                      ".ia3_l"};
  for (const char *dot = name; (dot = strchr(dot, '.')); dot++) {
    for (size_t i = 0; i < NNTC_COUNT(parts); i++) {
      size_t same = 0;
      while (parts[i][same] && nntc_lower(dot[same]) == parts[i][same]) same++;
      if (!parts[i][same] && (!dot[same] || dot[same] == '.')) return (size_t)(dot - name);
    }
  }
  return 0;
}

const char *nntc_strip_peft_name(const char *name, nntc_region *region) {
  static const struct {
    const char *text;
    size_t kept;
  } wrappers[] = {{".base_layer.", 0},
                  {".modules_to_save.default.", 0},
                  {".modules_to_save.", 0},
                  {".lora_A.default.", sizeof ".lora_A" - 1},
                  {".lora_B.default.", sizeof ".lora_B" - 1}};
  name += prefix_length(name);
  for (size_t i = 0; i < NNTC_COUNT(wrappers); i++) {
    const char *at = strstr(name, wrappers[i].text);
    if (!at) continue;
    const char *start = nntc_region_text(region, name, (size_t)(at - name) + wrappers[i].kept);
    return start ? nntc_region_join(region, start, ".", at + strlen(wrappers[i].text)) : NULL;
  }
  return name;
}

static bool is_set(const json_t *value) {
  return json_is_true(value) || json_array_size(value) || json_object_size(value) || json_string_length(value);
}

static nntc_status check_method(const json_t *config) {
  static const char *const variants[] = {"use_dora",
                                         "use_qalora",
                                         "use_bdlora",
                                         "lora_bias",
                                         "layer_replication",
                                         "target_parameters",
                                         "trainable_token_indices",
                                         "alora_invocation_tokens",
                                         "arrow_config",
                                         "kasa_config"};
  static const char *const base_changers[] = {"pissa", "olora", "corda", "astra", "loftq", "lora_ga"};
  const char *type = json_string_value(json_object_get(config, "peft_type"));
  const char *start = json_string_value(json_object_get(config, "init_lora_weights"));
  if (!json_is_object(config)) return NNTC_FAIL(NNTC_BAD_DATA, "it is not a JSON object");
  if (type && !nntc_same_name(type, "lora")) {
    return NNTC_FAIL(NNTC_BAD_DATA, "peft_type %s is not supported; merge the adapter with PEFT", type);
  }
  for (size_t i = 0; i < NNTC_COUNT(variants); i++) {
    if (!is_set(json_object_get(config, variants[i]))) continue;
    return NNTC_FAIL(NNTC_BAD_DATA, "%s is not supported; merge the adapter with PEFT", variants[i]);
  }
  for (size_t i = 0; start && i < NNTC_COUNT(base_changers); i++) {
    if (strncmp(start, base_changers[i], strlen(base_changers[i])) != 0) continue;
    return NNTC_FAIL(NNTC_BAD_DATA, "init_lora_weights %s changes the base; convert it to plain LoRA with PEFT", start);
  }
  return NNTC_OK;
}

/* As in PEFT, the pattern must match whole parts at the end of the name. A dot that is not escaped matches anything. */
static bool matches(const char *pattern, const char *layer, size_t length) {
  const bool is_anchored = *pattern == '^';
  pattern += is_anchored;
  for (size_t at = strlen(pattern) - nntc_ends_with(pattern, "$"); at--;) {
    const bool is_escaped = at && pattern[at - 1] == '\\';
    if (!length-- || (layer[length] != pattern[at] && (is_escaped || pattern[at] != '.'))) return false;
    at -= is_escaped;
  }
  return !length || (!is_anchored && layer[length - 1] == '.');
}

static bool is_plain_pattern(const char *pattern) {
  for (const char *at = pattern; (at = strchr(at, '\\')); at++) {
    if (at[1] != '.') return false;
  }
  return !strpbrk(pattern, "*+?|()[]{}");
}

/* The number under the first pattern that matches the layer, or else under the key. Without either it is unchanged. */
static nntc_status look_up(json_t *config, const char *key, const char *patterns_key, const char *name,
                           double *number) {
  json_t *patterns = json_object_get(config, patterns_key);
  const json_t *value = json_object_get(config, key);
  for (void *at = json_object_iter(patterns); at; at = json_object_iter_next(patterns, at)) {
    const char *pattern = json_object_iter_key(at);
    if (!is_plain_pattern(pattern)) {
      return NNTC_FAIL(NNTC_BAD_DATA, "%s: the regular expression '%s' is not supported; name each layer", patterns_key,
                       pattern);
    }
    if (!matches(pattern, name, nntc_adapted_layer_length(name))) continue;
    value = json_object_iter_value(at);
    break;
  }
  if (value) *number = json_number_value(value);
  return *number > 0 ? NNTC_OK : NNTC_FAIL(NNTC_BAD_DATA, "%s must be a positive number", key);
}

static nntc_status apply_config(nntc_weight_file *file, json_t *config, nntc_peft_info *info) {
  NNTC_TRY(check_method(config));
  info->fan_in_fan_out = is_set(json_object_get(config, "fan_in_fan_out"));
  for (nntc_stored_tensor *tensor = file->tensors; tensor < file->tensors + file->stored_count; tensor++) {
    const char *name = nntc_strip_peft_name(tensor->info.name, &file->region);
    if (!name) return NNTC_NO_MEMORY;
    if (!nntc_ends_with(name, "." NNTC_LORA_UP) || tensor->info.shape.rank != 2) continue;
    const double stored_rank = (double)tensor->info.shape.dims[1];
    double rank = stored_rank, alpha = DEFAULT_ALPHA;
    NNTC_TRY(look_up(config, "r", "rank_pattern", name, &rank));
    NNTC_TRY(look_up(config, "lora_alpha", "alpha_pattern", name, &alpha));
    if (rank != stored_rank) {
      return NNTC_FAIL(NNTC_BAD_DATA, "r is %g, but '%s' has the rank %g", rank, name, stored_rank);
    }
    tensor->lora_scale = alpha / (is_set(json_object_get(config, "use_rslora")) ? sqrt(rank) : rank);
  }
  return NNTC_OK;
}

static nntc_status read_config(nntc_weight_file *file, const char *path, nntc_peft_info *info) {
  const nntc_file from = nntc_file_at(path);
  char *text;
  json_t *config;
  nntc_status status = nntc_read_text_file(&from, MAX_CONFIG_BYTES, &file->region, &text);
  if (status != NNTC_OK) return status == NNTC_BAD_MODEL ? NNTC_BAD_DATA : status;
  NNTC_TRY(nntc_json_parse(text, strlen(text), &config));
  status = apply_config(file, config, info);
  json_decref(config);
  return status;
}

nntc_status nntc_read_peft_config(nntc_weight_file *file, bool is_at_path, nntc_peft_info *info) {
  bool has_adapters = false;
  *info = (nntc_peft_info){0};
  for (size_t i = 0; !file->info.format_version && i < file->stored_count; i++) {
    info->has_prefix |= prefix_length(file->tensors[i].info.name) > 0;
    has_adapters |= nntc_adapted_layer_length(file->tensors[i].info.name) && file->tensors[i].lora_scale == 0;
  }
  if (!is_at_path || !(has_adapters || info->has_prefix)) return NNTC_OK;
  const char *slash = strrchr(file->path, '/');
  const char *folder = nntc_region_text(&file->region, file->path, slash ? (size_t)(slash + 1 - file->path) : 0);
  const char *path = folder ? nntc_region_join(&file->region, folder, "", NNTC_PEFT_CONFIG) : NULL;
  if (!path) return NNTC_NO_MEMORY;
  info->has_config = !nntc_is_missing(path);
  if (info->has_config) NNTC_TRY_IN(read_config(file, path, info), "%s", path);
  return NNTC_OK;
}

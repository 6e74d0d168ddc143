#include "nntrainer-c/frontends/language/decoder_graph.h"

#include <math.h>
#include <stddef.h>
#include <string.h>

#include "nntrainer-c/formats/json.h"
#include "nntrainer-c/formats/safetensors.h"
#include "nntrainer-c/formats/text_file.h"
#include "nntrainer-c/params/schema.h"

#define DIVISORS_KEY "rope.divisors"
#define TENSORS_KEY "tensors"

enum { MAX_GRAPH_BYTES = 4 << 20 };

typedef enum { INTEGER, REAL, FLAG } setting_type;

#define SETTING(field, type) \
  { #field, offsetof(nntc_decoder_config, field), type }

static const struct {
  const char *name;
  size_t offset;
  setting_type type;
} settings[] = {
    SETTING(vocab_size, INTEGER),
    SETTING(hidden_size, INTEGER),
    SETTING(intermediate_size, INTEGER),
    SETTING(num_hidden_layers, INTEGER),
    SETTING(num_attention_heads, INTEGER),
    SETTING(num_key_value_heads, INTEGER),
    SETTING(head_dim, INTEGER),
    SETTING(max_position_embeddings, INTEGER),
    SETTING(rms_norm_eps, REAL),
    SETTING(rope.theta, REAL),
    SETTING(rope.factor, REAL),
    SETTING(rope.low_freq_factor, REAL),
    SETTING(rope.high_freq_factor, REAL),
    SETTING(rope.original_max_position_embeddings, REAL),
    SETTING(qkv_bias, FLAG),
    SETTING(output_bias, FLAG),
    SETTING(mlp_bias, FLAG),
    SETTING(qk_norm, FLAG),
    SETTING(tie_word_embeddings, FLAG),
};

static json_t *setting_to_json(const void *place, setting_type type) {
  if (type == INTEGER) return json_integer(*(const int64_t *)place);
  return type == REAL ? json_real(*(const double *)place) : json_boolean(*(const bool *)place);
}

static bool write_settings(const nntc_decoder_config *config, json_t *graph) {
  bool is_done = true;
  for (size_t i = 0; is_done && i < NNTC_COUNT(settings); i++) {
    json_t *value = setting_to_json((const char *)config + settings[i].offset, settings[i].type);
    is_done = json_object_set_new(graph, settings[i].name, value) == 0;
  }
  for (int64_t i = 0; is_done && config->rope.divisors && i < config->head_dim / 2; i++) {
    is_done = json_array_append_new(json_object_get(graph, DIVISORS_KEY), json_real(config->rope.divisors[i])) == 0;
  }
  return is_done;
}

static nntc_status fill_graph(const nntc_decoder_config *config, const nntc_decoder_checkpoint *checkpoint,
                              nntc_texts tensors, json_t *graph) {
  bool is_done = graph && write_settings(config, graph);
  for (size_t i = 0; is_done && i < tensors.count; i++) {
    const nntc_dtype *dtype;
    NNTC_TRY(checkpoint->describe(checkpoint, tensors.items[i], &(nntc_shape){0}, &dtype));
    json_t *name = json_string((dtype ? dtype : &nntc_dtype_fp32)->name);
    is_done = json_object_set_new(json_object_get(graph, TENSORS_KEY), tensors.items[i], name) == 0;
  }
  return is_done ? NNTC_OK : NNTC_FAIL(NNTC_NO_MEMORY, "out of memory");
}

nntc_status nntc_write_decoder_graph(const nntc_decoder_config *config, const nntc_decoder_checkpoint *checkpoint,
                                     nntc_texts tensors, nntc_region *region, nntc_file *graph) {
  json_t *json = json_pack("{s:[], s:{}}", DIVISORS_KEY, TENSORS_KEY);
  const nntc_status status = fill_graph(config, checkpoint, tensors, json);
  if (status != NNTC_OK) {
    json_decref(json);
    return status;
  }
  const char *text;
  NNTC_TRY(nntc_json_to_text(json, region, &text));
  *graph = nntc_file_in_buffer(text, strlen(text));
  return NNTC_OK;
}

typedef struct {
  nntc_decoder_checkpoint checkpoint;
  nntc_region region;
  const nntc_weight_file *weights; /* May be null. */
  nntc_name_index by_name;
  NNTC_LIST(const nntc_dtype *) dtypes;
} stored_graph;

static void close_graph(nntc_decoder_checkpoint *checkpoint) {
  nntc_region region = ((stored_graph *)checkpoint)->region;
  nntc_region_release(&region);
}

/* A tensor that was converted for the bundle is held as it would be from a Hugging Face folder. */
static nntc_status describe_stored(const nntc_decoder_checkpoint *self, const char *name, nntc_shape *shape,
                                   const nntc_dtype **dtype) {
  const stored_graph *graph = (const stored_graph *)self;
  size_t at;
  if (!nntc_name_index_find(&graph->by_name, name, &at)) return NNTC_FAIL(NNTC_BAD_DATA, "it is missing");
  *dtype = graph->dtypes.items[at];
  const nntc_stored_tensor *stored = graph->weights ? nntc_safetensors_find(graph->weights, name) : NULL;
  if (stored && stored->tensor.dtype != *dtype) {
    NNTC_TRY(nntc_check_readable(stored));
    *dtype = nntc_dtype_is_float(stored->tensor.dtype) || stored->scales ? NULL : stored->tensor.dtype;
  }
  if (*dtype == &nntc_dtype_fp32) *dtype = NULL;
  return NNTC_OK;
}

static nntc_status fail_setting(const char *name) {
  return NNTC_FAIL(NNTC_BAD_DATA, "its decoder's '%s' is missing or malformed", name);
}

static bool setting_from_json(const json_t *value, setting_type type, void *place) {
  if (type == INTEGER) *(int64_t *)place = json_integer_value(value);
  if (type == REAL) *(double *)place = json_number_value(value);
  if (type == FLAG) *(bool *)place = json_is_true(value);
  return type == FLAG ? json_is_boolean(value) : json_is_number(value);
}

static nntc_status read_divisors(const json_t *list, nntc_region *region, nntc_decoder_config *config) {
  const size_t count = json_array_size(list);
  if (!count) return NNTC_OK;
  if ((int64_t)count != config->head_dim / 2) return fail_setting(DIVISORS_KEY);
  float *divisors = NNTC_NEW(region, float, count);
  if (!divisors) return NNTC_NO_MEMORY;
  for (size_t i = 0; i < count; i++) {
    divisors[i] = (float)json_number_value(json_array_get(list, i));
    if (!isnormal(divisors[i]) || divisors[i] < 0) return fail_setting(DIVISORS_KEY);
  }
  config->rope.divisors = divisors;
  return NNTC_OK;
}

static nntc_status read_tensors(stored_graph *graph, json_t *tensors) {
  nntc_region *region = &graph->region;
  for (void *at = json_object_iter(tensors); at; at = json_object_iter_next(tensors, at)) {
    const char *key = json_object_iter_key(at), *dtype = json_string_value(json_object_iter_value(at));
    const char *name = nntc_region_text(region, key, strlen(key));
    nntc_format format;
    if (!name) return NNTC_NO_MEMORY;
    if (!dtype || nntc_parse_format(region->context, dtype, &format) != NNTC_OK) return fail_setting(name);
    NNTC_TRY(nntc_name_index_add(&graph->by_name, region, name, graph->dtypes.count));
    NNTC_TRY(NNTC_APPEND(region, &graph->dtypes, format.dtype));
  }
  return NNTC_OK;
}

static nntc_status read_parsed(stored_graph *graph, json_t *json, nntc_decoder_config *config) {
  for (size_t i = 0; i < NNTC_COUNT(settings); i++) {
    void *place = (char *)config + settings[i].offset;
    if (setting_from_json(json_object_get(json, settings[i].name), settings[i].type, place)) continue;
    return fail_setting(settings[i].name);
  }
  NNTC_TRY(read_divisors(json_object_get(json, DIVISORS_KEY), &graph->region, config));
  return read_tensors(graph, json_object_get(json, TENSORS_KEY));
}

static nntc_status read_graph(stored_graph *graph, const nntc_file *file, nntc_decoder_config *config) {
  nntc_region work = {.context = graph->region.context};
  char *text;
  json_t *json = NULL;
  nntc_status status = nntc_read_text_file(file, MAX_GRAPH_BYTES, &work, &text);
  if (status == NNTC_OK) status = nntc_json_parse(text, strlen(text), &json);
  if (status == NNTC_OK) status = read_parsed(graph, json, config);
  json_decref(json);
  nntc_region_release(&work);
  return status;
}

nntc_status nntc_decoder_graph_open(const nntc_context *context, const nntc_backbone_request *request,
                                    nntc_backbone **backbone) {
  nntc_region region = {.context = context};
  stored_graph *graph = NNTC_NEW(&region, stored_graph, 1);
  *backbone = NULL;
  if (!graph) return NNTC_NO_MEMORY;
  *graph = (stored_graph){{"bundle", .describe = describe_stored, .close = close_graph}, region, request->weights};
  nntc_decoder_config config = {0};
  const nntc_status status = read_graph(graph, &request->file, &config);
  if (status == NNTC_OK) return nntc_decoder_open(context, &config, &graph->checkpoint, request->outputs, backbone);
  close_graph(&graph->checkpoint);
  return status;
}

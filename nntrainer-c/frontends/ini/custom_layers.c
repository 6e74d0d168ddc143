#include "nntrainer-c/frontends/ini/custom_layers.h"

#include <string.h>

#include "base/text.h"
#include "layers/activation.h"
#include "layers/lengths.h"
#include "nntrainer-c/frontends/ini/document.h"
#include "nntrainer-c/frontends/ini/network.h"

enum { MAX_KEYS = 100, MAX_NESTING = 32 };

/* Its config is the text of each key. */
typedef struct {
  nntc_layer_type type;
  nntc_layer_descriptor descriptor;
  nntc_key keys[];
} custom_type;

bool nntc_custom_values_exist(nntc_builder *b, const nntc_value *values, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (values[i] > 0 && (size_t)values[i] < b->graph->values.count && nntc_shape_of(b->graph, values[i]).rank == 4) {
      continue;
    }
    return NNTC_REFUSE(b, "%s uses a value that this builder did not give it", b->type->name);
  }
  return b->graph->status == NNTC_OK;
}

static bool is_output(nntc_builder *b, nntc_value value) {
  if (!nntc_custom_values_exist(b, &value, 1)) return false;
  const nntc_shape shape = nntc_shape_of(b->graph, value);
  return b->depth || shape.dims[0] == b->batch ||
         NNTC_REFUSE(b, "its output of shape %s does not keep the batch size", nntc_shape_format(&shape).text);
}

static nntc_value custom_lower(nntc_builder *b, const void *config) {
  const nntc_layer_descriptor *descriptor = &((const custom_type *)b->type)->descriptor;
  const nntc_value first = descriptor->build(descriptor->user_data, b);
  for (size_t i = 0; i < b->more_outputs.count; i++) is_output(b, b->more_outputs.items[i]);
  return is_output(b, first) ? first : 0;
}

/* The front ends know the core types by name. The list is closed: every other built-in type yields to a registered one,
 * so that adding a type to the library breaks no application. */
static bool is_core_type(const char *name) {
  static const char names[] =
      "activation add addition attention batch_normalization cast ceil centroid_knn channel_shuffle clip concat "
      "constant_derivative conv1d conv2d conv2dtranspose cos cross cross_sigmoid cross_softmax depthwiseconv2d "
      "divide dropout embedding flatten floor floor_div floor_mod fully_connected gather gru grucell identity input "
      "kld layer_normalization lstm lstmcell matmul mol_attention mse multi_head_attention multiout multiply negative "
      "output "
      "permute pooling2d positional_encoding pow preprocess_flip preprocess_l2norm preprocess_translate reduce_mean "
      "reduce_sum reshape rmsnorm rnn rnncell sin slice split sqrt subtract swiglu tan tensor transpose upsample2d "
      "weight zoneout_lstmcell ";
  const size_t length = strlen(name);
  for (const char *at = names; *at; at = strchr(at, ' ') + 1) {
    size_t same = 0;
    while (same < length && at[same] == nntc_lower(name[same])) same++;
    if (same == length && at[same] == ' ') return true;
  }
  return false;
}

static nntc_status check_descriptor(const nntc_context *context, const nntc_layer_descriptor *descriptor) {
  NNTC_TRY(nntc_check_extension_name(descriptor->name));
  if (is_core_type(descriptor->name) || nntc_context_find(context, &nntc_registered_layers, descriptor->name)) {
    return NNTC_FAIL(NNTC_BAD_CALL, "there is a layer type '%s' already", descriptor->name);
  }
  if (!descriptor->build || descriptor->key_count > MAX_KEYS || (descriptor->key_count && !descriptor->keys)) {
    return NNTC_FAIL(NNTC_BAD_CALL, "layer type '%s' needs a build function, and at most %d keys", descriptor->name,
                     MAX_KEYS);
  }
  for (size_t i = 0; i < descriptor->key_count; i++) {
    const char *key = descriptor->keys[i].name;
    NNTC_TRY_IN(nntc_check_extension_name(key), "key %zu of layer type '%s'", i, descriptor->name);
    if (nntc_key_find(nntc_common_keys, key)) {
      return NNTC_FAIL(NNTC_BAD_CALL, "every layer has the key '%s' already", key);
    }
    for (size_t j = 0; j < i; j++) {
      if (nntc_same_name(descriptor->keys[j].name, key)) return NNTC_FAIL(NNTC_BAD_CALL, "'%s' is a key twice", key);
    }
  }
  return NNTC_OK;
}

nntc_status nntc_register_layer(nntc_context *context, const nntc_layer_descriptor *descriptor) {
  NNTC_TRY(check_descriptor(context, descriptor));
  const size_t count = descriptor->key_count;
  nntc_extension *extension = nntc_context_extend(context, &nntc_registered_layers, descriptor->name,
                                                  sizeof(custom_type) + (count + 1) * sizeof(nntc_key));
  if (!extension) return NNTC_NO_MEMORY;
  custom_type *custom = (custom_type *)extension->item;
  custom->descriptor = *descriptor;
  custom->type = (nntc_layer_type){.name = extension->name,
                                   .config_size = (uint32_t)(count * sizeof(const char *)),
                                   .keys = custom->keys,
                                   .min_inputs = descriptor->min_inputs,
                                   .max_inputs = descriptor->max_inputs,
                                   .may_mix_samples = true,
                                   .lower = custom_lower};
  for (size_t i = 0; i < count; i++) {
    const nntc_layer_key *key = &descriptor->keys[i];
    custom->keys[i] = (nntc_key){.name = key->name,
                                 .offset = (uint32_t)(i * sizeof(const char *)),
                                 .parse = nntc_parse_text_key,
                                 .default_value = key->fallback,
                                 .required = !key->fallback};
  }
  return NNTC_OK;
}

const char *nntc_custom_text(nntc_builder *b, const char *key) {
  const nntc_key *row = nntc_key_find(b->type->keys, key);
  if (row) return ((const char *const *)b->config)[row - b->type->keys];
  (void)NNTC_REFUSE(b, "%s asks for '%s', which is not among its keys", b->type->name, key);
  return "";
}

/* Keeps the first failure's message, which parsing would overwrite. */
static bool parse_value(nntc_builder *b, const nntc_key *key, const char *text, void *field) {
  if (b->graph->status != NNTC_OK) return false;
  if (nntc_graph_set_status(b->graph, nntc_key_assign(key, text, b->graph->region, field))) return true;
  nntc_error_context("%s", key->name);
  return false;
}

double nntc_custom_number(nntc_builder *b, const char *key) {
  double number = 0;
  return parse_value(b, &(nntc_key){.name = key, .parse = nntc_parse_real_key}, nntc_custom_text(b, key), &number)
             ? number
             : 0;
}

nntc_value nntc_custom_weight(nntc_builder *b, const char *name, nntc_shape shape, const char *initializer) {
  nntc_parameter_spec spec = {name, shape, shape.rank > 1 ? NNTC_ROLE_MATRIX : NNTC_ROLE_VECTOR,
                              .nntrainer = {.shape = NNTC_SHAPE(1, 1, 1, 1), .type = NNTC_NNTRAINER_FP32}};
  const nntc_key key = {name, .parse = nntc_parse_choice_key, NNTC_CHOICES(nntc_initializer_names)};
  if (!parse_value(b, &key, initializer, &spec.initializer)) return 0;
  memcpy(spec.nntrainer.shape.dims + 4 - shape.rank, shape.dims, (size_t)shape.rank * sizeof *shape.dims);
  const nntc_value weight = nntc_weight(b, spec);
  return weight ? nntc_reshape(b->graph, nntc_decoded(b->graph, weight), spec.nntrainer.shape) : 0;
}

static nntc_status configure(nntc_builder *inner, const char *name, const char *type, const char *keys,
                             int *activation) {
  static const nntc_key activation_keys[] = {
      {"activation", .parse = nntc_parse_choice_key, NNTC_CHOICES(nntc_activation_names), .default_value = "none"},
      {0}};
  nntc_region *region = inner->parameters->table->region; /* Weight specs may point into the config. */
  if (inner->parameters->table->is_complete) region = inner->graph->persistent_region;
  if (++inner->depth > MAX_NESTING) return NNTC_FAIL(NNTC_BAD_MODEL, "layers nest deeper than %d", MAX_NESTING);
  NNTC_TRY(nntc_find_layer_type(region->context, type, &inner->type));
  if (inner->type->label) return NNTC_FAIL(NNTC_BAD_MODEL, "%s takes a label, so it needs a section of its own", type);
  if (inner->input_count || !inner->type->needs_no_input) {
    NNTC_TRY(nntc_check_input_count(inner->type, inner->input_count));
  }

  nntc_section section = {.name = name};
  void *config = nntc_region_allocate(region, 1, inner->type->config_size);
  inner->config = config;
  inner->name = nntc_region_join(region, inner->name, ".", name);
  inner->prefix = nntc_region_join(region, inner->prefix, ".", name);
  if (!config || !inner->name || !inner->prefix) return NNTC_NO_MEMORY;
  if (keys) NNTC_TRY(nntc_section_from_properties(&section, keys, region));
  if (nntc_section_find(&section, "lengths") && nntc_layer_takes_lengths(inner->type)) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "lengths names a section, so %s needs a section of its own", type);
  }
  const nntc_key_group groups[] = {{activation_keys, activation},
                                   {inner->type->keys, config},
                                   {inner->type->has_weight_keys ? nntc_weight_keys : NULL, config}};
  return nntc_section_parse(&section, groups, NNTC_COUNT(groups), region);
}

nntc_value nntc_custom_sublayer(nntc_builder *b, const char *name, const char *type, const char *keys,
                                const nntc_value *inputs, size_t input_count) {
  if (!nntc_custom_values_exist(b, inputs, input_count)) return 0;
  nntc_builder inner = *b;
  inner.inputs = inputs;
  inner.input_count = input_count;
  inner.has_rows = false;
  inner.outputs_read = 1;
  inner.more_outputs = (nntc_value_list){0};
  int activation = NNTC_IDENTITY;
  if (!nntc_graph_set_status(b->graph, configure(&inner, name, type, keys, &activation))) return 0;
  const nntc_value y = inner.type->lower(&inner, inner.config);
  return nntc_apply_activation(b->graph, y, activation);
}

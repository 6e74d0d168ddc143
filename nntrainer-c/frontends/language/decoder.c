#include "nntrainer-c/frontends/language/decoder.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

#include "nntrainer-c/frontends/language/decoder_graph.h"

/* The layers of a block, in execution order. */
enum {
  INPUT_NORM,
  Q_PROJ,
  K_PROJ,
  V_PROJ,
  Q_NORM,
  K_NORM,
  ATTENTION,
  O_PROJ,
  POST_NORM,
  GATE_PROJ,
  UP_PROJ,
  ACTIVATION,
  DOWN_PROJ,
  BLOCK_OUTPUT,
  BLOCK_LAYERS
};

/* They are named as the modules of transformers are. */
static const struct {
  char name[28], type[20];
} block_layers[BLOCK_LAYERS] = {
    [INPUT_NORM] = {".input_layernorm", "rmsnorm"},
    [Q_PROJ] = {".self_attn.q_proj", "fully_connected"},
    [K_PROJ] = {".self_attn.k_proj", "fully_connected"},
    [V_PROJ] = {".self_attn.v_proj", "fully_connected"},
    [Q_NORM] = {".self_attn.q_norm", "rmsnorm"},
    [K_NORM] = {".self_attn.k_norm", "rmsnorm"},
    [ATTENTION] = {".self_attn.attention", "attention"},
    [O_PROJ] = {".self_attn.o_proj", "fully_connected"},
    [POST_NORM] = {".post_attention_layernorm", "rmsnorm"},
    [GATE_PROJ] = {".mlp.gate_proj", "fully_connected"},
    [UP_PROJ] = {".mlp.up_proj", "fully_connected"},
    [ACTIVATION] = {".mlp.act_fn", "swiglu"},
    [DOWN_PROJ] = {".mlp.down_proj", "fully_connected"},
    [BLOCK_OUTPUT] = {".residual", "addition"},
};

/* A tensor of the checkpoint. It has no name if the layer lacks it. */
typedef struct {
  const char *name;
  nntc_shape shape;
  nntc_role role;
  const nntc_dtype *dtype;
} decoder_tensor;

typedef struct {
  decoder_tensor weight, bias;
} layer_tensors;

typedef struct {
  nntc_backbone backbone;
  nntc_region region;
  nntc_decoder_config config;
  nntc_decoder_checkpoint *checkpoint;
  NNTC_LIST(layer_tensors) tensors; /* By layer. */
  NNTC_LIST(size_t) output_layers;
} decoder;

/* One call of the forward function. Its values are batch:1:length:width, and it visits the layers in their order. */
typedef struct {
  const decoder *model;
  nntc_builder *b;
  nntc_graph *g;
  nntc_value *layer_outputs;
  size_t layer;
} tracer;

static const layer_tensors *begin_layer(const tracer *t) {
  if (t->g->status == NNTC_OK) t->g->layer = t->model->backbone.layers.items[t->layer].name;
  return &t->model->tensors.items[t->layer];
}

static nntc_value end_layer(tracer *t, nntc_value y) { return t->layer_outputs[t->layer++] = y; }

static nntc_value declare_for(const tracer *t, size_t owner, const decoder_tensor *tensor) {
  if (!tensor->name) return 0;
  const nntc_builder *b = t->b;
  const char *layer = t->model->backbone.layers.items[owner].name;
  nntc_parameter_spec spec = {tensor->name, tensor->shape, tensor->role,
                              .nntrainer.shape = NNTC_SHAPE(1, 1, 1, nntc_shape_elements(&tensor->shape))};
  nntc_weight_storage storage = b->storage;
  const bool has_no_key = !storage.otherwise.dtype || storage.otherwise.dtype == &nntc_dtype_fp32;
  if (tensor->dtype && has_no_key) storage.original = (nntc_format){tensor->dtype};
  const nntc_parameter parameter = {.layer = layer,
                                    .spec = &spec,
                                    .storage = &storage,
                                    .frozen = nntc_backbone_layer_is_frozen(b, layer),
                                    .max_gradient_norm = b->max_gradient_norm};
  return nntc_declare_parameter(t->g, b->parameters, b->prefix, parameter);
}

static nntc_value project(tracer *t, nntc_value x) {
  const layer_tensors *tensors = begin_layer(t);
  const nntc_value weight = declare_for(t, t->layer, &tensors->weight);
  return end_layer(t, nntc_linear(t->g, x, weight, declare_for(t, t->layer, &tensors->bias)));
}

/* The weight is as wide as the row, or as a head. */
static nntc_value normalize(tracer *t, nntc_value x) {
  const decoder_tensor *weight = &begin_layer(t)->weight;
  const nntc_value gamma = declare_for(t, t->layer, weight);
  if (t->g->status != NNTC_OK) return end_layer(t, 0);
  const nntc_shape shape = nntc_shape_of(t->g, x);
  const int64_t size = weight->shape.dims[0], heads = shape.dims[3] / size;
  if (heads > 1) x = nntc_reshape(t->g, x, NNTC_SHAPE(shape.dims[0], shape.dims[2], heads, size));
  const nntc_value y = nntc_layer_norm(t->g, x, gamma, 0, t->model->config.rms_norm_eps, false);
  return end_layer(t, heads > 1 ? nntc_reshape(t->g, y, shape) : y);
}

static nntc_value attend(tracer *t, nntc_value x) {
  const nntc_decoder_config *c = &t->model->config;
  nntc_value queries = project(t, x);
  nntc_value keys = project(t, x);
  const nntc_value values = project(t, x);
  if (c->qk_norm) {
    queries = normalize(t, queries);
    keys = normalize(t, keys);
  }
  (void)begin_layer(t);
  const nntc_rotary rotary = {c->head_dim, c->rope};
  const nntc_attention how = {c->num_attention_heads, (float)(1 / sqrt((double)c->head_dim)), .causal = true};
  queries = nntc_rotate(t->g, queries, rotary);
  keys = nntc_rotate(t->g, keys, rotary);
  return project(t, end_layer(t, nntc_attend(t->g, queries, keys, values, 0, how)));
}

static nntc_value feed_forward(tracer *t, nntc_value x) {
  const nntc_value gate = project(t, x);
  const nntc_value up = project(t, x);
  (void)begin_layer(t);
  return project(t, end_layer(t, nntc_multiply(t->g, nntc_activate(t->g, gate, NNTC_SWISH), up)));
}

static nntc_value emit_block(tracer *t, nntc_value x) {
  x = nntc_add(t->g, x, attend(t, normalize(t, x)));
  const nntc_value change = feed_forward(t, normalize(t, x));
  (void)begin_layer(t);
  return end_layer(t, nntc_add(t->g, x, change));
}

static void forward(const nntc_backbone *backbone, nntc_builder *b, nntc_value *outputs, nntc_value *layer_outputs) {
  const decoder *d = (const decoder *)backbone;
  nntc_graph *g = b->graph;
  tracer t = {d, b, g, layer_outputs};
  const nntc_shape ids = nntc_input_shape(b, 0);
  if (ids.rank != 2) {
    (void)NNTC_REFUSE(b, "input_ids must be batch:length, not %s", nntc_shape_format(&ids).text);
    return;
  }
  const decoder_tensor *embedding = &begin_layer(&t)->weight;
  const nntc_value table = declare_for(&t, 0, embedding);
  nntc_value x = nntc_reshape(g, b->inputs[0], NNTC_SHAPE(ids.dims[0], 1, ids.dims[1]));
  x = end_layer(&t, nntc_embed(g, x, table));
  for (int64_t i = 0; i < d->config.num_hidden_layers && g->status == NNTC_OK; i++) x = emit_block(&t, x);
  if (g->status != NNTC_OK) return;
  x = normalize(&t, x);
  if (d->config.tie_word_embeddings) {
    (void)begin_layer(&t);
    (void)end_layer(&t, nntc_linear(g, x, declare_for(&t, 0, embedding), 0));
  } else {
    (void)project(&t, x);
  }
  for (size_t i = 0; i < d->output_layers.count && g->status == NNTC_OK; i++) {
    const nntc_value y = layer_outputs[d->output_layers.items[i]];
    outputs[i] = nntc_reshape(g, y, NNTC_SHAPE(ids.dims[0], ids.dims[1], nntc_shape_of(g, y).dims[3]));
  }
}

static nntc_status open_weight(const nntc_backbone *backbone, const char *name, nntc_region *region,
                               nntc_backbone_weight *weight) {
  const nntc_decoder_checkpoint *checkpoint = ((const decoder *)backbone)->checkpoint;
  return checkpoint->open_weight(checkpoint, name, region, weight);
}

static nntc_status copy_graph(nntc_backbone *backbone, nntc_region *region, nntc_file *graph) {
  const decoder *d = (const decoder *)backbone;
  const nntc_texts tensors = {backbone->weights.items, backbone->weights.count};
  return nntc_write_decoder_graph(&d->config, d->checkpoint, tensors, region, graph);
}

static void close_decoder(nntc_backbone *backbone) {
  decoder *d = (decoder *)backbone;
  nntc_region region = d->region;
  d->checkpoint->close(d->checkpoint);
  nntc_region_release(&region);
}

static nntc_status find_tensor(decoder *d, const char *layer, const char *kind, decoder_tensor *tensor) {
  nntc_shape stored = tensor->shape;
  const char *name = tensor->name = nntc_region_join(&d->region, layer, ".", kind);
  if (!name) return NNTC_NO_MEMORY;
  NNTC_TRY_IN(d->checkpoint->describe(d->checkpoint, name, &stored, &tensor->dtype), "tensor '%s'", name);
  if (!nntc_shape_equal(&stored, &tensor->shape)) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "tensor '%s' has the shape %s, but the model's settings give it %s", name,
                     nntc_shape_format(&stored).text, nntc_shape_format(&tensor->shape).text);
  }
  return NNTC_APPEND(&d->region, &d->backbone.weights, name);
}

/* A layer has no weight if it has no rows, and a vector if it has no columns. */
typedef struct {
  int64_t rows, columns;
  bool has_bias;
} layer_sizes;

static nntc_status add_layer(decoder *d, const char *name, const char *type, layer_sizes sizes) {
  layer_tensors tensors = {{.shape = NNTC_SHAPE(sizes.rows), .role = NNTC_ROLE_VECTOR}};
  tensors.bias = tensors.weight;
  if (!name) return NNTC_NO_MEMORY;
  if (sizes.columns) {
    tensors.weight.shape = NNTC_SHAPE(sizes.rows, sizes.columns);
    tensors.weight.role = d->tensors.count ? NNTC_ROLE_MATRIX : NNTC_ROLE_EMBEDDING;
  }
  if (sizes.rows) NNTC_TRY(find_tensor(d, name, "weight", &tensors.weight));
  if (sizes.has_bias) NNTC_TRY(find_tensor(d, name, "bias", &tensors.bias));
  NNTC_TRY(NNTC_APPEND_FREEING(&d->region, &d->tensors, tensors));
  return NNTC_APPEND_FREEING(&d->region, &d->backbone.layers, (nntc_module_layer){name, type});
}

static nntc_status add_block(decoder *d, int64_t index) {
  const nntc_decoder_config *c = &d->config;
  const int64_t width = c->hidden_size, inner = c->intermediate_size;
  const int64_t queries = c->num_attention_heads * c->head_dim, keys = c->num_key_value_heads * c->head_dim;
  const layer_sizes sizes[BLOCK_LAYERS] = {[INPUT_NORM] = {width},
                                           [Q_PROJ] = {queries, width, c->qkv_bias},
                                           [K_PROJ] = {keys, width, c->qkv_bias},
                                           [V_PROJ] = {keys, width, c->qkv_bias},
                                           [Q_NORM] = {c->head_dim},
                                           [K_NORM] = {c->head_dim},
                                           [O_PROJ] = {width, queries, c->output_bias},
                                           [POST_NORM] = {width},
                                           [GATE_PROJ] = {inner, width, c->mlp_bias},
                                           [UP_PROJ] = {inner, width, c->mlp_bias},
                                           [DOWN_PROJ] = {width, inner, c->mlp_bias}};
  char block[40];
  (void)snprintf(block, sizeof block, "model.layers.%" PRId64, index);
  for (int i = 0; i < BLOCK_LAYERS; i++) {
    if (!c->qk_norm && (i == Q_NORM || i == K_NORM)) continue;
    NNTC_TRY(
        add_layer(d, nntc_region_join(&d->region, block, "", block_layers[i].name), block_layers[i].type, sizes[i]));
  }
  return NNTC_OK;
}

static nntc_status add_layers(decoder *d) {
  const nntc_decoder_config *c = &d->config;
  const layer_sizes table = {c->vocab_size, c->hidden_size};
  NNTC_TRY(add_layer(d, "model.embed_tokens", "embedding", table));
  for (int64_t i = 0; i < c->num_hidden_layers; i++) NNTC_TRY(add_block(d, i));
  NNTC_TRY(add_layer(d, "model.norm", "rmsnorm", (layer_sizes){c->hidden_size}));
  return add_layer(d, "lm_head", "fully_connected", c->tie_word_embeddings ? (layer_sizes){0} : table);
}

static nntc_status add_output(decoder *d, const char *name, const char *layer) {
  nntc_suggestion suggestion = {.unknown = layer};
  for (size_t i = 0; i < d->backbone.layers.count; i++) {
    if (!nntc_same_name(d->backbone.layers.items[i].name, layer)) continue;
    NNTC_TRY(NNTC_APPEND(&d->region, &d->output_layers, i));
    return NNTC_APPEND(&d->region, &d->backbone.outputs, (nntc_backbone_port){name, &nntc_dtype_fp32});
  }
  for (size_t i = 0; i < d->backbone.layers.count; i++) {
    nntc_suggestion_offer(&suggestion, d->backbone.layers.items[i].name);
  }
  return nntc_fail_unknown("layer for 'output'", &suggestion);
}

static nntc_status add_ports(decoder *d, nntc_texts outputs) {
  const nntc_backbone_port ids = {"input_ids", &nntc_dtype_int32, true, NNTC_SHAPE(NNTC_FREE_BATCH, NNTC_FREE_LENGTH),
                                  d->config.vocab_size};
  NNTC_TRY(NNTC_APPEND(&d->region, &d->backbone.inputs, ids));
  for (size_t i = 0; i < outputs.count; i++) NNTC_TRY(add_output(d, outputs.items[i], outputs.items[i]));
  return outputs.count ? NNTC_OK : add_output(d, "logits", "lm_head");
}

static nntc_status check_frequencies(const nntc_decoder_config *c) {
  const nntc_rotary_frequencies *f = &c->rope;
  if (!(f->theta >= 1 && f->theta < INFINITY)) return NNTC_FAIL(NNTC_BAD_MODEL, "rope_theta must be 1 or more");
  const bool can_scale = f->factor >= 1 && f->low_freq_factor > 0 && f->high_freq_factor > f->low_freq_factor &&
                         f->original_max_position_embeddings > 0;
  if (f->factor == 0 || can_scale) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_MODEL,
                   "Llama 3's rope scaling needs a factor of 1 or more, 0 < low_freq_factor < high_freq_factor, and a "
                   "positive original_max_position_embeddings");
}

static nntc_status check_config(const nntc_decoder_config *c) {
  const struct {
    const char *name;
    int64_t value;
  } sizes[] = {{"vocab_size", c->vocab_size},
               {"hidden_size", c->hidden_size},
               {"intermediate_size", c->intermediate_size},
               {"num_hidden_layers", c->num_hidden_layers},
               {"num_attention_heads", c->num_attention_heads},
               {"num_key_value_heads", c->num_key_value_heads},
               {"head_dim", c->head_dim}};
  for (size_t i = 0; i < NNTC_COUNT(sizes); i++) {
    if (sizes[i].value >= 1 && sizes[i].value <= INT32_MAX) continue;
    return NNTC_FAIL(NNTC_BAD_MODEL, "%s is %" PRId64 ", but must be from 1 to %d", sizes[i].name, sizes[i].value,
                     INT32_MAX);
  }
  if (c->num_attention_heads % c->num_key_value_heads) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "num_key_value_heads must divide num_attention_heads");
  }
  if (c->head_dim % 2) return NNTC_FAIL(NNTC_BAD_MODEL, "head_dim must be even");
  if (!(c->rms_norm_eps > 0 && c->rms_norm_eps <= 1)) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "rms_norm_eps must be above 0 and at most 1");
  }
  return check_frequencies(c);
}

/* It leaves out what the shapes of the weights show. */
static uint32_t checksum_of(const nntc_decoder_config *c) {
  const float factor = c->rope.divisors ? c->rope.divisors[c->head_dim / 2 - 1] : (float)c->rope.factor;
  const float settings[] = {(float)c->head_dim, (float)c->rms_norm_eps, (float)c->rope.theta, factor};
  return (uint32_t)crc32(0, (const Bytef *)settings, sizeof settings);
}

static nntc_status build(decoder *d, nntc_texts outputs) {
  NNTC_TRY(check_config(&d->config));
  for (size_t i = 0; i < d->checkpoint->file_count; i++) {
    NNTC_TRY(NNTC_APPEND(&d->region, &d->backbone.files, d->checkpoint->files[i]));
  }
  d->backbone.context_length = d->config.max_position_embeddings;
  d->backbone.checksum = checksum_of(&d->config);
  NNTC_TRY(add_layers(d));
  return add_ports(d, outputs);
}

nntc_status nntc_decoder_open(const nntc_context *context, const nntc_decoder_config *config,
                              nntc_decoder_checkpoint *checkpoint, nntc_texts outputs, nntc_backbone **backbone) {
  nntc_region region = {.context = context};
  decoder *d = NNTC_NEW(&region, decoder, 1);
  *backbone = NULL;
  if (!d) {
    checkpoint->close(checkpoint);
    return NNTC_NO_MEMORY;
  }
  *d = (decoder){{checkpoint->format, .forward = forward, .open_weight = open_weight, .copy_graph = copy_graph,
                  .graph_ending = NNTC_DECODER_GRAPH_ENDING, .close = close_decoder},
                 region,
                 *config,
                 checkpoint};
  const nntc_status status = build(d, outputs);
  if (status != NNTC_OK) {
    close_decoder(&d->backbone);
    return status;
  }
  *backbone = &d->backbone;
  return NNTC_OK;
}

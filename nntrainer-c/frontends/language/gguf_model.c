#include "nntrainer-c/frontends/language/gguf_model.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "nntrainer-c/formats/elements.h"
#include "nntrainer-c/frontends/language/gguf_config.h"

#define ROPE_DIVISORS "rope_freqs.weight"
#define SPLIT_ENDING "-%05" PRId64 "-of-%05" PRId64 ".gguf"

/* GGUF's names of layers, and those of transformers. */
typedef struct {
  char gguf[12], ours[28];
} layer_name;

static const layer_name outer_layers[] = {
    {"token_embd", "model.embed_tokens"},
    {"output_norm", "model.norm"},
    {"output", "lm_head"},
};

static const layer_name block_layers[] = {
    {"attn_norm", "input_layernorm"},    {"attn_q", "self_attn.q_proj"},
    {"attn_k", "self_attn.k_proj"},      {"attn_v", "self_attn.v_proj"},
    {"attn_q_norm", "self_attn.q_norm"}, {"attn_k_norm", "self_attn.k_norm"},
    {"attn_output", "self_attn.o_proj"}, {"ffn_norm", "post_attention_layernorm"},
    {"ffn_gate", "mlp.gate_proj"},       {"ffn_up", "mlp.up_proj"},
    {"ffn_down", "mlp.down_proj"},
};

typedef struct {
  const nntc_extent *file;
  const nntc_gguf_tensor *stored;
  bool is_used;
} model_tensor;

typedef struct {
  nntc_decoder_checkpoint checkpoint;
  nntc_region region;
  NNTC_LIST(nntc_backbone_file) files;
  NNTC_LIST(nntc_gguf *) splits;
  NNTC_LIST(model_tensor) tensors;
  nntc_name_index by_name;  /* By the names of transformers. */
  const int64_t *row_order; /* For q_proj, and as far as it goes for k_proj. Null if they are in our order. */
} gguf_model;

static void close_model(nntc_decoder_checkpoint *checkpoint) {
  gguf_model *model = (gguf_model *)checkpoint;
  nntc_region region = model->region;
  for (size_t i = 0; i < model->splits.count; i++) nntc_extent_close(&model->splits.items[i]->extent);
  nntc_region_release(&region);
}

static model_tensor *find_tensor(const gguf_model *model, const char *name) {
  size_t at;
  return nntc_name_index_find(&model->by_name, name, &at) ? &model->tensors.items[at] : NULL;
}

static nntc_status describe(const nntc_decoder_checkpoint *self, const char *name, nntc_shape *shape,
                            const nntc_dtype **dtype) {
  model_tensor *tensor = find_tensor((const gguf_model *)self, name);
  if (!tensor) return NNTC_FAIL(NNTC_BAD_DATA, "it is missing");
  tensor->is_used = true;
  *shape = tensor->stored->shape;
  *dtype = tensor->stored->dtype == &nntc_dtype_fp32 ? NULL : tensor->stored->dtype;
  return nntc_gguf_check_readable(tensor->stored);
}

static nntc_elements elements_of(const model_tensor *tensor) {
  const nntc_extent *file = tensor->file;
  return (nntc_elements){file->fd, file->start + tensor->stored->offset, tensor->stored->dtype, .memory = file->memory};
}

typedef struct {
  nntc_elements elements;
  int64_t row_length;
  const int64_t *row_order;
} tensor_source;

static nntc_status read_values(void *self, int64_t first, int64_t count, float *values) {
  const tensor_source *s = self;
  if (!s->row_order) return nntc_elements_read(&s->elements, first, count, values);
  for (int64_t done = 0, run; done < count; done += run) {
    const int64_t row = (first + done) / s->row_length, column = (first + done) % s->row_length;
    run = nntc_min(count - done, s->row_length - column);
    NNTC_TRY(nntc_elements_read(&s->elements, s->row_order[row] * s->row_length + column, run, values + done));
  }
  return NNTC_OK;
}

static nntc_status open_weight(const nntc_decoder_checkpoint *self, const char *name, nntc_region *region,
                               nntc_backbone_weight *weight) {
  const gguf_model *model = (const gguf_model *)self;
  const model_tensor *tensor = find_tensor(model, name);
  tensor_source *source = NNTC_NEW(region, tensor_source, 1);
  if (!tensor) return NNTC_FAIL(NNTC_BAD_DATA, "it is missing");
  if (!source) return NNTC_NO_MEMORY;
  const nntc_tensor stored = {.shape = tensor->stored->shape, .dtype = tensor->stored->dtype};
  const bool is_rotated = strstr(name, ".q_proj.") || strstr(name, ".k_proj.");
  const nntc_elements elements = elements_of(tensor);
  *source = (tensor_source){elements, nntc_shape_product(&stored.shape, 1, stored.shape.rank),
                            is_rotated ? model->row_order : NULL};
  const size_t bytes = nntc_tensor_bytes(&stored);
  const nntc_file range = elements.memory ? nntc_file_in_buffer(elements.memory + elements.offset, bytes)
                                          : nntc_file_in_descriptor(elements.fd, elements.offset, (int64_t)bytes);
  *weight = (nntc_backbone_weight){{read_values, source}, stored, range, source->row_order};
  return NNTC_OK;
}

/* Returns the name that transformers gives the tensor, its own if there is none, or null without memory. */
static const char *translate_name(nntc_region *region, const char *name) {
  const size_t digits = strncmp(name, "blk.", 4) == 0 ? strspn(name + 4, "0123456789") : 0;
  const bool is_in_block = digits && digits < 10 && name[4 + digits] == '.';
  const char *layer = is_in_block ? name + 5 + digits : name;
  const size_t length = strcspn(layer, ".");
  const layer_name *names = is_in_block ? block_layers : outer_layers;
  for (size_t i = 0; i < (is_in_block ? NNTC_COUNT(block_layers) : NNTC_COUNT(outer_layers)); i++) {
    if (strlen(names[i].gguf) != length || strncmp(names[i].gguf, layer, length) != 0) continue;
    char block[32] = "";
    if (is_in_block) (void)snprintf(block, sizeof block, "model.layers.%.*s.", (int)digits, name + 4);
    return nntc_region_join(region, block, names[i].ours, layer + length);
  }
  return name;
}

static nntc_status open_split(gguf_model *model, const nntc_file *file) {
  nntc_region *region = &model->region;
  nntc_gguf *gguf = NNTC_NEW(region, nntc_gguf, 1);
  if (!gguf) return NNTC_NO_MEMORY;
  NNTC_TRY(NNTC_APPEND(region, &model->splits, gguf));
  NNTC_TRY(nntc_gguf_open(file, region, gguf));
  const char *path = file->kind == NNTC_AT_PATH ? file->name : NULL;
  NNTC_TRY(NNTC_APPEND(region, &model->files, (nntc_backbone_file){path, gguf->extent.fd}));
  int64_t index = 0;
  NNTC_TRY(nntc_gguf_read_size(gguf, "split.no", &index));
  if ((size_t)index + 1 != model->splits.count) {
    return NNTC_FAIL(NNTC_BAD_DATA, "it is part %" PRId64 " of a split model, but part %zu is needed here", index + 1,
                     model->splits.count);
  }
  for (size_t i = 0; i < gguf->tensors.count; i++) {
    const nntc_gguf_tensor *stored = &gguf->tensors.items[i];
    const char *name = translate_name(region, stored->name);
    if (!name) return NNTC_NO_MEMORY;
    if (find_tensor(model, name)) return NNTC_FAIL(NNTC_BAD_DATA, "tensor '%s' appears twice", stored->name);
    NNTC_TRY(nntc_name_index_add(&model->by_name, region, name, model->tensors.count));
    NNTC_TRY(NNTC_APPEND_FREEING(region, &model->tensors, (model_tensor){&gguf->extent, stored}));
  }
  return NNTC_OK;
}

/* The other parts are found by their names. */
static nntc_status open_splits(gguf_model *model, const nntc_file *first) {
  int64_t count = 1;
  char ending[64];
  NNTC_TRY(open_split(model, first));
  NNTC_TRY(nntc_gguf_read_size(model->splits.items[0], "split.count", &count));
  if (count <= 1) return NNTC_OK;
  (void)snprintf(ending, sizeof ending, SPLIT_ENDING, (int64_t)1, count);
  if (first->kind != NNTC_AT_PATH || !nntc_ends_with(first->name, ending)) {
    return NNTC_FAIL(NNTC_BAD_DATA, "it is the first of %" PRId64 " parts, so it needs a path that ends in %s", count,
                     ending);
  }
  const char *stem = nntc_region_text(&model->region, first->name, strlen(first->name) - strlen(ending));
  for (int64_t part = 2; part <= count; part++) {
    (void)snprintf(ending, sizeof ending, SPLIT_ENDING, part, count);
    const nntc_file file = nntc_file_at(stem ? nntc_region_join(&model->region, stem, "", ending) : NULL);
    if (!file.name) return NNTC_NO_MEMORY;
    NNTC_TRY_IN(open_split(model, &file), "%s", file.name);
  }
  return NNTC_OK;
}

static nntc_status read_divisors(gguf_model *model, nntc_decoder_config *config) {
  const nntc_shape expected = NNTC_SHAPE(config->head_dim / 2);
  nntc_shape shape;
  NNTC_TRY(describe(&model->checkpoint, ROPE_DIVISORS, &shape, &(const nntc_dtype *){NULL}));
  if (!nntc_shape_equal(&shape, &expected)) return NNTC_FAIL(NNTC_BAD_MODEL, "it must be half as long as a head");
  float *divisors = NNTC_NEW(&model->region, float, (size_t)shape.dims[0]);
  if (!divisors) return NNTC_NO_MEMORY;
  const nntc_elements elements = elements_of(find_tensor(model, ROPE_DIVISORS));
  NNTC_TRY(nntc_elements_read(&elements, 0, shape.dims[0], divisors));
  for (int64_t i = 0; i < shape.dims[0]; i++) {
    if (!isnormal(divisors[i]) || divisors[i] < 0) return NNTC_FAIL(NNTC_BAD_MODEL, "its values must be positive");
  }
  config->rope.divisors = divisors;
  return NNTC_OK;
}

static nntc_status read_config(gguf_model *model, nntc_decoder_config *config, bool *interleaves_heads) {
  NNTC_TRY(nntc_read_gguf_config(model->splits.items[0], &model->region, config, interleaves_heads));
  const model_tensor *embedding = find_tensor(model, NNTC_DECODER_EMBEDDING);
  if (!embedding) return NNTC_FAIL(NNTC_BAD_DATA, "tensor 'token_embd.weight' is missing");
  config->vocab_size = embedding->stored->shape.dims[0];
  config->tie_word_embeddings = !find_tensor(model, NNTC_DECODER_HEAD);
  config->qkv_bias = find_tensor(model, "model.layers.0.self_attn.q_proj.bias") != NULL;
  config->output_bias = find_tensor(model, "model.layers.0.self_attn.o_proj.bias") != NULL;
  config->mlp_bias = find_tensor(model, "model.layers.0.mlp.up_proj.bias") != NULL;
  if (find_tensor(model, ROPE_DIVISORS)) NNTC_TRY_IN(read_divisors(model, config), "tensor '" ROPE_DIVISORS "'");
  return NNTC_OK;
}

/* llama.cpp rotates neighbours, so its converter moves row i of a head's first half to 2i, and of its second half to
 * 2i + 1. Undoing that as the rows load keeps adapters and saved weights in the order of transformers. */
static nntc_status order_rows(gguf_model *model, const nntc_decoder_config *config) {
  const int64_t size = config->head_dim, half = size / 2, rows = config->num_attention_heads * size;
  int64_t *order = NNTC_NEW(&model->region, int64_t, (size_t)rows);
  if (!order) return NNTC_NO_MEMORY;
  for (int64_t row = 0; row < rows; row++) order[row] = row / size * size + 2 * (row % half) + row % size / half;
  model->row_order = order;
  return NNTC_OK;
}

static nntc_status check_all_used(const gguf_model *model) {
  for (size_t i = 0; i < model->tensors.count; i++) {
    if (model->tensors.items[i].is_used) continue;
    return NNTC_FAIL(NNTC_BAD_MODEL, "tensor '%s' has no place in the model that the metadata describes",
                     model->tensors.items[i].stored->name);
  }
  return NNTC_OK;
}

nntc_status nntc_gguf_model_open(const nntc_context *context, const nntc_backbone_request *request,
                                 nntc_backbone **backbone) {
  nntc_region region = {.context = context};
  gguf_model *model = NNTC_NEW(&region, gguf_model, 1);
  *backbone = NULL;
  if (!model) return NNTC_NO_MEMORY;
  *model = (gguf_model){{"GGUF", .describe = describe, .open_weight = open_weight, .close = close_model}, region};
  nntc_decoder_config config;
  bool interleaves_heads = false;
  nntc_status status = open_splits(model, &request->file);
  if (status == NNTC_OK) status = read_config(model, &config, &interleaves_heads);
  if (status != NNTC_OK) {
    close_model(&model->checkpoint);
    return status;
  }
  model->checkpoint.files = model->files.items;
  model->checkpoint.file_count = model->files.count;
  NNTC_TRY(nntc_decoder_open(context, &config, &model->checkpoint, request->outputs, backbone));
  status = check_all_used(model);
  if (status == NNTC_OK && interleaves_heads) status = order_rows(model, &config);
  if (status == NNTC_OK) return NNTC_OK;
  (*backbone)->close(*backbone);
  *backbone = NULL;
  return status;
}

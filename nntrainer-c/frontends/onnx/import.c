/* Prepares a model step by step, and describes it as a backbone. */
#include "nntrainer-c/frontends/onnx/import.h"

#include <zlib.h>

#include "base/sizes.h"
#include "base/text.h"
#include "nntrainer-c/frontends/onnx/qdq.h"

/* A size that shares its name with the batch's is the batch too. An image's free sides are not a length. */
static int64_t free_size(const nntc_onnx_model *model, const nntc_onnx_declaration *input, int axis) {
  const char *name = input->size_names[axis], *batch = model->inputs.items[0].size_names[0];
  if (axis == 0 || (name && batch && *name && strcmp(name, batch) == 0)) return NNTC_FREE_BATCH;
  for (int other = 1; other < input->shape.rank; other++) {
    if (other == axis || input->shape.dims[other] >= 0) continue;
    const char *other_name = input->size_names[other];
    if (!name || !other_name || strcmp(name, other_name) != 0) return NNTC_FREE_SIZE;
  }
  return NNTC_FREE_LENGTH;
}

static bool keeps_numbers(const nntc_onnx_node *node) {
  return node && node->input_count &&
         (nntc_onnx_node_is(node, "Cast") || (node->op->only_moves && node->op->max_inputs != NNTC_ONNX_VARIADIC));
}

/* Finds for each symbol the fewest rows of the embeddings that it indexes. */
static void find_indices(const nntc_onnx_model *model, int64_t *rows) {
  for (size_t i = model->order.count; i--;) {
    const nntc_onnx_node *node = model->order.items[i];
    const nntc_onnx_symbol *table = nntc_onnx_input_of(model, node, 0);
    const bool embeds = nntc_onnx_node_is(node, "Gather") && table->parameter && table->role == NNTC_ROLE_EMBEDDING &&
                        !nntc_onnx_node_int(node, "axis", 0);
    if (!embeds && !keeps_numbers(node)) continue;
    int64_t *limit = &rows[node->inputs[embeds]];
    const int64_t own = embeds ? table->tensor->shape.dims[0] : rows[node->outputs[0]];
    if (own && (!*limit || own < *limit)) *limit = own;
  }
}

static nntc_status describe_input(nntc_onnx_model *model, const nntc_onnx_declaration *input, int64_t indices) {
  nntc_backbone_port port = {
      input->name,     nntc_onnx_compute_dtype(input->type), input->type == NNTC_ONNX_INT64, input->shape, indices,
      (int)input->type};
  if (!input->type) return NNTC_FAIL(NNTC_BAD_MODEL, "it is not a tensor");
  if (!port.dtype) return NNTC_FAIL(NNTC_BAD_MODEL, "%s is not supported", nntc_onnx_type_name(input->type));
  if (!input->has_shape) return NNTC_FAIL(NNTC_BAD_MODEL, "it has no shape; export the model with one");
  int64_t elements = 1;
  for (int axis = 0; axis < port.shape.rank; axis++) {
    const int64_t size = input->shape.dims[axis];
    if (size < 0) port.shape.dims[axis] = free_size(model, input, axis);
    if (!size) return NNTC_FAIL(NNTC_BAD_MODEL, "it is empty, which is not supported");
    if (!nntc_checked_multiply(elements, nntc_max(size, 1), &elements) || (uint64_t)elements > NNTC_MAX_BYTES) {
      return NNTC_FAIL(NNTC_BAD_MODEL, "its shape, %s, is too large", nntc_shape_format(&input->shape).text);
    }
  }
  return NNTC_APPEND(&model->region, &model->backbone.inputs, port);
}

static nntc_status describe_ports(nntc_onnx_model *model) {
  int64_t *rows = NNTC_NEW(&model->region, int64_t, model->symbols.count);
  if (!rows) return NNTC_NO_MEMORY;
  find_indices(model, rows);
  for (size_t i = 0; i < model->inputs.count; i++) {
    const nntc_onnx_declaration *input = &model->inputs.items[i];
    NNTC_TRY_IN(describe_input(model, input, rows[input->symbol]), "the input '%s'", input->name);
  }
  for (size_t i = 0; i < model->outputs.count; i++) {
    const nntc_onnx_declaration *output = &model->outputs.items[i];
    const nntc_dtype *dtype = output->type ? nntc_onnx_compute_dtype(output->type) : &nntc_dtype_fp32;
    if (!dtype) {
      return NNTC_FAIL(NNTC_BAD_MODEL, "the output '%s' holds %s, which is not supported", output->name,
                       nntc_onnx_type_name(output->type));
    }
    const nntc_backbone_port port = {output->name, dtype, output->type == NNTC_ONNX_INT64,
                                     .onnx_type = (int)output->type};
    NNTC_TRY(NNTC_APPEND(&model->region, &model->backbone.outputs, port));
  }
  return NNTC_OK;
}

static nntc_status list_files(nntc_onnx_model *model) {
  nntc_backbone *backbone = &model->backbone;
  NNTC_TRY(NNTC_APPEND(&model->region, &backbone->files, (nntc_backbone_file){model->path, model->file.fd}));
  for (size_t i = 0; i < model->data_files.count; i++) {
    const nntc_onnx_data_file *file = model->data_files.items[i];
    NNTC_TRY(NNTC_APPEND(&model->region, &backbone->files, (nntc_backbone_file){file->path, file->extent.fd}));
  }
  return NNTC_OK;
}

static void add_bytes(uint32_t *crc, const void *bytes, size_t count) { *crc = (uint32_t)crc32_z(*crc, bytes, count); }
static void add_text(uint32_t *crc, const char *text) { add_bytes(crc, text, strlen(text) + 1); }

static void add_tensor(uint32_t *crc, const nntc_onnx_tensor *tensor, bool with_values) {
  add_text(crc, nntc_shape_format(&tensor->shape).text);
  if (with_values && tensor->bytes) add_bytes(crc, tensor->memory, (size_t)tensor->bytes);
}

static uint32_t checksum_of(const nntc_onnx_model *model) {
  uint32_t crc = 0;
  for (size_t i = 0; i < model->order.count; i++) {
    const nntc_onnx_node *node = model->order.items[i];
    add_text(&crc, node->type);
    for (size_t in = 0; in < node->input_count; in++) add_text(&crc, nntc_onnx_input_of(model, node, in)->name);
    for (size_t a = 0; a < node->attributes.count; a++) {
      const nntc_onnx_attribute_data *data = &node->attributes.items[a];
      add_text(&crc, data->name);
      if (data->tensor.type) add_tensor(&crc, &data->tensor, true);
      for (size_t t = 0; t < data->texts.count; t++) add_text(&crc, data->texts.items[t]);
    }
  }
  for (size_t i = 0; i < model->symbols.count; i++) {
    const nntc_onnx_symbol *symbol = &model->symbols.items[i];
    if (symbol->is_needed && symbol->tensor) add_tensor(&crc, symbol->tensor, !symbol->parameter);
  }
  for (size_t i = 0; i < model->outputs.count; i++) {
    add_text(&crc, model->symbols.items[model->outputs.items[i].symbol].name);
  }
  return crc;
}

static nntc_status open_weight(const nntc_backbone *backbone, const char *name, nntc_region *region,
                               nntc_backbone_weight *weight) {
  const nntc_onnx_model *model = (const nntc_onnx_model *)backbone;
  size_t index;
  if (!nntc_name_index_find(&model->parameters, name, &index)) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "the file has no weight '%s'", name);
  }
  const nntc_onnx_symbol *symbol = &model->symbols.items[index];
  if (symbol->tensor->quantized) return nntc_onnx_open_quantized(symbol->tensor, symbol->is_transposed, region, weight);
  return nntc_onnx_open_tensor(symbol->tensor, region, weight);
}

static void close_model(nntc_backbone *backbone) {
  nntc_onnx_model *model = (nntc_onnx_model *)backbone;
  if (!model) return;
  const nntc_context *context = model->region.context;
  for (size_t i = 0; i < model->data_files.count; i++) nntc_extent_close(&model->data_files.items[i]->extent);
  nntc_extent_close(&model->file);
  nntc_region_release(&model->region);
  nntc_release(context, model);
}

static nntc_status prepare(nntc_onnx_model *model, const nntc_backbone_request *request) {
  const nntc_file *file = &request->file;
  NNTC_TRY(nntc_extent_open(file, &model->file));
  if (file->kind == NNTC_AT_PATH) {
    model->path = nntc_region_text(&model->region, file->name, strlen(file->name));
    if (!model->path) return NNTC_NO_MEMORY;
  }
  NNTC_TRY(nntc_onnx_read(model));
  NNTC_TRY(nntc_onnx_connect(model, request->outputs));
  NNTC_TRY(nntc_onnx_fold_quantization(model));
  NNTC_TRY(nntc_onnx_find_fusions(model));
  NNTC_TRY(nntc_onnx_find_weights(model));
  NNTC_TRY(nntc_onnx_find_layers(model));
  NNTC_TRY(describe_ports(model));
  model->backbone.checksum = checksum_of(model);
  return list_files(model);
}

/* The caller closes the model even after a failure. */
static nntc_status open_model(const nntc_context *context, const nntc_backbone_request *request,
                              nntc_onnx_model **model) {
  *model = nntc_allocate(context, sizeof **model);
  if (!*model) return NNTC_NO_MEMORY;
  **model = (nntc_onnx_model){.backbone = {.format = "ONNX",
                                           .forward = nntc_onnx_forward,
                                           .open_weight = open_weight,
                                           .copy_graph = nntc_onnx_copy_graph,
                                           .graph_ending = ".onnx",
                                           .close = close_model},
                              .region.context = context,
                              .lacks_weights = request->lacks_weights};
  return prepare(*model, request);
}

/* Returns the name of the value that a layer gives, or else the name itself. */
static const char *output_of_layer(const nntc_onnx_model *whole, const char *name) {
  for (size_t i = 0; i < whole->order.count; i++) {
    const nntc_onnx_node *node = whole->order.items[i];
    if (!node->ends_layer || !nntc_same_name(whole->backbone.layers.items[node->layer].name, name)) continue;
    if (node->outputs[0]) return whole->symbols.items[node->outputs[0]].name;
  }
  return name;
}

/* Layers get their names from the whole model. If that cannot be opened, this repeats the first failure. */
static nntc_status open_up_to_layers(const nntc_context *context, const nntc_backbone_request *request,
                                     nntc_onnx_model **model) {
  nntc_onnx_model *whole = NULL;
  nntc_status status =
      open_model(context, &(nntc_backbone_request){request->file, .lacks_weights = request->lacks_weights}, &whole);
  const char **names = status == NNTC_OK ? NNTC_NEW(&whole->region, const char *, request->outputs.count) : NULL;
  if (status == NNTC_OK && !names) status = NNTC_NO_MEMORY;
  for (size_t i = 0; names && i < request->outputs.count; i++)
    names[i] = output_of_layer(whole, request->outputs.items[i]);
  nntc_backbone_request by_values = *request;
  if (names) by_values.outputs.items = names;
  if (status != NNTC_NO_MEMORY) status = open_model(context, &by_values, model);
  for (size_t i = 0; names && status == NNTC_OK && i < request->outputs.count; i++) {
    const char *name = request->outputs.items[i];
    (*model)->backbone.outputs.items[i].name = nntc_region_text(&(*model)->region, name, strlen(name));
    if (!(*model)->backbone.outputs.items[i].name) status = NNTC_NO_MEMORY;
  }
  close_model((nntc_backbone *)whole);
  return status;
}

nntc_status nntc_onnx_open(const nntc_context *context, const nntc_backbone_request *request,
                           nntc_backbone **backbone) {
  context = nntc_context_or_default(context);
  nntc_onnx_model *model = NULL;
  nntc_status status = open_model(context, request, &model);
  if (model && model->has_unknown_output) {
    close_model(&model->backbone);
    model = NULL;
    status = open_up_to_layers(context, request, &model);
  }
  if (status == NNTC_OK) {
    *backbone = &model->backbone;
  } else {
    close_model((nntc_backbone *)model);
  }
  return status;
}

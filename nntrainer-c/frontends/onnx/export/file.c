/* nanopb calls each callback once to count its bytes, and again to write them. Counting reads no weights. */
#include "nntrainer-c/frontends/onnx/export/file.h"

#include <inttypes.h>
#include <pb_encode.h>
#include <stdio.h>
#include <string.h>

#include "nntrainer-c/formats/output.h"
#include "nntrainer-c/frontends/onnx/onnx.pb.h"

enum { BUFFER_BYTES = 1 << 16, EXTERNAL_LOCATION = 1 };

/* Smaller tensors stay in the model, where shape inference can read them. The others start at multiples of this. */
enum { EXTERNAL_ALIGNMENT = 4096 };

/* External data has no header, so this text fills the room before the first tensor. */
static const char data_signature[] = NNTC_ONNX_PRODUCER " external data\n";

typedef struct {
  nntc_output output;
  nntc_status status;
  size_t used;
  pb_byte_t buffer[BUFFER_BYTES];
} buffered_file;

typedef struct {
  const nntc_graph_builder *graph;
  const char *data_name; /* The name of the file of external data, or null. */
} model_file;

/* A message's callbacks get an item, together with the file. */
typedef struct {
  const model_file *file;
  const void *items;
  size_t count;
} field_source;

typedef bool field_encoder(pb_ostream_t *stream, const pb_field_t *field, void *const *argument);

static pb_callback_t callback(field_encoder *encode, const void *argument) {
  return (pb_callback_t){.funcs.encode = argument ? encode : NULL, .arg = (void *)argument};
}

static bool flush(buffered_file *file) {
  if (file->status == NNTC_OK) file->status = nntc_atomic_file_append(&file->output.file, file->buffer, file->used);
  file->used = 0;
  return file->status == NNTC_OK;
}

static bool append(pb_ostream_t *stream, const pb_byte_t *bytes, size_t count) {
  buffered_file *file = stream->state;
  while (count) {
    const size_t part = count < BUFFER_BYTES - file->used ? count : BUFFER_BYTES - file->used;
    memcpy(file->buffer + file->used, bytes, part);
    file->used += part;
    bytes += part;
    count -= part;
    if (file->used == BUFFER_BYTES && !flush(file)) return false;
  }
  return true;
}

static bool put_message(pb_ostream_t *stream, const pb_field_t *field, const pb_msgdesc_t *type, const void *message) {
  return pb_encode_tag_for_field(stream, field) && pb_encode_submessage(stream, type, message);
}

static bool put_text(pb_ostream_t *stream, const pb_field_t *field, const char *text) {
  return pb_encode_tag_for_field(stream, field) && pb_encode_string(stream, (const pb_byte_t *)text, strlen(text));
}

static bool encode_text(pb_ostream_t *stream, const pb_field_t *field, void *const *argument) {
  return put_text(stream, field, *argument);
}

static pb_callback_t text(const char *value) { return callback(encode_text, value); }

static bool encode_texts(pb_ostream_t *stream, const pb_field_t *field, void *const *argument) {
  const field_source *source = *argument;
  for (size_t i = 0; i < source->count; i++) {
    if (!put_text(stream, field, ((const char *const *)source->items)[i])) return false;
  }
  return true;
}

static bool encode_integers(pb_ostream_t *stream, const pb_field_t *field, void *const *argument) {
  const field_source *source = *argument;
  for (size_t i = 0; i < source->count; i++) {
    if (!pb_encode_tag_for_field(stream, field)) return false;
    if (!pb_encode_varint(stream, (uint64_t)((const int64_t *)source->items)[i])) return false;
  }
  return true;
}

static bool encode_names(pb_ostream_t *stream, const pb_field_t *field, void *const *argument) {
  const field_source *source = *argument;
  nntc_symbol *const *symbols = source->items;
  for (size_t i = 0; i < source->count; i++) {
    if (!put_text(stream, field, symbols[i] ? symbols[i]->name : "")) return false;
  }
  return true;
}

static bool encode_entries(pb_ostream_t *stream, const pb_field_t *field, void *const *argument) {
  const field_source *source = *argument;
  const nntc_key_and_value *entries = source->items;
  for (size_t i = 0; i < source->count; i++) {
    const onnx_Entry entry = {.key = text(entries[i].key), .value = text(entries[i].value)};
    if (!put_message(stream, field, onnx_Entry_fields, &entry)) return false;
  }
  return true;
}

static bool encode_attributes(pb_ostream_t *stream, const pb_field_t *field, void *const *argument) {
  for (const nntc_node_attribute *a = *argument; a; a = a->next) {
    const field_source items = {.items = a->items, .count = a->count};
    const onnx_Attribute attribute = {.name = text(a->name),
                                      .has_f = a->type == NNTC_FLOAT_FIELD,
                                      .f = a->real,
                                      .has_i = a->type == NNTC_INT_FIELD,
                                      .i = a->integer,
                                      .s = text(a->type == NNTC_STRING_FIELD ? a->items : NULL),
                                      .ints = callback(encode_integers, a->type == NNTC_INTS_FIELD ? &items : NULL),
                                      .strings = callback(encode_texts, a->type == NNTC_STRINGS_FIELD ? &items : NULL),
                                      .has_type = true,
                                      .type = a->type};
    if (!put_message(stream, field, onnx_Attribute_fields, &attribute)) return false;
  }
  return true;
}

static bool encode_nodes(pb_ostream_t *stream, const pb_field_t *field, void *const *argument) {
  const nntc_graph_builder *graph = *argument;
  for (size_t i = 0; i < graph->nodes.count; i++) {
    const nntc_graph_node *n = graph->nodes.items[i];
    const field_source inputs = {.items = n->inputs, .count = n->input_count};
    const field_source outputs = {.items = n->outputs, .count = n->output_count};
    const onnx_Node node = {.inputs = callback(encode_names, &inputs),
                            .outputs = callback(encode_names, &outputs),
                            .name = text(n->name),
                            .op_type = text(n->op_type),
                            .attributes = callback(encode_attributes, n->attributes)};
    if (!put_message(stream, field, onnx_Node_fields, &node)) return false;
  }
  return true;
}

static size_t bytes_of(const nntc_symbol *tensor) {
  return nntc_dtype_bytes(nntc_element_dtype(tensor->type), nntc_shape_elements(&tensor->shape));
}

static bool put_values(pb_ostream_t *stream, const nntc_symbol *tensor) {
  if (!tensor->numbers.read || !stream->callback) return pb_write(stream, tensor->bytes, bytes_of(tensor));
  buffered_file *file = stream->state;
  const nntc_dtype *dtype = nntc_element_dtype(tensor->type);
  const int64_t total = nntc_shape_elements(&tensor->shape);
  enum { CHUNK = NNTC_CHUNK_FLOATS / 2 };
  float numbers[CHUNK];
  int64_t encoded[CHUNK] = {0};
  for (int64_t first = 0; first < total; first += CHUNK) {
    const int64_t count = nntc_min(total - first, CHUNK);
    file->status = tensor->numbers.read(tensor->numbers.self, first, count, numbers);
    if (file->status != NNTC_OK) {
      nntc_error_context("'%s'", tensor->name);
      return false;
    }
    if (nntc_dtype_holds_integers(dtype)) {
      for (int64_t i = 0; i < count; i++) {
        dtype->write_integers((char *)encoded + nntc_dtype_bytes(dtype, i), &(int64_t){(int64_t)numbers[i]}, 1);
      }
    } else {
      nntc_dtype_write(dtype, encoded, 0, count, numbers);
    }
    if (!pb_write(stream, (const pb_byte_t *)encoded, nntc_dtype_bytes(dtype, count))) return false;
  }
  return true;
}

static bool encode_values(pb_ostream_t *stream, const pb_field_t *field, void *const *argument) {
  return pb_encode_tag_for_field(stream, field) && pb_encode_varint(stream, bytes_of(*argument)) &&
         put_values(stream, *argument);
}

static bool is_large(const nntc_symbol *tensor) { return bytes_of(tensor) >= EXTERNAL_ALIGNMENT; }

static bool encode_initializers(pb_ostream_t *stream, const pb_field_t *field, void *const *argument) {
  const model_file *file = *argument;
  int64_t offset = EXTERNAL_ALIGNMENT;
  for (size_t i = 0; i < file->graph->initializers.count; i++) {
    const nntc_symbol *symbol = file->graph->initializers.items[i];
    const bool is_external = file->data_name && is_large(symbol);
    char start[24], length[24];
    (void)snprintf(start, sizeof start, "%" PRId64, offset);
    (void)snprintf(length, sizeof length, "%zu", bytes_of(symbol));
    const nntc_key_and_value entries[] = {{"location", file->data_name}, {"offset", start}, {"length", length}};
    const field_source place = {.items = entries, .count = NNTC_COUNT(entries)};
    const field_source dims = {.items = symbol->shape.dims, .count = (size_t)symbol->shape.rank};
    const onnx_Tensor tensor = {.dims = callback(encode_integers, &dims),
                                .has_data_type = true,
                                .data_type = (int32_t)symbol->type,
                                .name = text(symbol->name),
                                .raw_data = callback(encode_values, is_external ? NULL : symbol),
                                .external_data = callback(encode_entries, is_external ? &place : NULL),
                                .has_data_location = is_external,
                                .data_location = EXTERNAL_LOCATION};
    if (!put_message(stream, field, onnx_Tensor_fields, &tensor)) return false;
    if (is_external) offset += nntc_round_up((int64_t)bytes_of(symbol), EXTERNAL_ALIGNMENT);
  }
  return true;
}

static bool encode_dimensions(pb_ostream_t *stream, const pb_field_t *field, void *const *argument) {
  const field_source *source = *argument;
  const nntc_graph_builder *graph = source->file->graph;
  const nntc_symbol *symbol = source->items;
  for (int axis = 0; axis < (symbol->is_port ? symbol->dims.rank : symbol->shape.rank); axis++) {
    nntc_size size = symbol->is_port ? symbol->dims.dims[axis] : NULL;
    onnx_Dimension dimension = {.has_value = !size || !size->is_free,
                                .value = size ? size->in_trace[0] : symbol->shape.dims[axis]};
    if (!dimension.has_value && size == graph->batch) dimension.name = text("batch");
    if (!dimension.has_value && size == graph->length) dimension.name = text("length");
    if (!dimension.has_value && size == graph->height) dimension.name = text("height");
    if (!dimension.has_value && size == graph->width) dimension.name = text("width");
    if (!put_message(stream, field, onnx_Dimension_fields, &dimension)) return false;
  }
  return true;
}

/* Describes the ports, or the initializers that have a mark. */
static bool encode_value_infos(pb_ostream_t *stream, const pb_field_t *field, void *const *argument) {
  const field_source *source = *argument;
  for (size_t i = 0; i < source->count; i++) {
    const nntc_symbol *symbol = ((nntc_symbol *const *)source->items)[i];
    if (!symbol->is_port && !symbol->kind) continue;
    const nntc_key_and_value mark = {"pkg.torch.export.graph_signature.InputSpec.kind", symbol->kind};
    const field_source marks = {.items = &mark, .count = !symbol->is_port}, dims = {source->file, symbol};
    const onnx_TensorType type = {.has_elem_type = true,
                                  .elem_type = (int32_t)symbol->type,
                                  .has_shape = true,
                                  .shape.dims = callback(encode_dimensions, &dims)};
    const onnx_ValueInfo info = {.name = text(symbol->name),
                                 .has_type = true,
                                 .type = {.has_tensor_type = true, .tensor_type = type},
                                 .metadata = callback(encode_entries, &marks)};
    if (!put_message(stream, field, onnx_ValueInfo_fields, &info)) return false;
  }
  return true;
}

static bool encode_opset(pb_ostream_t *stream, const pb_field_t *field, void *const *argument) {
  const nntc_graph_builder *graph = *argument;
  const onnx_Opset opset = {.domain = text(""), .has_version = true, .version = graph->opset};
  return put_message(stream, field, onnx_Opset_fields, &opset);
}

static bool put_model(pb_ostream_t *stream, const model_file *file) {
  const nntc_graph_builder *graph = file->graph;
  const field_source inputs = {file, graph->inputs.items, graph->inputs.count};
  const field_source outputs = {file, graph->outputs.items, graph->outputs.count};
  const field_source marked = {file, graph->initializers.items, graph->initializers.count};
  const field_source metadata = {file, graph->metadata.items, graph->metadata.count};
  const onnx_Model model = {.has_ir_version = true,
                            .ir_version = graph->opset == NNTC_EXPORT_OPSET ? 9 : 10,
                            .producer_name = text(NNTC_ONNX_PRODUCER),
                            .producer_version = text(NNTC_VERSION),
                            .has_graph = true,
                            .graph = {.nodes = callback(encode_nodes, graph),
                                      .name = text("main_graph"),
                                      .initializers = callback(encode_initializers, file),
                                      .inputs = callback(encode_value_infos, &inputs),
                                      .outputs = callback(encode_value_infos, &outputs),
                                      .value_infos = callback(encode_value_infos, &marked)},
                            .opsets = callback(encode_opset, graph),
                            .metadata = callback(encode_entries, &metadata)};
  return pb_encode(stream, onnx_Model_fields, &model);
}

static bool pad_from(pb_ostream_t *stream, size_t bytes) {
  static pb_byte_t zeros[EXTERNAL_ALIGNMENT]; /* Not const, which would store them in the library. */
  return pb_write(stream, zeros, nntc_align(bytes, EXTERNAL_ALIGNMENT) - bytes);
}

static bool put_external_data(pb_ostream_t *stream, const model_file *file) {
  if (!pb_write(stream, (const pb_byte_t *)data_signature, sizeof data_signature)) return false;
  size_t last_bytes = sizeof data_signature;
  for (size_t i = 0; i < file->graph->initializers.count; i++) {
    const nntc_symbol *tensor = file->graph->initializers.items[i];
    if (!is_large(tensor)) continue;
    stream->bytes_written = 0; /* The count would overflow a size_t of 32 bits. */
    if (!pad_from(stream, last_bytes) || !put_values(stream, tensor)) return false;
    last_bytes = bytes_of(tensor);
  }
  return true;
}

static nntc_status fill(buffered_file *to, bool (*put)(pb_ostream_t *, const model_file *), const model_file *file) {
  NNTC_TRY(nntc_output_open(&to->output));
  pb_ostream_t stream = {.callback = append, .state = to, .max_size = SIZE_MAX};
  if (put(&stream, file) && flush(to)) return NNTC_OK;
  return to->status != NNTC_OK ? to->status : NNTC_FAIL(NNTC_IO_ERROR, "cannot encode: %s", PB_GET_ERROR(&stream));
}

/* Neither file replaces an earlier one until both are whole. */
static nntc_status write_files(buffered_file *model, buffered_file *data, const model_file *file) {
  NNTC_TRY(fill(model, put_model, file));
  if (file->data_name) {
    NNTC_TRY_IN(fill(data, put_external_data, file), "%s", data->output.path);
    NNTC_TRY_IN(nntc_output_commit(&data->output), "%s", data->output.path);
  }
  return nntc_output_commit(&model->output);
}

nntc_status nntc_write_onnx_file(nntc_graph_builder *graph, const nntc_export_request *request) {
  nntc_store *store = request->compiler->store;
  buffered_file *files = NNTC_NEW(graph->region, buffered_file, 2);
  const char *data_path = nntc_region_join(graph->region, request->path, "", NNTC_ONNX_DATA_SUFFIX);
  if (!files || !data_path) return NNTC_NO_MEMORY;

  uint64_t bytes = 0;
  for (size_t i = 0; i < graph->initializers.count; i++) bytes += bytes_of(graph->initializers.items[i]);
  const char *slash = strrchr(data_path, '/'), *data_name = slash ? slash + 1 : data_path;
  const model_file file = {graph, bytes > (uint64_t)request->max_inline_bytes ? data_name : NULL};
  files[0].output = (nntc_output){store->context,      request->path,  NNTC_OUTPUT_ONNX,
                                  &store->known_files, .bytes = bytes, .is_conversion = true};
  files[1].output = files[0].output;
  files[1].output.path = data_path;
  files[1].output.signature = data_signature;

  const nntc_status status = write_files(&files[0], &files[1], &file);
  nntc_output_close(&files[0].output);
  nntc_output_close(&files[1].output);
  return status;
}

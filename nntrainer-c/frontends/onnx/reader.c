/* Decodes ONNX's protocol buffers with nanopb. The file is streamed, and raw tensors are skipped, not read. */
#include <inttypes.h>
#include <pb_decode.h>

#include "base/sizes.h"
#include "base/text.h"
#include "nntrainer-c/frontends/onnx/model.h"
#include "nntrainer-c/frontends/onnx/onnx.pb.h"
#include "nntrainer-c/params/schema.h"

enum { FIRST_OPSET = 11, MAX_NODES = 200000 };
enum { ATTRIBUTE_FLOAT = 1, ATTRIBUTE_INT = 2, ATTRIBUTE_FLOATS = 6, ATTRIBUTE_INTS = 7 };

typedef struct {
  nntc_onnx_model *model;
  nntc_region *region;
  nntc_status status; /* A failure of our own, which nanopb only sees as a callback that returns false. */
  int64_t position;
  nntc_range buffered;
  unsigned char buffer[1 << 13];
} reader;

/* The argument of each callback. */
typedef struct {
  reader *r;
  void *target;
} destination;

#define INTO(function, r, target) ((pb_callback_t){.funcs.decode = (function), .arg = &(destination){(r), (target)}})

static reader *reader_of(void *const *arg) { return ((const destination *)*arg)->r; }
static void *target_of(void *const *arg) { return ((const destination *)*arg)->target; }

static bool succeeds(reader *r, nntc_status status) {
  if (r->status == NNTC_OK) r->status = status;
  return r->status == NNTC_OK;
}

static bool pull(pb_istream_t *stream, pb_byte_t *bytes, size_t count) {
  reader *r = stream->state;
  while (count) {
    if (r->position >= r->buffered.end) {
      r->buffered = (nntc_range){r->position, nntc_min(r->position + (int64_t)sizeof r->buffer, r->model->file.bytes)};
      const size_t size = (size_t)nntc_length(r->buffered);
      if (!size || !succeeds(r, nntc_extent_read(&r->model->file, r->position, r->buffer, size))) return false;
    }
    const size_t part = (size_t)nntc_min((int64_t)count, r->buffered.end - r->position);
    memcpy(bytes, r->buffer + (r->position - r->buffered.begin), part);
    bytes += part;
    count -= part;
    r->position += (int64_t)part;
  }
  return true;
}

/* nanopb hands a field that has no length to its callback in a stream of its own. */
static bool skip_rest(pb_istream_t *stream, reader *r) {
  if (stream->callback != pull) return false;
  r->position += (int64_t)stream->bytes_left;
  stream->bytes_left = 0;
  return true;
}

static bool read_text(pb_istream_t *stream, const pb_field_t *field, void **arg) {
  reader *r = reader_of(arg);
  char *text = nntc_region_allocate(r->region, stream->bytes_left + 1, 1);
  if (!text) return succeeds(r, NNTC_NO_MEMORY);
  *(const char **)target_of(arg) = text;
  return pb_read(stream, (pb_byte_t *)text, stream->bytes_left);
}

static bool append_text(pb_istream_t *stream, const pb_field_t *field, void **arg) {
  reader *r = reader_of(arg);
  nntc_onnx_texts *list = target_of(arg);
  const char *text = NULL;
  return read_text(stream, field, &INTO(read_text, r, &text).arg) && succeeds(r, NNTC_APPEND(r->region, list, text));
}

typedef NNTC_LIST(unsigned char) byte_list;

static unsigned char *extend(reader *r, byte_list *list, size_t bytes) {
  const size_t needed = list->count + bytes;
  if (needed > list->capacity && !succeeds(r, NNTC_RESERVE(r->region, list, needed + list->count))) return NULL;
  list->count = needed;
  return list->items + needed - bytes;
}

/* Floats and doubles have the bytes of raw data. */
static bool append_fixed(pb_istream_t *stream, const pb_field_t *field, void **arg) {
  if (!stream->bytes_left) return true;
  unsigned char *room = extend(reader_of(arg), target_of(arg), stream->bytes_left);
  return room && pb_read(stream, room, stream->bytes_left);
}

static bool append_varint(pb_istream_t *stream, const pb_field_t *field, void **arg) {
  uint64_t number;
  if (!stream->bytes_left) return true;
  if (!pb_decode_varint(stream, &number)) return false;
  unsigned char *room = extend(reader_of(arg), target_of(arg), sizeof number);
  if (room) memcpy(room, &number, sizeof number);
  return room;
}

/* Metadata holds stack traces, so only the values of some keys are kept. */
typedef struct {
  const char *key;
  const char **value;
} wanted_entry;

typedef struct {
  const wanted_entry *wanted;
  const char **found;
} entry_search;

static bool read_key(pb_istream_t *stream, const pb_field_t *field, void **arg) {
  entry_search *search = target_of(arg);
  char key[64] = "";
  if (stream->bytes_left >= sizeof key) return skip_rest(stream, reader_of(arg));
  if (!pb_read(stream, (pb_byte_t *)key, stream->bytes_left)) return false;
  for (const wanted_entry *entry = search->wanted; entry->key; entry++) {
    if (strcmp(entry->key, key) == 0) search->found = entry->value;
  }
  return true;
}

static bool read_value(pb_istream_t *stream, const pb_field_t *field, void **arg) {
  const entry_search *search = target_of(arg);
  if (!search->found) return skip_rest(stream, reader_of(arg));
  return read_text(stream, field, &INTO(read_text, reader_of(arg), search->found).arg);
}

static bool read_entry(pb_istream_t *stream, const pb_field_t *field, void **arg) {
  reader *r = reader_of(arg);
  entry_search search = {target_of(arg)};
  onnx_Entry entry = {.key = INTO(read_key, r, &search), .value = INTO(read_value, r, &search)};
  return pb_decode(stream, onnx_Entry_fields, &entry);
}

static bool add_size(reader *r, nntc_shape *shape, int64_t size) {
  if (shape->rank == NNTC_MAX_RANK) {
    return succeeds(r, NNTC_FAIL(NNTC_BAD_MODEL, "a tensor has more than %d axes, which is the limit", NNTC_MAX_RANK));
  }
  shape->dims[shape->rank++] = size;
  return true;
}

static bool read_size(pb_istream_t *stream, const pb_field_t *field, void **arg) {
  uint64_t size;
  if (!stream->bytes_left) return true;
  return pb_decode_varint(stream, &size) && add_size(reader_of(arg), target_of(arg), (int64_t)size);
}

static bool read_raw_data(pb_istream_t *stream, const pb_field_t *field, void **arg) {
  reader *r = reader_of(arg);
  nntc_onnx_tensor *tensor = target_of(arg);
  tensor->file = &r->model->file;
  tensor->offset = r->position;
  tensor->bytes = (int64_t)stream->bytes_left;
  return skip_rest(stream, r);
}

/* Varints hold every type but float and double, and the 16-bit floats as their bits. */
static void narrow_integers(byte_list *list, size_t element_bytes) {
  const size_t count = list->count / sizeof(uint64_t);
  for (size_t i = 0; i < count; i++) {
    memmove(list->items + i * element_bytes, list->items + i * sizeof(uint64_t), element_bytes);
  }
  list->count = count * element_bytes;
}

static nntc_status set_external_range(nntc_onnx_tensor *tensor, const char *offset, const char *length) {
  tensor->offset = 0;
  tensor->bytes = -1;
  const bool has_offset = !offset || (nntc_parse_integer(offset, &tensor->offset) && tensor->offset >= 0);
  const bool has_length = !length || (nntc_parse_integer(length, &tensor->bytes) && tensor->bytes >= 0);
  if (tensor->location && has_offset && has_length) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_MODEL, "the external data of '%s' has no location, or a bad offset or length",
                   tensor->name);
}

static bool decode_tensor(pb_istream_t *stream, reader *r, nntc_onnx_tensor *tensor) {
  *tensor = (nntc_onnx_tensor){.name = ""};
  byte_list fixed = {0}, integers = {0};
  const char *offset = NULL, *length = NULL;
  wanted_entry external[] = {{"location", &tensor->location},
                             {"offset", &offset},
                             {"length", &length},
                             {NNTC_ONNX_TRANSPOSE_KEY, &tensor->transpose_of},
                             {0}};
  onnx_Tensor message = {.dims = INTO(read_size, r, &tensor->shape),
                         .float_data = INTO(append_fixed, r, &fixed),
                         .double_data = INTO(append_fixed, r, &fixed),
                         .int32_data = INTO(append_varint, r, &integers),
                         .int64_data = INTO(append_varint, r, &integers),
                         .uint64_data = INTO(append_varint, r, &integers),
                         .name = INTO(read_text, r, &tensor->name),
                         .raw_data = INTO(read_raw_data, r, tensor),
                         .external_data = INTO(read_entry, r, external)};
  if (!pb_decode(stream, onnx_Tensor_fields, &message)) return false;
  tensor->type = (nntc_onnx_type)message.data_type;
  if (message.data_location == NNTC_ONNX_EXTERNAL_LOCATION)
    return succeeds(r, set_external_range(tensor, offset, length));
  tensor->location = NULL;
  if (tensor->bytes) return true;
  narrow_integers(&integers, nntc_onnx_element_bytes(tensor->type));
  const byte_list *typed = fixed.count ? &fixed : &integers;
  tensor->memory = typed->count ? typed->items : (const unsigned char *)"";
  tensor->bytes = (int64_t)typed->count;
  return true;
}

static bool read_initializer(pb_istream_t *stream, const pb_field_t *field, void **arg) {
  reader *r = reader_of(arg);
  nntc_onnx_tensor tensor;
  return decode_tensor(stream, r, &tensor) &&
         succeeds(r, NNTC_APPEND_FREEING(r->region, &r->model->initializers, tensor));
}

static bool read_attribute_tensor(pb_istream_t *stream, const pb_field_t *field, void **arg) {
  return decode_tensor(stream, reader_of(arg), target_of(arg));
}

static nntc_onnx_tensor tensor_of_list(nntc_onnx_type type, const byte_list *list) {
  const int64_t count = (int64_t)(list->count / nntc_onnx_element_bytes(type));
  return (nntc_onnx_tensor){"", type, NNTC_SHAPE(count), count ? list->items : (const unsigned char *)"",
                            .bytes = (int64_t)list->count};
}

static bool set_scalar(reader *r, nntc_onnx_tensor *tensor, nntc_onnx_type type, const void *number) {
  const size_t bytes = nntc_onnx_element_bytes(type);
  *tensor = (nntc_onnx_tensor){"", type, .memory = nntc_region_copy(r->region, number, bytes), .bytes = (int64_t)bytes};
  return tensor->memory || succeeds(r, NNTC_NO_MEMORY);
}

static bool read_attribute(pb_istream_t *stream, const pb_field_t *field, void **arg) {
  reader *r = reader_of(arg);
  nntc_onnx_node *node = target_of(arg);
  nntc_onnx_attribute_data data = {.name = ""};
  byte_list floats = {0}, integers = {0};
  onnx_Attribute message = {.name = INTO(read_text, r, &data.name),
                            .s = INTO(append_text, r, &data.texts),
                            .t = INTO(read_attribute_tensor, r, &data.tensor),
                            .floats = INTO(append_fixed, r, &floats),
                            .ints = INTO(append_varint, r, &integers),
                            .strings = INTO(append_text, r, &data.texts)};
  if (!pb_decode(stream, onnx_Attribute_fields, &message)) return false;
  if (message.type == ATTRIBUTE_FLOAT && !set_scalar(r, &data.tensor, NNTC_ONNX_FLOAT, &message.f)) return false;
  if (message.type == ATTRIBUTE_INT && !set_scalar(r, &data.tensor, NNTC_ONNX_INT64, &message.i)) return false;
  if (message.type == ATTRIBUTE_FLOATS) data.tensor = tensor_of_list(NNTC_ONNX_FLOAT, &floats);
  if (message.type == ATTRIBUTE_INTS) data.tensor = tensor_of_list(NNTC_ONNX_INT64, &integers);
  if (node->attributes.count == NNTC_ONNX_MAX_ATTRIBUTES) {
    return succeeds(r, NNTC_FAIL(NNTC_BAD_MODEL, "a node has more than %d attributes", NNTC_ONNX_MAX_ATTRIBUTES));
  }
  /* Most nodes have few attributes, and a list would start with room for many. */
  const size_t count = node->attributes.count;
  if (count == node->attributes.capacity && !succeeds(r, NNTC_RESERVE(r->region, &node->attributes, 2 * count + 1))) {
    return false;
  }
  return succeeds(r, NNTC_APPEND(r->region, &node->attributes, data));
}

/* PyTorch lists the modules around a node and then the node itself: "['', 'fc', 'linear']". It cuts up the text. */
static const char *innermost_scope(char *scopes) {
  char *end = NULL;
  for (int quote = 0; quote < 4; quote++) {
    end = strrchr(scopes, '\'');
    if (!end) return NULL;
    *end = '\0';
  }
  return end + 1;
}

/* The TorchScript exporter names a node "/layer1/layer1.0/conv1/Conv", which is in the module layer1.0.conv1. */
static const char *scope_in_name(reader *r, const char *name) {
  char *scope = nntc_region_allocate(r->region, strlen(name), 1);
  if (!succeeds(r, scope ? NNTC_OK : NNTC_NO_MEMORY)) return NULL;
  size_t length = 0, last = 0;
  for (const char *part = name + 1, *end; (end = strchr(part, '/')); part = end + 1) {
    const size_t previous = length - last;
    const bool repeats = previous && strncmp(part, scope + last, previous) == 0 && part[previous] == '.';
    if (!repeats && length) scope[length++] = '.';
    if (!repeats) last = length;
    memcpy(scope + last, part, (size_t)(end - part));
    length = last + (size_t)(end - part);
  }
  return scope;
}

typedef struct {
  nntc_onnx_node *node;
  char *scopes;
} node_metadata;

static bool read_node_entry(pb_istream_t *stream, const pb_field_t *field, void **arg) {
  node_metadata *metadata = target_of(arg);
  nntc_onnx_node *node = metadata->node;
  wanted_entry wanted[] = {{"pkg.torch.onnx.name_scopes", (const char **)&metadata->scopes},
                           {nntc_onnx_node_is(node, "Gather") ? "pkg.torch.onnx.fx_node" : NULL, &node->call},
                           {0}};
  return read_entry(stream, field, &INTO(read_entry, reader_of(arg), wanted).arg);
}

static bool read_node(pb_istream_t *stream, const pb_field_t *field, void **arg) {
  reader *r = reader_of(arg);
  nntc_onnx_node node = {.name = "", .type = "", .domain = ""};
  node_metadata metadata = {&node};
  onnx_Node message = {.inputs = INTO(append_text, r, &node.input_names),
                       .outputs = INTO(append_text, r, &node.output_names),
                       .name = INTO(read_text, r, &node.name),
                       .op_type = INTO(read_text, r, &node.type),
                       .attributes = INTO(read_attribute, r, &node),
                       .domain = INTO(read_text, r, &node.domain),
                       .metadata = INTO(read_node_entry, r, &metadata)};
  if (!pb_decode(stream, onnx_Node_fields, &message)) return false;
  if (r->model->nodes.count == MAX_NODES) {
    return succeeds(r, NNTC_FAIL(NNTC_BAD_MODEL, "it has more than %d nodes, which is the limit", MAX_NODES));
  }
  if (metadata.scopes) node.scope = innermost_scope(metadata.scopes);
  if (!metadata.scopes && node.name[0] == '/') node.scope = scope_in_name(r, node.name);
  return succeeds(r, NNTC_APPEND_FREEING(r->region, &r->model->nodes, node));
}

static bool read_dimension(pb_istream_t *stream, const pb_field_t *field, void **arg) {
  reader *r = reader_of(arg);
  nntc_onnx_declaration *declared = target_of(arg);
  const char *name = NULL;
  onnx_Dimension message = {.name = INTO(read_text, r, &name)};
  if (!pb_decode(stream, onnx_Dimension_fields, &message)) return false;
  if (!add_size(r, &declared->shape, message.has_value && message.value >= 0 ? message.value : -1)) return false;
  declared->size_names[declared->shape.rank - 1] = name;
  return true;
}

static nntc_onnx_mark mark_of(const char *kind) {
  if (!kind) return NNTC_ONNX_UNMARKED;
  if (strcmp(kind, "PARAMETER") == 0) return NNTC_ONNX_PARAMETER;
  if (strcmp(kind, "BUFFER") == 0) return NNTC_ONNX_BUFFER;
  return strcmp(kind, "CONSTANT_TENSOR") == 0 ? NNTC_ONNX_LITERAL : NNTC_ONNX_UNMARKED;
}

/* from_torch lists the other names of a tied weight, one to a line. It cuts up the text. */
static nntc_status split_lines(nntc_region *region, char *text, nntc_onnx_texts *lines) {
  while (text && *text) {
    char *end = strchr(text, '\n');
    if (end) *end++ = '\0';
    if (*text) NNTC_TRY(NNTC_APPEND(region, lines, text));
    text = end;
  }
  return NNTC_OK;
}

/* Only the shapes of inputs are read, since files declare wrong ones for other values. */
static bool read_declaration(pb_istream_t *stream, const pb_field_t *field, void **arg) {
  reader *r = reader_of(arg);
  nntc_onnx_model *model = r->model;
  nntc_onnx_declaration declared = {.name = ""};
  const char *kind = NULL, *persistent = NULL, *trains = NULL;
  char *tied = NULL;
  wanted_entry metadata[] = {{"pkg.torch.export.graph_signature.InputSpec.kind", &kind},
                             {"pkg.torch.export.graph_signature.InputSpec.persistent", &persistent},
                             {"nntc.requires_grad", &trains},
                             {"nntc.tied_names", (const char **)&tied},
                             {0}};
  const bool is_input = field->tag == onnx_Graph_inputs_tag;
  onnx_ValueInfo message = {.name = INTO(read_text, r, &declared.name),
                            .type.tensor_type.shape.dims = INTO(is_input ? read_dimension : NULL, r, &declared),
                            .metadata = INTO(read_entry, r, metadata)};
  if (!pb_decode(stream, onnx_ValueInfo_fields, &message)) return false;
  declared.type = message.type.tensor_type.elem_type;
  declared.has_shape = message.type.tensor_type.has_shape;
  declared.mark = persistent && strcmp(persistent, "False") == 0 ? NNTC_ONNX_LITERAL : mark_of(kind);
  if (trains && nntc_same_name(trains, "false")) declared.mark = NNTC_ONNX_FROZEN_PARAMETER;
  if (!succeeds(r, split_lines(r->region, tied, &declared.tied_names))) return false;
  if (declared.mark && !succeeds(r, NNTC_APPEND_FREEING(r->region, &model->marked, declared))) return false;
  if (is_input) return succeeds(r, NNTC_APPEND_FREEING(r->region, &model->inputs, declared));
  return field->tag != onnx_Graph_outputs_tag || succeeds(r, NNTC_APPEND(r->region, &model->outputs, declared));
}

static bool read_opset(pb_istream_t *stream, const pb_field_t *field, void **arg) {
  reader *r = reader_of(arg);
  const char *domain = "";
  onnx_Opset message = {.domain = INTO(read_text, r, &domain)};
  if (!pb_decode(stream, onnx_Opset_fields, &message)) return false;
  if (!*domain || strcmp(domain, "ai.onnx") == 0) r->model->opset = message.version;
  return true;
}

/* Names the files that people mistake for a model. */
static nntc_status check_signature(const nntc_extent *file) {
  static const struct {
    size_t offset;
    const char *bytes, *message;
  } signatures[] = {
      {0, "version https://git-lfs", "it is a Git LFS pointer, not the model; fetch that with git lfs pull"},
      {0, "PK\x03\x04", "it is a zip archive, as PyTorch's .pt files are, and not ONNX; " NNTC_ONNX_EXPORT_ADVICE},
      {0, "\x80\x02", "it is a pickle, as PyTorch's older .pt files are, and not ONNX; " NNTC_ONNX_EXPORT_ADVICE},
      {0, "<", "it is a web page, not an ONNX model; download the raw file"},
      {0, "\x1f\x8b", "it is compressed with gzip; unpack it first"},
      {4, "TFL3", "it is a LiteRT model, not ONNX; convert it first"},
      {4, "ORTM", "it is in ONNX Runtime's own format; use the .onnx file that it was made from"},
  };
  char head[32] = "";
  if (!file->bytes) return NNTC_FAIL(NNTC_BAD_MODEL, "the file is empty");
  NNTC_TRY(nntc_extent_read(file, 0, head, (size_t)nntc_min(file->bytes, sizeof head)));
  for (size_t i = 0; i < NNTC_COUNT(signatures); i++) {
    if (memcmp(head + signatures[i].offset, signatures[i].bytes, strlen(signatures[i].bytes)) != 0) continue;
    return NNTC_FAIL(NNTC_BAD_MODEL, "%s", signatures[i].message);
  }
  return NNTC_OK;
}

/* Tools may declare the oldest opset that has a model's operators. These have not changed since they were added, but
 * for attributes that are refused. */
static bool has_only_unchanged_operators(const nntc_onnx_model *model) {
  static const char *const unchanged[] = {"And", "MatMulInteger", "Not", "Or", "Xor"};
  for (size_t i = 0; i < model->nodes.count; i++) {
    bool is_listed = false;
    for (size_t k = 0; k < NNTC_COUNT(unchanged); k++)
      is_listed |= strcmp(model->nodes.items[i].type, unchanged[k]) == 0;
    if (!is_listed) return false;
  }
  return model->nodes.count > 0;
}

nntc_status nntc_onnx_read(nntc_onnx_model *model) {
  NNTC_TRY(check_signature(&model->file));
  if (model->file.bytes > INT32_MAX) return NNTC_FAIL(NNTC_BAD_MODEL, "it is not ONNX, whose files stay below 2 GiB");
  reader r = {model, &model->region};
  model->producer = "";
  wanted_entry metadata[] = {{NNTC_SCHEMA_KEY, &model->backbone.schema}, {0}};
  onnx_Model message = {.producer_name = INTO(read_text, &r, &model->producer),
                        .graph = {.nodes = INTO(read_node, &r, NULL),
                                  .initializers = INTO(read_initializer, &r, NULL),
                                  .inputs = INTO(read_declaration, &r, NULL),
                                  .outputs = INTO(read_declaration, &r, NULL),
                                  .value_infos = INTO(read_declaration, &r, NULL)},
                        .opsets = INTO(read_opset, &r, NULL),
                        .metadata = INTO(read_entry, &r, metadata)};
  pb_istream_t stream = {.callback = pull, .state = &r, .bytes_left = (size_t)model->file.bytes};
  const bool is_decoded = pb_decode(&stream, onnx_Model_fields, &message);
  NNTC_TRY(r.status);
  if (!is_decoded) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "it is damaged, cut short or not ONNX: at byte %" PRId64 " of %" PRId64 ", %s",
                     r.position, model->file.bytes, PB_GET_ERROR(&stream));
  }
  if (!message.has_graph || !model->opset) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "it is damaged, cut short or not ONNX: it has no graph or no opset");
  }
  if (model->opset >= FIRST_OPSET || has_only_unchanged_operators(model)) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_MODEL,
                   "its opset is %" PRId64 ", but must be %d or later; export it again, or use onnx.version_converter",
                   model->opset, FIRST_OPSET);
}

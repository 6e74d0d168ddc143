/* Copies an ONNX file without its weights, for a bundle, which holds those as ordinary tensors. A weight becomes
 * external data that is nowhere, and any other external data moves into the copy. */
#include <pb_decode.h>
#include <pb_encode.h>

#include "base/sizes.h"
#include "nntrainer-c/frontends/onnx/onnx.pb.h"
#include "nntrainer-c/frontends/onnx/qdq.h"

enum { NODE_DOC_STRING_TAG = 6, MAX_VARINT_BYTES = 10, LENGTH_BYTES = 5, MAX_COPY_BYTES = 1 << 30 };

typedef struct {
  bool is_weight, is_kept;
  const char *transpose_of; /* The name of the embedding that it is tied to, or null. */
} initializer_use;

typedef struct {
  nntc_onnx_model *model;
  nntc_region *region;
  NNTC_LIST(unsigned char) bytes;
  initializer_use *uses;
  size_t initializers_done;
} copier;

typedef struct {
  uint32_t tag;
  bool has_length;
  nntc_range whole, contents;
} field;

typedef nntc_status field_copier(copier *c, const field *f);

static initializer_use *use_of(const copier *c, const nntc_onnx_tensor *tensor) {
  const char *name = tensor->quantized ? nntc_onnx_name_of_codes(tensor) : tensor->name;
  for (size_t i = 0; i < c->model->initializers.count; i++) {
    if (c->model->initializers.items[i].name == name) return &c->uses[i];
  }
  return NULL;
}

/* The importer ties the two by their values, so the copy must either say so or have both. */
static void record_tie(const copier *c, const nntc_onnx_tensor *transposed, const nntc_onnx_tensor *table) {
  initializer_use *first = use_of(c, transposed), *second = use_of(c, table);
  if (first && second) {
    *first = (initializer_use){true, first->is_kept, table->name};
  } else if (first || second) {
    (first ? first : second)->is_kept = true;
  }
}

/* Weights behind the outputs that were chosen are of no use. But unneeded floats may be the scales of folded codes. */
static void record_uses(const copier *c) {
  const nntc_onnx_model *model = c->model;
  bool has_scales = false;
  for (size_t i = 0; i < model->nodes.count; i++)
    has_scales |= nntc_onnx_node_is(&model->nodes.items[i], "DequantizeLinear");
  for (size_t at = 0; at < model->symbols.count; at++) {
    const nntc_onnx_symbol *s = &model->symbols.items[at];
    if (s->transpose_of) record_tie(c, s->tensor, model->symbols.items[s->transpose_of].tensor);
    initializer_use *use = s->tensor && !s->transpose_of ? use_of(c, s->tensor) : NULL;
    int64_t elements;
    if (!use) continue;
    if (s->is_needed) {
      *(s->parameter && !s->is_literal ? &use->is_weight : &use->is_kept) = true;
    } else if (!has_scales && nntc_onnx_is_float(s->tensor->type) &&
               nntc_shape_checked_elements(&s->tensor->shape, &elements)) {
      use->is_weight |= elements > NNTC_ONNX_MAX_HOST_ELEMENTS;
    }
  }
}

/* Makes room for that many more bytes, and points at them. */
static nntc_status extend(copier *c, int64_t count, unsigned char **room) {
  if (count > MAX_COPY_BYTES - (int64_t)c->bytes.count) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "its graph and constants exceed %d MiB", MAX_COPY_BYTES >> 20);
  }
  const size_t needed = c->bytes.count + (size_t)count;
  if (needed >= c->bytes.capacity) NNTC_TRY(NNTC_RESERVE(c->region, &c->bytes, needed + c->bytes.count + 1));
  *room = c->bytes.items + c->bytes.count;
  c->bytes.count = needed;
  return NNTC_OK;
}

static nntc_status put_bytes(copier *c, const void *bytes, size_t count) {
  unsigned char *room;
  NNTC_TRY(extend(c, (int64_t)count, &room));
  memcpy(room, bytes, count);
  return NNTC_OK;
}

static nntc_status put_range(copier *c, const nntc_extent *file, nntc_range range) {
  unsigned char *room;
  NNTC_TRY(extend(c, nntc_length(range), &room));
  return nntc_extent_read(file, range.begin, room, (size_t)nntc_length(range));
}

/* The number is the field's value, or its length. */
static nntc_status put_head(copier *c, uint32_t tag, pb_wire_type_t type, uint64_t number) {
  pb_byte_t head[2 * MAX_VARINT_BYTES];
  pb_ostream_t stream = pb_ostream_from_buffer(head, sizeof head);
  (void)(pb_encode_tag(&stream, type, tag) && pb_encode_varint(&stream, number));
  return put_bytes(c, head, stream.bytes_written);
}

/* A message's length is filled in at its end, as a varint of fixed size. */
static nntc_status begin_message(copier *c, uint32_t tag, size_t *start) {
  NNTC_TRY(put_head(c, tag, PB_WT_STRING, MAX_COPY_BYTES));
  *start = c->bytes.count;
  return NNTC_OK;
}

static void end_message(const copier *c, size_t start) {
  const size_t length = c->bytes.count - start;
  for (size_t i = 0; i < LENGTH_BYTES; i++) {
    c->bytes.items[start - LENGTH_BYTES + i] = (unsigned char)((length >> 7 * i & 0x7f) | (i + 1 < LENGTH_BYTES) << 7);
  }
}

static nntc_status put_text(copier *c, uint32_t tag, const char *text) {
  NNTC_TRY(put_head(c, tag, PB_WT_STRING, strlen(text)));
  return put_bytes(c, text, strlen(text));
}

static nntc_status put_external_entry(copier *c, const char *key, const char *value) {
  size_t start;
  NNTC_TRY(begin_message(c, onnx_Tensor_external_data_tag, &start));
  NNTC_TRY(put_text(c, onnx_Entry_key_tag, key));
  NNTC_TRY(put_text(c, onnx_Entry_value_tag, value));
  end_message(c, start);
  return NNTC_OK;
}

static nntc_status read_field(const copier *c, nntc_range rest, field *f) {
  pb_byte_t head[2 * MAX_VARINT_BYTES];
  const size_t count = (size_t)nntc_min(nntc_length(rest), sizeof head);
  NNTC_TRY(nntc_extent_read(&c->model->file, rest.begin, head, count));
  pb_istream_t stream = pb_istream_from_buffer(head, count);
  pb_wire_type_t type;
  uint32_t length = 0;
  const bool is_read = pb_decode_tag(&stream, &type, &f->tag, &(bool){false}) &&
                       (type == PB_WT_STRING ? pb_decode_varint32(&stream, &length) : pb_skip_field(&stream, type));
  const int64_t begin = rest.begin + (int64_t)(count - stream.bytes_left);
  if (!is_read || length > rest.end - begin) return NNTC_FAIL(NNTC_BAD_MODEL, "it has changed since it was opened");
  *f = (field){f->tag, type == PB_WT_STRING, {rest.begin, begin + length}, {begin, begin + length}};
  return NNTC_OK;
}

static nntc_status copy_fields(copier *c, nntc_range rest, field_copier *copy) {
  for (field f; rest.begin < rest.end; rest.begin = f.whole.end) {
    NNTC_TRY(read_field(c, rest, &f));
    NNTC_TRY(copy(c, &f));
  }
  return NNTC_OK;
}

static nntc_status copy_verbatim(copier *c, const field *f) { return put_range(c, &c->model->file, f->whole); }

static nntc_status copy_message(copier *c, const field *f, field_copier *copy) {
  size_t start;
  NNTC_TRY(begin_message(c, f->tag, &start));
  NNTC_TRY(copy_fields(c, f->contents, copy));
  end_message(c, start);
  return NNTC_OK;
}

/* These notes of PyTorch's are most of a graph's bytes, and tell the paths of the computer that exported it. */
static bool is_debugging_note(const char *key, size_t length) {
  static const char *const keys[] = {"pkg.torch.onnx.stack_trace", "pkg.torch.onnx.class_hierarchy", "namespace"};
  for (size_t i = 0; i < NNTC_COUNT(keys); i++) {
    if (length == strlen(keys[i]) && memcmp(key, keys[i], length) == 0) return true;
  }
  return false;
}

static nntc_status copy_node_field(copier *c, const field *f) {
  if (f->tag == NODE_DOC_STRING_TAG) return NNTC_OK;
  if (f->tag != onnx_Node_metadata_tag || !nntc_length(f->contents)) return copy_verbatim(c, f);
  field first;
  char key[32];
  NNTC_TRY(read_field(c, f->contents, &first));
  const size_t length = (size_t)nntc_min(nntc_length(first.contents), sizeof key);
  NNTC_TRY(nntc_extent_read(&c->model->file, first.contents.begin, key, length));
  return first.tag == onnx_Entry_key_tag && is_debugging_note(key, length) ? NNTC_OK : copy_verbatim(c, f);
}

/* The tensor may be of a type that only its reader knows, so it is located as bytes. */
static nntc_status put_external_data(copier *c, const nntc_onnx_tensor *tensor) {
  nntc_onnx_tensor raw = *tensor;
  if (raw.bytes >= 0) {
    raw.type = NNTC_ONNX_UINT8;
    raw.shape = NNTC_SHAPE(raw.bytes);
  }
  NNTC_TRY_IN(nntc_onnx_locate_tensor(c->model, &raw), "the tensor '%s'", tensor->name);
  NNTC_TRY(put_head(c, onnx_Tensor_raw_data_tag, PB_WT_STRING, (uint64_t)raw.bytes));
  return put_range(c, raw.file, (nntc_range){raw.offset, raw.offset + raw.bytes});
}

static nntc_status copy_initializer(copier *c, const field *f) {
  const nntc_onnx_tensor *tensor = &c->model->initializers.items[c->initializers_done];
  const initializer_use *use = &c->uses[c->initializers_done++];
  const bool is_left_out = use->is_weight && !use->is_kept;
  if (!is_left_out && (!tensor->location || c->model->lacks_weights)) return copy_verbatim(c, f);
  size_t start;
  NNTC_TRY(begin_message(c, f->tag, &start));
  for (int axis = 0; axis < tensor->shape.rank; axis++) {
    NNTC_TRY(put_head(c, onnx_Tensor_dims_tag, PB_WT_VARINT, (uint64_t)tensor->shape.dims[axis]));
  }
  NNTC_TRY(put_head(c, onnx_Tensor_data_type_tag, PB_WT_VARINT, tensor->type));
  NNTC_TRY(put_text(c, onnx_Tensor_name_tag, tensor->name));
  if (is_left_out) {
    NNTC_TRY(put_external_entry(c, "location", ""));
    if (use->transpose_of) NNTC_TRY(put_external_entry(c, NNTC_ONNX_TRANSPOSE_KEY, use->transpose_of));
    NNTC_TRY(put_head(c, onnx_Tensor_data_location_tag, PB_WT_VARINT, NNTC_ONNX_EXTERNAL_LOCATION));
  } else {
    NNTC_TRY(put_external_data(c, tensor));
  }
  end_message(c, start);
  return NNTC_OK;
}

static nntc_status copy_graph_field(copier *c, const field *f) {
  if (f->has_length && f->tag == onnx_Graph_nodes_tag) return copy_message(c, f, copy_node_field);
  const bool is_initializer = f->has_length && f->tag == onnx_Graph_initializers_tag;
  return is_initializer && c->initializers_done < c->model->initializers.count ? copy_initializer(c, f)
                                                                               : copy_verbatim(c, f);
}

static nntc_status copy_model_field(copier *c, const field *f) {
  return f->has_length && f->tag == onnx_Model_graph_tag ? copy_message(c, f, copy_graph_field) : copy_verbatim(c, f);
}

nntc_status nntc_onnx_copy_graph(nntc_backbone *backbone, nntc_region *region, nntc_file *graph) {
  nntc_onnx_model *model = (nntc_onnx_model *)backbone;
  copier c = {model, region, .uses = NNTC_NEW(region, initializer_use, model->initializers.count)};
  if (!c.uses) return NNTC_NO_MEMORY;
  record_uses(&c);
  NNTC_TRY(copy_fields(&c, (nntc_range){0, model->file.bytes}, copy_model_field));
  *graph = nntc_file_in_buffer(c.bytes.items, c.bytes.count);
  return NNTC_OK;
}

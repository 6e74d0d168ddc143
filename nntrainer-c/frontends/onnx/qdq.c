#include "nntrainer-c/frontends/onnx/qdq.h"

#include <float.h>
#include <math.h>

#include "base/sizes.h"
#include "base/text.h"
#include "graph/integer/ops.h"
#include "graph/ops/literal.h"

enum { X, SCALE, ZERO_POINT };
enum { UINT4 = 21, INT4 = 22 }; /* Two of these share a byte, and the first is in its low half. */

typedef struct {
  int64_t type;
  int32_t lowest, highest;
  const nntc_dtype *symmetric, *asymmetric; /* Those of our dtypes that can hold such a weight. */
} code_type;

static const code_type code_types[] = {
    {NNTC_ONNX_INT8, INT8_MIN, INT8_MAX, &nntc_dtype_qint8, &nntc_dtype_uint8},
    {NNTC_ONNX_UINT8, 0, UINT8_MAX, &nntc_dtype_qint8, &nntc_dtype_uint8},
    {NNTC_ONNX_INT16, INT16_MIN, INT16_MAX, &nntc_dtype_qint16, &nntc_dtype_uint16},
    {NNTC_ONNX_UINT16, 0, UINT16_MAX, &nntc_dtype_qint16, &nntc_dtype_uint16},
    {INT4, -8, 7, &nntc_dtype_qint4, &nntc_dtype_uint4},
    {UINT4, 0, 15, &nntc_dtype_qint4, &nntc_dtype_uint4},
    {NNTC_ONNX_INT32, INT32_MIN, INT32_MAX},
};

static const code_type *find_code_type(int64_t type) {
  for (size_t i = 0; i < NNTC_COUNT(code_types); i++) {
    if (code_types[i].type == type) return &code_types[i];
  }
  return NULL;
}

static bool has_four_bits(const code_type *type) { return type->type == INT4 || type->type == UINT4; }

/* The code that stands for zero when the quantization is symmetric. */
static int32_t middle_of(const code_type *type) { return (int32_t)(((int64_t)type->lowest + type->highest + 1) / 2); }

/* Codes of 4 bits are described as the bytes that hold them. The scales and zero points are in memory. */
struct nntc_onnx_quantized {
  const code_type *type;
  nntc_onnx_tensor codes, scales, zero_points;
  nntc_shape shape;
  int axis;      /* Or NNTC_WHOLE_TENSOR. */
  int64_t block; /* The indices of the axis that share a scale, or 0 if all other axes share theirs. */
  bool is_symmetric;
};
typedef struct nntc_onnx_quantized quantized_tensor;

static int64_t code_at(const code_type *type, const unsigned char *bytes, int64_t index) {
  if (!has_four_bits(type)) return nntc_onnx_decode_element((nntc_onnx_type)type->type, bytes, index).integer;
  const int bits = bytes[index / 2] >> (index % 2 * 4) & 0xf;
  return bits > type->highest ? bits - 16 : bits;
}

static float scale_at(const quantized_tensor *q, int64_t group) {
  return (float)nntc_onnx_decode_element(NNTC_ONNX_FLOAT, q->scales.memory, group).real;
}

static int64_t zero_point_at(const quantized_tensor *q, int64_t group) {
  return q->zero_points.memory ? code_at(q->type, q->zero_points.memory, group) : 0;
}

/* Returns the index of an element's scale, and sets how many elements from it on share that. */
static int64_t group_of(const quantized_tensor *q, int64_t element, int64_t *run) {
  *run = INT64_MAX;
  if (q->axis == NNTC_WHOLE_TENSOR) return 0;
  const int64_t stride = nntc_shape_product(&q->shape, q->axis + 1, q->shape.rank), length = q->shape.dims[q->axis];
  const int64_t index = element / stride % length;
  *run = stride - element % stride;
  if (!q->block) return index;
  *run = stride > 1 ? 1 : nntc_min(q->block - index % q->block, length - index);
  return (element / stride / length * nntc_ceil_div(length, q->block) + index / q->block) * stride + element % stride;
}

/* The range starts on a whole byte. */
static nntc_status read_code_bytes(const quantized_tensor *q, nntc_range codes, unsigned char *bytes) {
  const int64_t bits = has_four_bits(q->type) ? 4 : 8 * (int64_t)nntc_onnx_element_bytes(q->type->type);
  const int64_t offset = codes.begin * bits / 8;
  const size_t count = (size_t)nntc_ceil_div(nntc_length(codes) * bits, 8);
  NNTC_TRY(nntc_onnx_check_present(&q->codes));
  if (!q->codes.memory) return nntc_extent_read(q->codes.file, q->codes.offset + offset, bytes, count);
  memcpy(bytes, q->codes.memory + offset, count);
  return NNTC_OK;
}

static nntc_status read_dequantized(void *self, int64_t first, int64_t count, float *values) {
  const quantized_tensor *q = self;
  unsigned char bytes[NNTC_CHUNK_FLOATS * sizeof(int32_t)];
  for (int64_t at = first; at < first + count;) {
    const nntc_range chunk = {at - at % 2, nntc_min(at - at % 2 + NNTC_CHUNK_FLOATS, first + count)};
    NNTC_TRY(read_code_bytes(q, chunk, bytes));
    while (at < chunk.end) {
      int64_t run;
      const int64_t group = group_of(q, at, &run), zero_point = zero_point_at(q, group);
      const float scale = scale_at(q, group);
      for (run = nntc_min(run, chunk.end - at); run--; at++) {
        values[at - first] = (float)(code_at(q->type, bytes, at - chunk.begin) - zero_point) * scale;
      }
    }
  }
  return NNTC_OK;
}

nntc_status nntc_onnx_dequantize_tensor(nntc_onnx_model *model, nntc_onnx_tensor *tensor) {
  enum { MAX_BYTES = 1 << 28 };
  if ((uint64_t)tensor->bytes + model->constant_bytes > MAX_BYTES) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "the constants, apart from weights, exceed %d MiB", MAX_BYTES >> 20);
  }
  model->constant_bytes += (size_t)tensor->bytes;
  float *memory = nntc_region_allocate_uncleared(&model->region, (size_t)tensor->bytes, 1);
  if (!memory) return NNTC_NO_MEMORY;
  NNTC_TRY(read_dequantized(tensor->quantized, 0, nntc_shape_elements(&tensor->shape), memory));
  tensor->memory = (const unsigned char *)memory;
  tensor->quantized = NULL;
  return NNTC_OK;
}

const char *nntc_onnx_name_of_codes(const nntc_onnx_tensor *tensor) { return tensor->quantized->codes.name; }

/* One scale for the whole tensor is repeated for each channel, as the integer kernels take it. */
nntc_format nntc_onnx_quantized_format(const nntc_onnx_tensor *tensor, bool is_transposed) {
  const quantized_tensor *q = tensor->quantized;
  nntc_format format = {q->is_symmetric ? q->type->symmetric : q->type->asymmetric};
  if (q->axis == NNTC_WHOLE_TENSOR) return format;
  const int axis = is_transposed ? 1 - q->axis : q->axis;
  if (!q->block) return (nntc_format){format.dtype, {axis}, .axis_is_given = true};
  format.scheme.group_size = (int32_t)q->block;
  return q->shape.rank == 2 && axis == 1 ? format : (nntc_format){0};
}

/* Our scales are positive, so a negative one mirrors the codes. */
static void convert_qparams(const quantized_tensor *q, bool is_transposed, const nntc_tensor *held) {
  const int64_t count = nntc_scale_count(held), rows = held->shape.dims[0];
  for (int64_t i = 0; i < count; i++) {
    int64_t group = q->axis == NNTC_WHOLE_TENSOR ? 0 : i;
    if (q->block && is_transposed) group = i % (count / rows) * rows + i / (count / rows);
    const float scale = scale_at(q, group);
    const int64_t zero_point = zero_point_at(q, group);
    held->scales[i] = fmaxf(fabsf(scale), FLT_MIN);
    if (!held->zero_points) continue;
    held->zero_points[i] = (int32_t)(scale < 0 ? q->type->highest - zero_point : zero_point - q->type->lowest);
  }
}

nntc_status nntc_onnx_open_quantized(const nntc_onnx_tensor *tensor, bool is_transposed, nntc_region *region,
                                     nntc_backbone_weight *weight) {
  *weight = (nntc_backbone_weight){.values = {read_dequantized, tensor->quantized}};
  const nntc_format format = nntc_onnx_quantized_format(tensor, is_transposed);
  const nntc_shape *shape = &tensor->shape;
  if (!format.dtype || shape->rank < 2) return NNTC_OK;
  nntc_tensor *held = &weight->stored;
  NNTC_TRY(nntc_tensor_in_format(&format, is_transposed ? NNTC_SHAPE(shape->dims[1], shape->dims[0]) : *shape,
                                 NNTC_ROW_MAJOR, held));
  float *qparams = NNTC_NEW(region, float, nntc_qparams_bytes(held) / sizeof(float));
  if (!qparams) return NNTC_NO_MEMORY;
  nntc_place_qparams(held, qparams);
  convert_qparams(tensor->quantized, is_transposed, held);
  return NNTC_OK;
}

/* From here on, NNTC_BAD_MODEL means that a node does not fit. Its plain operator then runs it, or says what is wrong.
 */

static nntc_status locate_copy(nntc_onnx_model *model, const nntc_onnx_tensor *tensor, nntc_onnx_tensor *copy) {
  const code_type *type = find_code_type(tensor->type);
  int64_t elements;
  if (!nntc_shape_checked_elements(&tensor->shape, &elements) || !elements) return NNTC_BAD_MODEL;
  *copy = *tensor;
  if (type && has_four_bits(type)) {
    copy->type = NNTC_ONNX_UINT8;
    copy->shape = NNTC_SHAPE(elements / 2 + elements % 2);
  }
  return nntc_onnx_locate_tensor(model, copy);
}

static nntc_status load_qparams(nntc_onnx_model *model, const nntc_onnx_node *node, quantized_tensor *q) {
  nntc_onnx_tensor *scales = nntc_onnx_input_of(model, node, SCALE)->tensor;
  const nntc_onnx_tensor *zero_points = nntc_onnx_input_of(model, node, ZERO_POINT)->tensor;
  if (!scales || scales->type != NNTC_ONNX_FLOAT || scales->quantized) return NNTC_BAD_MODEL;
  NNTC_TRY(locate_copy(model, scales, &q->scales));
  NNTC_TRY(nntc_onnx_load_tensor(model, &q->scales));
  const int64_t count = nntc_shape_elements(&scales->shape);
  for (int64_t i = 0; i < count; i++) {
    if (!(fabsf(scale_at(q, i)) <= FLT_MAX / 0x1p32f)) return NNTC_BAD_MODEL;
  }
  if (!node->inputs[ZERO_POINT]) return NNTC_OK;
  if (!zero_points || zero_points->quantized || !find_code_type(zero_points->type)) return NNTC_BAD_MODEL;
  NNTC_TRY(locate_copy(model, zero_points, &q->zero_points));
  if (nntc_shape_elements(&zero_points->shape) != count) return NNTC_BAD_MODEL;
  q->type = find_code_type(zero_points->type);
  return nntc_onnx_load_tensor(model, &q->zero_points);
}

/* The others select types and precisions that only the plain operators have. */
static nntc_status check_attributes(const nntc_onnx_node *node) {
  for (size_t i = 0; i < node->attributes.count; i++) {
    const char *name = node->attributes.items[i].name;
    if (strcmp(name, "axis") != 0 && strcmp(name, "block_size") != 0 && strcmp(name, "saturate") != 0) {
      return NNTC_BAD_MODEL;
    }
  }
  return NNTC_OK;
}

static bool find_groups(const nntc_onnx_node *node, quantized_tensor *q) {
  const int64_t axis = nntc_onnx_node_int(node, "axis", 1), count = nntc_shape_elements(&q->scales.shape);
  q->axis = NNTC_WHOLE_TENSOR;
  if (count == 1) return true;
  q->block = nntc_onnx_node_int(node, "block_size", 0);
  if (axis < -q->shape.rank || axis >= q->shape.rank || q->block < 0 || q->block > INT32_MAX) return false;
  q->axis = (int)(axis < 0 ? axis + q->shape.rank : axis);
  if (!q->block) return count == q->shape.dims[q->axis];
  nntc_shape blocks = q->shape;
  blocks.dims[q->axis] = nntc_ceil_div(blocks.dims[q->axis], q->block);
  return nntc_shape_equal(&blocks, &q->scales.shape);
}

static void drop_reader(nntc_onnx_model *model, size_t index) {
  nntc_onnx_symbol *symbol = &model->symbols.items[index];
  if (index && symbol->readers && !--symbol->readers) symbol->is_needed = false;
}

/* ONNX Runtime's quantizer adds to the names of weights. */
static const char *original_name(nntc_onnx_model *model, const char *name) {
  static const char ending[] = "_quantized";
  const size_t length = strlen(name);
  if (length < sizeof ending || !nntc_ends_with(name, ending)) return name;
  return nntc_region_text(&model->region, name, length - strlen(ending));
}

/* The node's output becomes an initializer of floats, which are worked out as they are read. */
static nntc_status fold_initializer(nntc_onnx_model *model, nntc_onnx_node *node) {
  const nntc_onnx_symbol *codes = nntc_onnx_input_of(model, node, X);
  quantized_tensor q = {find_code_type(codes->tensor->type), .shape = codes->tensor->shape, .is_symmetric = true};
  if (!q.type) return NNTC_BAD_MODEL;
  NNTC_TRY(locate_copy(model, codes->tensor, &q.codes));
  NNTC_TRY(load_qparams(model, node, &q));
  const int64_t elements = nntc_shape_elements(&q.shape);
  if (elements > (int64_t)(NNTC_MAX_BYTES / sizeof(float))) return NNTC_BAD_MODEL;
  if (q.type->type != codes->tensor->type || !find_groups(node, &q)) return NNTC_BAD_MODEL;
  for (int64_t i = nntc_shape_elements(&q.scales.shape); i--;) {
    q.is_symmetric &= scale_at(&q, i) >= 0 && zero_point_at(&q, i) == middle_of(q.type);
  }
  nntc_onnx_tensor *floats = NNTC_NEW(&model->region, nntc_onnx_tensor, 1);
  if (!floats) return NNTC_NO_MEMORY;
  *floats = (nntc_onnx_tensor){original_name(model, codes->name), NNTC_ONNX_FLOAT, q.shape,
                               .bytes = elements * (int64_t)sizeof(float),
                               .quantized = nntc_region_copy(&model->region, &q, sizeof q)};
  if (!floats->name || !floats->quantized) return NNTC_NO_MEMORY;

  nntc_onnx_symbol *y = &model->symbols.items[node->outputs[0]];
  const nntc_onnx_mark mark = codes->mark ? codes->mark : elements > 1 ? NNTC_ONNX_PARAMETER : NNTC_ONNX_LITERAL;
  *y = (nntc_onnx_symbol){floats->name, .tensor = floats, .mark = mark, .is_needed = true, .readers = y->readers};
  return NNTC_OK;
}

/* Our codes are signed, and those of 16 bits are symmetric. */
static bool to_encoding(int64_t type, double scale, int64_t zero_point, nntc_encoding *encoding) {
  const code_type *codes = find_code_type(type);
  if (!codes || !codes->symmetric || has_four_bits(codes) || !(scale >= FLT_MIN)) return false;
  const nntc_dtype *dtype = codes->symmetric;
  *encoding = (nntc_encoding){(float)scale, (int32_t)zero_point - middle_of(codes), {dtype->min_code, dtype->max_code}};
  return dtype == &nntc_dtype_qint8 || !encoding->zero_point;
}

static nntc_status read_encoding(nntc_onnx_model *model, const nntc_onnx_node *node, nntc_encoding *encoding) {
  quantized_tensor q = {find_code_type(NNTC_ONNX_UINT8)};
  NNTC_TRY(check_attributes(node));
  NNTC_TRY(load_qparams(model, node, &q));
  const bool fits = nntc_shape_elements(&q.scales.shape) == 1 &&
                    to_encoding(q.type->type, scale_at(&q, 0), zero_point_at(&q, 0), encoding);
  return fits ? NNTC_OK : NNTC_BAD_MODEL;
}

static nntc_onnx_value trace_pair(nntc_onnx_call *c) {
  const nntc_onnx_value *zero_point = &c->in[ZERO_POINT];
  nntc_encoding encoding = {0};
  to_encoding(zero_point->kind ? zero_point->type : NNTC_ONNX_UINT8, nntc_onnx_real_at(&c->in[SCALE], 0),
              zero_point->kind ? nntc_onnx_integer_at(zero_point, 0) : 0, &encoding);
  const nntc_tensor words = {NNTC_SHAPE(sizeof encoding / sizeof(int32_t)), &nntc_dtype_int32, .data = &encoding};
  const nntc_value x = nntc_cast(c->g, nntc_onnx_emit(c, &c->in[X]), &nntc_dtype_fp32);
  return nntc_onnx_dynamic(c, NNTC_ONNX_FLOAT, nntc_fake_quantize(c->g, x, nntc_literal(c->g, &words)));
}

/* It counts as a move, so that it joins the layer whose output it rounds. */
static const nntc_onnx_operator pair = {"DequantizeLinear", trace_pair, 2, 3, .constant_inputs = NNTC_ALL_BUT(X),
                                        .only_moves = true};

/* The DequantizeLinear node takes over the input of the QuantizeLinear node. */
static nntc_status fold_pair(nntc_onnx_model *model, nntc_onnx_node *node) {
  const nntc_onnx_symbol *codes = nntc_onnx_input_of(model, node, X);
  const nntc_onnx_node *quantize = codes->producer;
  if (!nntc_onnx_node_is(quantize, "QuantizeLinear") || !codes->varies) return NNTC_BAD_MODEL;
  nntc_encoding to, from;
  NNTC_TRY(read_encoding(model, quantize, &to));
  NNTC_TRY(read_encoding(model, node, &from));
  if (to.scale != from.scale || to.zero_point != from.zero_point || to.codes.max != from.codes.max)
    return NNTC_BAD_MODEL;
  drop_reader(model, node->inputs[X]);
  node->inputs[X] = quantize->inputs[X];
  nntc_onnx_input_of(model, node, X)->readers++;
  node->op = &pair;
  node->attributes.count = 0;
  model->is_quantized = true;
  return NNTC_OK;
}

static nntc_status fold_node(nntc_onnx_model *model, nntc_onnx_node *node) {
  if (!nntc_onnx_node_is(node, "DequantizeLinear") || node->output_count != 1) return NNTC_OK;
  NNTC_TRY(check_attributes(node));
  return nntc_onnx_input_of(model, node, X)->tensor ? fold_initializer(model, node) : fold_pair(model, node);
}

static bool has_become_unused(const nntc_onnx_model *model, const nntc_onnx_node *node) {
  const nntc_onnx_symbol *y = &model->symbols.items[node->outputs[0]];
  if (node->output_count != 1) return false;
  if (nntc_onnx_node_is(node, "QuantizeLinear")) return !y->is_needed;
  return nntc_onnx_node_is(node, "DequantizeLinear") && y->tensor;
}

/* Shape reads a value without counting among its readers, so such a value must stay. */
static void keep_read_values(nntc_onnx_model *model) {
  for (size_t i = 0; i < model->order.count; i++) {
    const nntc_onnx_node *node = model->order.items[i];
    for (size_t in = 0; in < node->input_count; in++) {
      if (node->inputs[in]) nntc_onnx_input_of(model, node, in)->is_needed = true;
    }
  }
}

nntc_status nntc_onnx_fold_quantization(nntc_onnx_model *model) {
  for (size_t i = 0; i < model->order.count; i++) {
    const nntc_status status = fold_node(model, model->order.items[i]);
    if (status != NNTC_BAD_MODEL) NNTC_TRY(status);
  }
  keep_read_values(model);
  size_t kept = 0;
  for (size_t i = 0; i < model->order.count; i++) {
    nntc_onnx_node *node = model->order.items[i];
    if (!has_become_unused(model, node)) {
      model->order.items[kept++] = node;
      continue;
    }
    for (size_t in = 0; in < node->input_count; in++) drop_reader(model, node->inputs[in]);
  }
  model->order.count = kept;
  keep_read_values(model);
  return NNTC_OK;
}

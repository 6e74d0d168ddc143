#include "nntrainer-c/frontends/onnx/export/builder.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

static const nntc_dtype *const element_dtypes[] = {
    [NNTC_ONNX_FLOAT] = &nntc_dtype_fp32,   [NNTC_ONNX_UINT8] = &nntc_dtype_uint8,
    [NNTC_ONNX_INT8] = &nntc_dtype_qint8,   [NNTC_ONNX_UINT16] = &nntc_dtype_uint16,
    [NNTC_ONNX_INT16] = &nntc_dtype_qint16, [NNTC_ONNX_INT32] = &nntc_dtype_int32,
    [NNTC_ONNX_INT64] = &nntc_dtype_int64,  [NNTC_ONNX_BOOL] = &nntc_dtype_bool,
    [NNTC_ONNX_FLOAT16] = &nntc_dtype_fp16, [NNTC_ONNX_BFLOAT16] = &nntc_dtype_bf16,
    [NNTC_ONNX_UINT4] = &nntc_dtype_uint4,  [NNTC_ONNX_INT4] = &nntc_dtype_qint4,
};

const nntc_dtype *nntc_element_dtype(nntc_onnx_type type) { return element_dtypes[type]; }

nntc_onnx_type nntc_element_type_of(const nntc_dtype *dtype) {
  for (size_t type = 1; type < NNTC_COUNT(element_dtypes); type++) {
    if (element_dtypes[type] == dtype) return (nntc_onnx_type)type;
  }
  return 0;
}

bool nntc_builder_set_status(nntc_graph_builder *b, nntc_status status) {
  if (b->status == NNTC_OK) b->status = status;
  return b->status == NNTC_OK;
}

nntc_symbol *nntc_builder_fail(nntc_graph_builder *b, const char *format, ...) {
  if (b->status != NNTC_OK) return &b->placeholder;
  va_list arguments;
  va_start(arguments, format);
  nntc_error_set_from(format, arguments);
  va_end(arguments);
  b->status = NNTC_BAD_MODEL;
  return &b->placeholder;
}

void *nntc_builder_allocate(nntc_graph_builder *b, size_t count, size_t each) {
  void *memory = b->status == NNTC_OK ? nntc_region_allocate(b->region, count, each) : NULL;
  if (!memory) nntc_builder_set_status(b, NNTC_NO_MEMORY);
  return memory;
}

static void *copy_of(nntc_graph_builder *b, const void *items, size_t count, size_t each) {
  void *copy = nntc_builder_allocate(b, count, each);
  return copy ? memcpy(copy, items, count * each) : NULL;
}

/* The index ignores case, and ONNX does not. */
static bool is_taken(const nntc_graph_builder *b, const char *name) {
  size_t at;
  if (!nntc_name_index_find(&b->names, name, &at)) return false;
  for (at = 0; at < b->all_names.count; at++) {
    if (strcmp(b->all_names.items[at], name) == 0) return true;
  }
  return false;
}

nntc_symbol *nntc_new_symbol(nntc_graph_builder *b, const char *name) {
  const size_t capacity = strlen(name) + sizeof "_2147483647";
  char *unique = nntc_builder_allocate(b, capacity, 1);
  nntc_symbol *symbol = nntc_builder_allocate(b, 1, sizeof *symbol);
  if (!unique || !symbol) return &b->placeholder;
  (void)snprintf(unique, capacity, "%s", name);
  for (int number = 1; is_taken(b, unique); number++) (void)snprintf(unique, capacity, "%s_%d", name, number);
  symbol->name = unique;
  if (!nntc_builder_set_status(b, nntc_name_index_add(&b->names, b->region, unique, 0))) return &b->placeholder;
  return nntc_builder_set_status(b, NNTC_APPEND(b->region, &b->all_names, unique)) ? symbol : &b->placeholder;
}

/* As in PyTorch's files: "/layer/Conv_12". */
static nntc_symbol *new_numbered_symbol(nntc_graph_builder *b, const char *what) {
  char name[256];
  (void)snprintf(name, sizeof name, "%s%s/%s_%zu", b->scope && *b->scope != '/' ? "/" : "",
                 b->scope && strlen(b->scope) < sizeof name / 2 ? b->scope : "", what, b->all_names.count);
  return nntc_new_symbol(b, name);
}

nntc_symbol *nntc_append_node(nntc_graph_builder *b, const char *op_type, nntc_symbol *const *inputs, size_t count) {
  while (count > 1 && !inputs[count - 1]) count--;
  nntc_symbol *y = new_numbered_symbol(b, op_type);
  const nntc_graph_node node = {op_type, y->name, copy_of(b, inputs, count, sizeof(nntc_symbol *)), count, {y}, 1};
  y->node = copy_of(b, &node, 1, sizeof node);
  if (y->node) nntc_builder_set_status(b, NNTC_APPEND(b->region, &b->nodes, y->node));
  return b->status == NNTC_OK ? y : &b->placeholder;
}

nntc_symbol *nntc_next_output(nntc_graph_builder *b, nntc_symbol *y) {
  if (b->status != NNTC_OK) return &b->placeholder;
  assert(y->node->output_count < NNTC_COUNT(y->node->outputs));
  nntc_symbol *next = new_numbered_symbol(b, y->node->op_type);
  if (b->status != NNTC_OK) return next;
  next->node = y->node;
  y->node->outputs[y->node->output_count++] = next;
  return next;
}

static nntc_symbol *with_attribute(nntc_graph_builder *b, nntc_symbol *y, nntc_node_attribute attribute) {
  if (b->status != NNTC_OK) return &b->placeholder;
  attribute.next = y->node->attributes;
  y->node->attributes = copy_of(b, &attribute, 1, sizeof attribute);
  return y;
}

nntc_symbol *nntc_with_int(nntc_graph_builder *b, nntc_symbol *y, const char *name, int64_t value) {
  return with_attribute(b, y, (nntc_node_attribute){name, NNTC_INT_FIELD, .integer = value});
}

nntc_symbol *nntc_with_float(nntc_graph_builder *b, nntc_symbol *y, const char *name, float value) {
  return with_attribute(b, y, (nntc_node_attribute){name, NNTC_FLOAT_FIELD, .real = value});
}

nntc_symbol *nntc_with_string(nntc_graph_builder *b, nntc_symbol *y, const char *name, const char *value) {
  return with_attribute(b, y, (nntc_node_attribute){name, NNTC_STRING_FIELD, .items = value});
}

nntc_symbol *nntc_with_ints(nntc_graph_builder *b, nntc_symbol *y, const char *name, const int64_t *values, int count) {
  const void *items = copy_of(b, values, (size_t)count, sizeof *values);
  return with_attribute(b, y, (nntc_node_attribute){name, NNTC_INTS_FIELD, .items = items, .count = (size_t)count});
}

nntc_symbol *nntc_with_strings(nntc_graph_builder *b, nntc_symbol *y, const char *name, const char *const *values,
                               int count) {
  const void *items = copy_of(b, values, (size_t)count, sizeof *values);
  return with_attribute(b, y, (nntc_node_attribute){name, NNTC_STRINGS_FIELD, .items = items, .count = (size_t)count});
}

nntc_symbol *nntc_new_initializer(nntc_graph_builder *b, const char *name, nntc_onnx_type type, nntc_shape shape) {
  nntc_symbol *symbol = name ? nntc_new_symbol(b, name) : new_numbered_symbol(b, "Constant");
  symbol->type = type;
  symbol->shape = shape;
  if (type == NNTC_ONNX_FLOAT && shape.rank) symbol->kind = "CONSTANT_TENSOR";
  const nntc_dtype *dtype = nntc_element_dtype(type);
  if (dtype->quantizer && nntc_dtype_bytes(dtype, 2) != 2) b->opset = NNTC_EXPORT_WIDE_OPSET;
  if (b->status == NNTC_OK) b->status = NNTC_APPEND(b->region, &b->initializers, symbol);
  return symbol;
}

nntc_symbol *nntc_bytes_literal(nntc_graph_builder *b, nntc_onnx_type type, nntc_shape shape, const void *bytes) {
  nntc_symbol *symbol = nntc_new_initializer(b, NULL, type, shape);
  const size_t count = nntc_dtype_bytes(nntc_element_dtype(type), nntc_shape_elements(&shape));
  if (count) symbol->bytes = copy_of(b, bytes, count, 1);
  return symbol;
}

nntc_symbol *nntc_float_literal(nntc_graph_builder *b, float value) {
  return nntc_bytes_literal(b, NNTC_ONNX_FLOAT, (nntc_shape){0}, &value);
}

nntc_symbol *nntc_int_literal(nntc_graph_builder *b, int64_t value) {
  return nntc_bytes_literal(b, NNTC_ONNX_INT64, (nntc_shape){0}, &value);
}

nntc_symbol *nntc_ints_literal(nntc_graph_builder *b, const int64_t *values, int count) {
  return nntc_bytes_literal(b, NNTC_ONNX_INT64, NNTC_SHAPE(count), values);
}

nntc_symbol *nntc_cast_node(nntc_graph_builder *b, nntc_symbol *x, nntc_onnx_type to) {
  return nntc_with_int(b, NNTC_NODE(b, "Cast", x), "to", to);
}

static bool is_needed(const nntc_graph_node *node) {
  for (size_t i = 0; i < node->output_count; i++) {
    if (node->outputs[i]->is_used) return true;
  }
  return false;
}

void nntc_builder_prune(nntc_graph_builder *b) {
  for (size_t i = 0; i < b->outputs.count; i++) b->outputs.items[i]->is_used = true;
  for (size_t i = b->nodes.count; i--;) {
    const nntc_graph_node *node = b->nodes.items[i];
    for (size_t in = 0; is_needed(node) && in < node->input_count; in++) {
      if (node->inputs[in]) node->inputs[in]->is_used = true;
    }
  }
  size_t kept = 0;
  for (size_t i = 0; i < b->nodes.count; i++) {
    if (is_needed(b->nodes.items[i])) b->nodes.items[kept++] = b->nodes.items[i];
  }
  b->nodes.count = kept;
  kept = 0;
  for (size_t i = 0; i < b->initializers.count; i++) {
    if (b->initializers.items[i]->is_used) b->initializers.items[kept++] = b->initializers.items[i];
  }
  b->initializers.count = kept;
}

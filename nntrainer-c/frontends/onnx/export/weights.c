/* Parameters become initializers under their own names. Their bytes stay as small as ONNX can read them. */
#include <math.h>
#include <string.h>

#include "nntrainer-c/frontends/onnx/export/exporter.h"
#include "nntrainer-c/params/lora_merge.h"
#include "nntrainer-c/params/values.h"
#include "tensor/dtypes/half.h"

nntc_parameter *nntc_parameter_of(const nntc_exporter *e, nntc_value value) {
  if (e->values[value].rounded) return e->values[value].rounded;
  const nntc_value_info *info = &e->g->values.items[value];
  return value && info->kind == NNTC_VALUE_STATE ? &e->parameters->list.items[info->parameter] : NULL;
}

nntc_symbol *nntc_named_after(nntc_exporter *e, const char *name, const char *suffix, nntc_onnx_type type,
                              nntc_shape shape) {
  const char *whole = e->b->status == NNTC_OK ? nntc_region_join(e->b->region, name, "", suffix) : NULL;
  if (!whole) nntc_builder_set_status(e->b, NNTC_NO_MEMORY);
  return nntc_new_initializer(e->b, whole, type, shape);
}

static nntc_status read_zeros(void *self, int64_t first, int64_t count, float *values) {
  memset(values, 0, (size_t)count * sizeof *values);
  return NNTC_OK;
}

nntc_symbol *nntc_zeros(nntc_symbol *initializer) {
  initializer->numbers.read = read_zeros;
  return initializer;
}

static nntc_status read_codes(void *self, int64_t first, int64_t count, float *codes) {
  const nntc_parameter *parameter = self;
  nntc_dtype_read(parameter->tensor.dtype, parameter->tensor.data, first, count, codes);
  if (first + count == nntc_tensor_elements(&parameter->tensor)) nntc_parameter_release_pages(parameter);
  return NNTC_OK;
}

static nntc_status read_zero_points(void *self, int64_t first, int64_t count, float *values) {
  const int32_t *zero_points = ((const nntc_parameter *)self)->tensor.zero_points;
  for (int64_t i = 0; i < count; i++) values[i] = zero_points ? (float)zero_points[first + i] : 0;
  return NNTC_OK;
}

/* A block of q8_0 or q4_0 starts with its scale. */
static float scale_of_block(const nntc_tensor *tensor, int64_t block) {
  uint16_t half;
  memcpy(&half, (const char *)tensor->data + (size_t)block * tensor->dtype->block_bytes, sizeof half);
  return nntc_half_value(half);
}

static nntc_status read_block_scales(void *self, int64_t first, int64_t count, float *values) {
  const nntc_parameter *parameter = self;
  for (int64_t i = 0; i < count; i++) values[i] = scale_of_block(&parameter->tensor, first + i);
  nntc_parameter_release_pages(parameter);
  return NNTC_OK;
}

static nntc_status read_block_codes(void *self, int64_t first, int64_t count, float *codes) {
  const nntc_parameter *parameter = self;
  nntc_dtype_read(parameter->tensor.dtype, parameter->tensor.data, first, count, codes);
  for (int64_t i = 0; i < count; i++) {
    const float scale = scale_of_block(&parameter->tensor, (first + i) / parameter->tensor.dtype->block_elements);
    codes[i] = scale != 0 ? roundf(codes[i] / scale) : 0;
  }
  if (first + count == nntc_tensor_elements(&parameter->tensor)) nntc_parameter_release_pages(parameter);
  return NNTC_OK;
}

static nntc_symbol *with_shape(nntc_exporter *e, nntc_symbol *x, nntc_shape shape) {
  nntc_dims dims = {shape.rank};
  for (int axis = 0; axis < shape.rank; axis++) dims.dims[axis] = nntc_fixed_size(e, shape.dims[axis]);
  return nntc_with_dims(x, dims);
}

static nntc_symbol *marked_initializer(nntc_exporter *e, const nntc_parameter *parameter, nntc_onnx_type type,
                                       nntc_shape shape, nntc_source numbers) {
  nntc_symbol *x = nntc_new_initializer(e->b, parameter->name, type, shape);
  x->numbers = numbers;
  const bool is_buffer =
      parameter->spec->role == NNTC_ROLE_STATISTIC || (parameter->spec->may_be_buffer && parameter->frozen);
  x->kind = is_buffer ? "BUFFER" : "PARAMETER";
  if (parameter->spec->is_literal) x->kind = "CONSTANT_TENSOR";
  return x;
}

/* Scales by group need the weight as a matrix, whose rows are cut into blocks. */
static nntc_symbol *write_quantized(nntc_exporter *e, nntc_parameter *parameter, nntc_onnx_type type) {
  nntc_graph_builder *b = e->b;
  const nntc_tensor *tensor = &parameter->tensor;
  const bool has_blocks = nntc_dtype_is_self_contained(tensor->dtype);
  const int64_t row = nntc_tensor_elements(tensor) / tensor->shape.dims[0], block = tensor->dtype->block_elements;
  const nntc_grouping groups =
      has_blocks ? (nntc_grouping){row, tensor->shape.dims[0], block, row / block} : nntc_grouping_of(tensor);
  const bool is_grouped = has_blocks || tensor->scheme.group_size;
  const nntc_shape shape = is_grouped ? NNTC_SHAPE(groups.rows, groups.row_length) : tensor->shape;
  nntc_shape by_group = is_grouped ? NNTC_SHAPE(groups.rows, groups.groups_per_row) : NNTC_SHAPE(groups.rows);
  if (!is_grouped && tensor->scheme.axis == NNTC_WHOLE_TENSOR) by_group.rank = 0;

  nntc_symbol *codes = marked_initializer(e, parameter, type, shape,
                                          (nntc_source){has_blocks ? read_block_codes : read_codes, parameter});
  nntc_symbol *scales = nntc_named_after(e, parameter->name, "_scale", NNTC_ONNX_FLOAT, by_group);
  nntc_symbol *zero_points = nntc_named_after(e, parameter->name, "_zero_point", type, by_group);
  scales->bytes = tensor->scales;
  if (has_blocks) scales->numbers = (nntc_source){read_block_scales, parameter};
  zero_points->numbers = (nntc_source){read_zero_points, parameter};
  nntc_symbol *y = NNTC_NODE(b, "DequantizeLinear", codes, scales,
                             is_grouped && type == NNTC_ONNX_INT4 && !tensor->zero_points ? NULL : zero_points);
  if (by_group.rank) nntc_with_int(b, y, "axis", is_grouped ? 1 : tensor->scheme.axis);
  if (is_grouped) {
    nntc_with_int(b, y, "block_size", groups.group_size);
    b->opset = NNTC_EXPORT_WIDE_OPSET;
  }
  return with_shape(e, y, shape);
}

static nntc_source merged_source(nntc_exporter *e, nntc_parameter *matrix) {
  nntc_parameter *all = e->parameters->list.items;
  const size_t bytes = e->parameters->list.count * sizeof(nntc_source), index = (size_t)(matrix - all);
  nntc_source *sources = nntc_builder_allocate(e->b, bytes, 1), merged = {0};
  if (!sources) return merged;
  sources[index] = nntc_source_of_parameter(matrix);
  for (size_t i = matrix->lora.down; i < matrix->lora.down + 2; i++) sources[i] = nntc_source_of_parameter(&all[i]);
  e->b->status = nntc_merge_adapters(e->parameters, sources, index, e->b->region, &merged);
  nntc_region_free(e->b->region, sources, bytes);
  return merged;
}

/* Returns the type of the codes that DequantizeLinear can take for the tensor, or 0. */
static nntc_onnx_type type_of_codes(const nntc_tensor *tensor) {
  const nntc_dtype *dtype = tensor->dtype;
  if (tensor->layout != NNTC_ROW_MAJOR && nntc_layout_matters(&tensor->shape)) return 0;
  if (dtype->quantizer) return nntc_element_type_of(dtype);
  if (!tensor->shape.rank || nntc_tensor_elements(tensor) / tensor->shape.dims[0] % dtype->block_elements) return 0;
  if (dtype == &nntc_dtype_q8_0) return NNTC_ONNX_INT8;
  return dtype == &nntc_dtype_q4_0 ? NNTC_ONNX_INT4 : 0;
}

nntc_symbol *nntc_write_weight(nntc_exporter *e, nntc_value value) {
  nntc_parameter *parameter = nntc_parameter_of(e, value);
  const nntc_tensor *tensor = &parameter->tensor;
  const bool merges = e->merges_adapters && nntc_has_adapters(parameter);
  if (!merges && type_of_codes(tensor)) return write_quantized(e, parameter, type_of_codes(tensor));

  const bool is_half = !merges && (tensor->dtype == &nntc_dtype_fp16 || tensor->dtype == &nntc_dtype_bf16);
  const nntc_onnx_type type = is_half ? nntc_element_type_of(tensor->dtype) : nntc_computed_type(tensor->dtype);
  nntc_source numbers = merges ? merged_source(e, parameter) : nntc_source_of_parameter(parameter);
  const bool transposes = parameter->spec->is_transposed;
  if (transposes && e->b->status == NNTC_OK) {
    e->b->status = nntc_transpose_source(&numbers, &tensor->shape, &e->band, e->b->region);
  }
  nntc_symbol *x = marked_initializer(e, parameter, type,
                                      transposes ? nntc_transposed_shape(&tensor->shape) : tensor->shape, numbers);
  if (is_half) x = nntc_cast_node(e->b, x, NNTC_ONNX_FLOAT);
  return with_shape(e, transposes ? nntc_transpose_node(e->b, x, (nntc_axes){{1, 0}}, 2) : x, tensor->shape);
}

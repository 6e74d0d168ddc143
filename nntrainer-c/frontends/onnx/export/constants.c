/* Writers of the values that depend on nothing but sizes. */
#include <math.h>
#include <string.h>

#include "nntrainer-c/frontends/onnx/export/exporter.h"

/* Gives a scalar of that type, which has those values in the traces. */
static nntc_symbol *number_symbol(nntc_exporter *e, const double *in_trace, nntc_onnx_type type) {
  if (type == NNTC_ONNX_FLOAT) return nntc_real_symbol(e, in_trace);
  int64_t whole[NNTC_MAX_TRACES] = {0};
  for (int i = 0; i < e->trace_count; i++) whole[i] = (int64_t)in_trace[i];
  nntc_symbol *y = nntc_scalar_symbol(e, nntc_size_from(e, whole));
  return type == NNTC_ONNX_INT64 ? y : nntc_cast_node(e->b, y, type);
}

static bool all_equal(const nntc_exporter *e, const double *in_trace, double value) {
  for (int i = 0; i < e->trace_count; i++) {
    if (in_trace[i] != value) return false;
  }
  return true;
}

/* Gives first + i * step for each element of the op's output. */
static nntc_symbol *progression(nntc_exporter *e, const nntc_op *op, const double *first, const double *step) {
  nntc_graph_builder *b = e->b;
  const nntc_onnx_type type = nntc_computed_type(nntc_tensor_of(e->g, op->out[0])->dtype);
  nntc_dims dims = nntc_dims_of(e, op->out[0]);
  nntc_size count = nntc_dims_product(e, &dims, 0, dims.rank);
  nntc_symbol *start = number_symbol(e, first, type);
  if (nntc_size_is(count, 1)) return nntc_with_dims(start, (nntc_dims){0});
  if (all_equal(e, step, 0)) return NNTC_NODE(b, "Expand", start, nntc_dims_symbol(e, &dims));
  nntc_symbol *y = nntc_range_symbol(e, count);
  if (type != NNTC_ONNX_INT64) y = nntc_cast_node(b, y, type);
  if (!all_equal(e, step, 1)) y = NNTC_NODE(b, "Mul", y, number_symbol(e, step, type));
  if (!all_equal(e, first, 0)) y = NNTC_NODE(b, "Add", y, start);
  return nntc_with_dims(y, NNTC_DIMS(count));
}

static nntc_symbol *write_arange(nntc_exporter *e, const nntc_op *op) {
  double first[NNTC_MAX_TRACES] = {0}, step[NNTC_MAX_TRACES] = {0};
  for (int i = 0; i < e->trace_count; i++) {
    const nntc_arange_params *p = nntc_op_in_trace(e, op, i)->params;
    first[i] = p->first;
    step[i] = p->step;
  }
  return progression(e, op, first, step);
}

/* A cosine is a sine with a phase. */
static nntc_symbol *write_sinusoids(nntc_exporter *e, const nntc_op *op) {
  nntc_graph_builder *b = e->b;
  const nntc_dims dims = nntc_dims_of(e, op->out[0]);
  if (dims.dims[3]->is_free) return nntc_builder_fail(b, "its width is the free length, which ONNX cannot express");
  const int64_t width = dims.dims[3]->in_trace[0];
  float *frequencies = nntc_builder_allocate(b, (size_t)width, 2 * sizeof *frequencies);
  if (!frequencies) return &b->placeholder;
  float *phases = frequencies + width;
  for (int64_t column = 0; column < width; column++) {
    frequencies[column] = (float)pow(10000, -(double)(column - column % 2) / (double)width);
    phases[column] = column % 2 ? (float)M_PI_2 : 0;
  }
  nntc_symbol *rows = nntc_cast_node(b, nntc_range_symbol(e, dims.dims[2]), NNTC_ONNX_FLOAT);
  rows = NNTC_NODE(b, "Unsqueeze", rows, NNTC_INTS(b, 1));
  nntc_symbol *angles =
      NNTC_NODE(b, "Mul", rows, nntc_bytes_literal(b, NNTC_ONNX_FLOAT, NNTC_SHAPE(width), frequencies));
  angles = NNTC_NODE(b, "Add", angles, nntc_bytes_literal(b, NNTC_ONNX_FLOAT, NNTC_SHAPE(width), phases));
  return nntc_with_dims(NNTC_NODE(b, "Sin", angles), NNTC_DIMS(dims.dims[2], dims.dims[3]));
}

static const nntc_tensor *literal_in(const nntc_exporter *e, const nntc_op *op, int trace) {
  return nntc_op_in_trace(e, op, trace)->params;
}

static double element_at(const nntc_tensor *tensor, int64_t index) {
  if (tensor->dtype == &nntc_dtype_int32) return ((const int32_t *)tensor->data)[index];
  return tensor->dtype == &nntc_dtype_bool ? (double)((const uint8_t *)tensor->data)[index]
                                           : nntc_floats(tensor)[index];
}

/* Whether the first is the corner of the second where all indices start. */
static bool is_corner_of(const nntc_tensor *part, const nntc_tensor *whole) {
  const size_t bytes = part->dtype->block_bytes;
  for (int axis = 0; axis < part->shape.rank; axis++) {
    if (part->shape.dims[axis] > whole->shape.dims[axis]) return false;
  }
  const int64_t width = nntc_shape_last(&part->shape);
  for (int64_t first = 0; first < nntc_tensor_elements(part); first += width) {
    int64_t at = 0;
    for (int axis = 0; axis < part->shape.rank; axis++) {
      const int64_t index = first / nntc_shape_product(&part->shape, axis + 1, part->shape.rank);
      at = at * whole->shape.dims[axis] + index % part->shape.dims[axis];
    }
    const char *row = (const char *)whole->data + (size_t)at * bytes;
    if (memcmp((const char *)part->data + (size_t)first * bytes, row, (size_t)width * bytes) != 0) return false;
  }
  return true;
}

static bool is_progression(const nntc_exporter *e, const nntc_op *op, double *first, double *step) {
  for (int i = 0; i < e->trace_count; i++) {
    const nntc_tensor *tensor = literal_in(e, op, i);
    first[i] = element_at(tensor, 0);
    step[i] = nntc_tensor_elements(tensor) > 1 ? element_at(tensor, 1) - first[i] : step[0];
    for (int64_t at = 2; at < nntc_tensor_elements(tensor); at++) {
      if (element_at(tensor, at) != first[i] + (double)at * step[i]) return false;
    }
  }
  return true;
}

static nntc_symbol *stored_literal(nntc_graph_builder *b, const nntc_tensor *tensor) {
  nntc_symbol *y = nntc_new_initializer(b, NULL, nntc_computed_type(tensor->dtype), tensor->shape);
  y->bytes = tensor->data;
  if (y->type != NNTC_ONNX_INT64) return y;
  int64_t *wide = nntc_builder_allocate(b, (size_t)nntc_tensor_elements(tensor), sizeof *wide);
  if (wide) tensor->dtype->read_integers(wide, tensor->data, nntc_tensor_elements(tensor));
  y->bytes = wide;
  return y;
}

/* A front end folds what follows from sizes. Positions become a range again. A table that only grows with the length,
 * such as a causal mask, is stored for the longest and then cut. */
static nntc_symbol *write_literal(nntc_exporter *e, const nntc_op *op) {
  nntc_graph_builder *b = e->b;
  const nntc_dims dims = nntc_dims_of(e, op->out[0]);
  const nntc_tensor *largest = literal_in(e, op, 0);
  for (int i = 1; i < e->trace_count; i++) {
    if (nntc_tensor_elements(literal_in(e, op, i)) > nntc_tensor_elements(largest)) largest = literal_in(e, op, i);
  }
  bool are_corners = true, is_fixed = true, has_batch = false;
  for (int i = 0; i < e->trace_count; i++) are_corners &= is_corner_of(literal_in(e, op, i), largest);
  for (int axis = 0; axis < dims.rank; axis++) {
    is_fixed &= !dims.dims[axis]->is_free;
    has_batch |= dims.dims[axis]->is_free && (dims.dims[axis] == b->batch || !b->length->is_free);
  }
  if (are_corners && is_fixed) return stored_literal(b, largest);

  double first[NNTC_MAX_TRACES] = {0}, step[NNTC_MAX_TRACES] = {0};
  if (is_progression(e, op, first, step)) return progression(e, op, first, step);
  if (!are_corners || has_batch) {
    return nntc_builder_fail(b, "a constant depends on the sizes in a way that the export cannot express");
  }
  nntc_symbol *table = stored_literal(b, largest),
              *starts = nntc_ints_literal(b, (int64_t[NNTC_MAX_RANK]){0}, dims.rank);
  return NNTC_NODE(b, "Slice", table, starts, nntc_dims_symbol(e, &dims));
}

const nntc_op_writer_row nntc_constant_writers[] = {
    {"constant", write_arange},
    {"literal", write_literal},
    {"sinusoids", write_sinusoids},
    {0},
};

/* The tensor functions that only make, select or rearrange elements. */
#include <inttypes.h>

#include "graph/ops/strided.h"
#include "nntrainer-c/frontends/onnx/operators/values.h"

nntc_onnx_value nntc_onnx_scalar(const nntc_onnx_call *c, nntc_onnx_type type, double number) {
  nntc_onnx_value y = {0};
  nntc_onnx_number *element = nntc_onnx_new_constant(c, type, (nntc_shape){0}, &y);
  if (!element) return y;
  *element = nntc_onnx_is_float(type) ? (nntc_onnx_number){.real = number} : (nntc_onnx_number){(int64_t)number};
  return y;
}

nntc_onnx_value nntc_onnx_arange(const nntc_onnx_call *c, nntc_shape shape) {
  if (!nntc_onnx_folds(c, true, &shape) && nntc_shape_elements(&shape) <= INT32_MAX) {
    return nntc_onnx_dynamic(c, NNTC_ONNX_INT64, nntc_arange_int32(c->g, shape, 0, 1));
  }
  nntc_onnx_value y = {0};
  nntc_onnx_number *elements = nntc_onnx_new_constant(c, NNTC_ONNX_INT64, shape, &y);
  for (int64_t i = 0; elements && i < nntc_onnx_elements(&y); i++) elements[i].integer = i;
  return y;
}

nntc_shape nntc_onnx_line_shape(int rank, int axis, int64_t size) {
  nntc_shape shape = nntc_shape_with_rank(&(nntc_shape){0}, rank);
  shape.dims[axis] = size;
  return shape;
}

bool nntc_onnx_folds(const nntc_onnx_call *c, bool has_constant_operands, const nntc_shape *shape) {
  int64_t elements;
  if (!nntc_shape_checked_elements(shape, &elements) || !elements) return true;
  return has_constant_operands && nntc_onnx_can_fold(c, shape);
}

nntc_onnx_number nntc_onnx_broadcast_at(const nntc_onnx_value *x, const nntc_shape *shape, int64_t index) {
  const nntc_shape own = nntc_shape_with_rank(&x->shape, shape->rank);
  return nntc_onnx_at(x, nntc_broadcast_index(shape, &own, shape->rank, index));
}

nntc_shape nntc_onnx_common_shape(const nntc_onnx_call *c, nntc_shape a, nntc_shape b) {
  nntc_shape common = nntc_shape_with_rank(&a, b.rank);
  for (int back = 1; back <= b.rank; back++) {
    if (common.dims[common.rank - back] == 1) common.dims[common.rank - back] = b.dims[b.rank - back];
  }
  if (nntc_shape_broadcasts_to(&b, &common)) return common;
  return (nntc_shape){.rank = NNTC_GRAPH_FAIL(c->g, "the shapes %s and %s do not broadcast together",
                                              nntc_shape_format(&a).text, nntc_shape_format(&b).text)};
}

/* Weights of 8-bit integers are moved as they are, so that only the part that is picked gets decoded. */
static nntc_value movable(const nntc_onnx_call *c, const nntc_onnx_value *x) {
  const bool has_bytes = x->type == NNTC_ONNX_INT8 || x->type == NNTC_ONNX_UINT8;
  return x->kind == NNTC_ONNX_DYNAMIC && has_bytes ? x->value : nntc_onnx_emit(c, x);
}

nntc_onnx_value nntc_onnx_reshape(const nntc_onnx_call *c, nntc_onnx_value x, nntc_shape shape) {
  int64_t elements;
  if (nntc_onnx_failed(c)) return (nntc_onnx_value){0};
  if (!nntc_shape_checked_elements(&shape, &elements) || elements != nntc_onnx_elements(&x)) {
    return NNTC_ONNX_REFUSE(c, "cannot reshape %s to %s: their sizes differ", nntc_shape_format(&x.shape).text,
                            nntc_shape_format(&shape).text);
  }
  if (nntc_shape_equal(&shape, &x.shape)) return x;
  if (!nntc_onnx_is_constant(&x)) return nntc_onnx_dynamic(c, x.type, nntc_reshape(c->g, movable(c, &x), shape));
  x.shape = shape;
  return x;
}

nntc_onnx_value nntc_onnx_remove_axes(const nntc_onnx_call *c, nntc_onnx_value x, unsigned axes) {
  nntc_shape shape = {0};
  for (int axis = 0; axis < x.shape.rank; axis++) {
    if (!(axes & NNTC_AXIS(axis))) shape.dims[shape.rank++] = x.shape.dims[axis];
  }
  return nntc_onnx_reshape(c, x, shape);
}

nntc_onnx_value nntc_onnx_permute(const nntc_onnx_call *c, nntc_onnx_value x, nntc_axes order) {
  if (nntc_onnx_failed(c)) return (nntc_onnx_value){0};
  nntc_shape shape = x.shape;
  for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = x.shape.dims[order.items[axis]];
  if (!nntc_onnx_folds(c, nntc_onnx_is_constant(&x), &shape)) {
    return nntc_onnx_dynamic(c, x.type, nntc_permute(c->g, nntc_onnx_emit(c, &x), order));
  }
  nntc_onnx_value y = {0};
  nntc_onnx_number *elements = nntc_onnx_new_constant(c, x.type, shape, &y);
  for (int64_t i = 0; elements && i < nntc_onnx_elements(&y); i++) {
    int64_t from = 0;
    for (int64_t axis = shape.rank - 1, rest = i; axis >= 0; axis--) {
      from += rest % shape.dims[axis] * nntc_layout_stride(&x.shape, NNTC_ROW_MAJOR, order.items[axis]);
      rest /= shape.dims[axis];
    }
    elements[i] = nntc_onnx_at(&x, from);
  }
  return y;
}

nntc_onnx_value nntc_onnx_expand(const nntc_onnx_call *c, nntc_onnx_value x, nntc_shape shape) {
  shape = nntc_onnx_common_shape(c, x.shape, shape);
  if (nntc_onnx_failed(c)) return (nntc_onnx_value){0};
  if (nntc_shape_equal(&shape, &x.shape)) return x;
  if (!nntc_onnx_folds(c, nntc_onnx_is_constant(&x), &shape)) {
    return nntc_onnx_dynamic(c, x.type, nntc_broadcast_to(c->g, nntc_onnx_emit(c, &x), shape));
  }
  nntc_onnx_value y = {0};
  nntc_onnx_number *elements = nntc_onnx_new_constant(c, x.type, shape, &y);
  for (int64_t i = 0; elements && i < nntc_onnx_elements(&y); i++) elements[i] = nntc_onnx_broadcast_at(&x, &shape, i);
  return y;
}

static nntc_onnx_value fold_concat(const nntc_onnx_call *c, const nntc_onnx_value *parts, size_t count, int axis,
                                   nntc_shape shape) {
  nntc_onnx_value y = {0};
  nntc_onnx_number *elements = nntc_onnx_new_constant(c, parts[0].type, shape, &y);
  if (!elements || !nntc_onnx_elements(&y)) return y;
  const int64_t row = nntc_shape_product(&shape, axis, shape.rank), rows = nntc_onnx_elements(&y) / row;
  for (size_t part = 0; part < count; part++) {
    const int64_t width = nntc_onnx_elements(&parts[part]) / rows;
    for (int64_t i = 0; i < rows * width; i++) elements[i / width * row + i % width] = nntc_onnx_at(&parts[part], i);
    elements += width;
  }
  return y;
}

/* Empty parts are left out. PyTorch lets them have any shape. */
nntc_onnx_value nntc_onnx_concat(const nntc_onnx_call *c, const nntc_onnx_value *parts, size_t count, int axis) {
  nntc_shape shape = parts[0].shape;
  for (size_t i = 0; i < count; i++) {
    if (nntc_onnx_elements(&parts[i])) shape = parts[i].shape;
  }
  const nntc_shape model = shape;
  bool are_constant = true;
  if (!nntc_onnx_axis(c, axis, shape.rank, &axis)) return (nntc_onnx_value){0};
  shape.dims[axis] = 0;
  for (size_t i = 0; i < count && nntc_onnx_require_same_type(c, parts[0], parts[i]); i++) {
    nntc_shape own = parts[i].shape;
    are_constant &= nntc_onnx_is_constant(&parts[i]);
    own.dims[axis] = model.dims[axis];
    if (nntc_shape_equal(&own, &model)) {
      shape.dims[axis] += nntc_min(parts[i].shape.dims[axis], INT64_MAX - shape.dims[axis]);
    } else if (nntc_onnx_elements(&parts[i])) {
      return NNTC_ONNX_REFUSE(c, "the shapes %s and %s may differ only along axis %d",
                              nntc_shape_format(&parts[i].shape).text, nntc_shape_format(&model).text, axis);
    }
  }
  if (nntc_onnx_failed(c)) return (nntc_onnx_value){0};
  if (nntc_onnx_folds(c, are_constant, &shape)) return fold_concat(c, parts, count, axis, shape);
  nntc_value *values = nntc_onnx_allocate(c, count, sizeof *values);
  size_t kept = 0;
  for (size_t i = 0; values && i < count; i++) {
    if (nntc_onnx_elements(&parts[i])) values[kept++] = nntc_onnx_emit(c, &parts[i]);
  }
  return nntc_onnx_dynamic(c, parts[0].type, nntc_concat(c->g, values, kept, axis));
}

/* The indices come from the constant if it is present, and otherwise from the map. */
static nntc_onnx_value fold_take(const nntc_onnx_call *c, const nntc_onnx_value *x, int axis, nntc_shape shape,
                                 const nntc_index_map *map, const nntc_onnx_value *indices) {
  nntc_onnx_value y = {0};
  nntc_onnx_number *elements = nntc_onnx_new_constant(c, x->type, shape, &y);
  const int64_t length = x->shape.dims[axis], size = shape.dims[axis];
  const int64_t step = nntc_shape_product(&x->shape, axis + 1, shape.rank);
  for (int64_t i = 0; elements && length && i < nntc_onnx_elements(&y); i++) {
    const int64_t place = i / step % size;
    const int64_t index = indices ? nntc_onnx_integer_at(indices, place) : nntc_index_map_at(map, place, length);
    if (index >= 0) elements[i] = nntc_onnx_at(x, (i / step / size * length + index) * step + i % step);
  }
  return y;
}

nntc_onnx_value nntc_onnx_take_by_map(const nntc_onnx_call *c, nntc_onnx_value x, int axis, int64_t size,
                                      nntc_index_map map) {
  if (nntc_onnx_failed(c)) return (nntc_onnx_value){0};
  if (size == x.shape.dims[axis] && !map.first && map.step == 1 && !map.period) return x;
  nntc_shape shape = x.shape;
  shape.dims[axis] = size;
  if (!nntc_onnx_elements(&x) || nntc_onnx_folds(c, nntc_onnx_is_constant(&x), &shape)) {
    return fold_take(c, &x, axis, shape, &map, NULL);
  }
  return nntc_onnx_dynamic(c, x.type, nntc_take_by_map(c->g, movable(c, &x), axis, size, map));
}

nntc_onnx_value nntc_onnx_slice(const nntc_onnx_call *c, nntc_onnx_value x, int axis, int64_t begin, int64_t size) {
  return nntc_onnx_take_by_map(c, x, axis, size, (nntc_index_map){begin, 1});
}

nntc_onnx_value nntc_onnx_take_or_fill(const nntc_onnx_call *c, nntc_onnx_value x, int axis, int64_t size,
                                       nntc_index_map map, nntc_onnx_value fill) {
  const nntc_onnx_value y = nntc_onnx_take_by_map(c, x, axis, size, map);
  double number;
  if (fill.kind == NNTC_ONNX_ABSENT || (nntc_onnx_is_scalar(&fill, &number) && number == 0)) return y;
  const nntc_shape line = nntc_onnx_line_shape(x.shape.rank, axis, x.shape.dims[axis]);
  const nntc_onnx_value trues = nntc_onnx_expand(c, nntc_onnx_scalar(c, NNTC_ONNX_BOOL, 1), line);
  const nntc_onnx_value is_inside = nntc_onnx_take_by_map(c, trues, axis, size, map);
  return nntc_onnx_where(c, is_inside, y, nntc_onnx_reshape(c, fill, (nntc_shape){0}));
}

nntc_onnx_value nntc_onnx_wrap_indices(const nntc_onnx_call *c, nntc_onnx_value indices, int64_t length) {
  if (!nntc_onnx_require_integer(c, indices)) return (nntc_onnx_value){0};
  if (!nntc_onnx_is_constant(&indices)) {
    return nntc_onnx_dynamic(c, NNTC_ONNX_INT64, nntc_wrapped_indices(c->g, nntc_onnx_emit(c, &indices), length));
  }
  nntc_onnx_value y = {0};
  nntc_onnx_number *elements = nntc_onnx_new_constant(c, NNTC_ONNX_INT64, indices.shape, &y);
  for (int64_t i = 0; elements && i < nntc_onnx_elements(&y); i++) {
    const int64_t index = nntc_onnx_integer_at(&indices, i);
    if (index < -length || index >= length) {
      return NNTC_ONNX_REFUSE(c, "the index %" PRId64 " is out of range for an axis of size %" PRId64, index, length);
    }
    elements[i].integer = index < 0 ? index + length : index;
  }
  return y;
}

/* Returns whether constant indices are evenly spaced, as those of a slice are, and gives their map. */
static bool is_progression(const nntc_onnx_value *indices, nntc_index_map *map) {
  const int64_t count = nntc_onnx_elements(indices);
  *map = (nntc_index_map){count ? nntc_onnx_integer_at(indices, 0) : 0, 1};
  if (count > 1) map->step = nntc_onnx_integer_at(indices, 1) - map->first;
  for (int64_t i = 2; i < count; i++) {
    if (nntc_onnx_integer_at(indices, i) - nntc_onnx_integer_at(indices, i - 1) != map->step) return false;
  }
  return true;
}

static nntc_onnx_value take_list(const nntc_onnx_call *c, nntc_onnx_value x, nntc_onnx_value indices, int axis) {
  nntc_shape shape = x.shape;
  shape.dims[axis] = nntc_onnx_elements(&indices);
  const bool are_known = nntc_onnx_is_constant(&indices);
  nntc_index_map map = {0};
  if (are_known) indices = nntc_onnx_wrap_indices(c, indices, x.shape.dims[axis]);
  if (!nntc_onnx_require_integer(c, indices)) return (nntc_onnx_value){0};
  if (are_known && is_progression(&indices, &map)) return nntc_onnx_take_by_map(c, x, axis, shape.dims[axis], map);
  if (nntc_onnx_folds(c, are_known && nntc_onnx_is_constant(&x), &shape)) {
    return fold_take(c, &x, axis, shape, &map, &indices);
  }
  const nntc_value source = movable(c, &x);
  return nntc_onnx_dynamic(c, x.type, nntc_take(c->g, source, nntc_onnx_emit(c, &indices), axis));
}

nntc_onnx_value nntc_onnx_take(const nntc_onnx_call *c, nntc_onnx_value x, nntc_onnx_value indices, int axis) {
  if (nntc_onnx_failed(c)) return (nntc_onnx_value){0};
  nntc_shape shape = x.shape;
  shape.rank = axis;
  nntc_onnx_append_sizes(c, &shape, indices.shape.dims, indices.shape.rank);
  nntc_onnx_append_sizes(c, &shape, x.shape.dims + axis + 1, x.shape.rank - axis - 1);
  return nntc_onnx_reshape(c, take_list(c, x, indices, axis), shape);
}

/* Reading and checking the lists, axes and types that operators are given. */
#include <inttypes.h>

#include "nntrainer-c/frontends/onnx/operators/values.h"

static bool require_type(const nntc_onnx_call *c, bool holds, nntc_onnx_value x, const char *wanted) {
  if (!holds) (void)NNTC_GRAPH_FAIL(c->g, "%s is not supported here, only %s", nntc_onnx_type_name(x.type), wanted);
  return !nntc_onnx_failed(c);
}

bool nntc_onnx_require_float(const nntc_onnx_call *c, nntc_onnx_value x) {
  return require_type(c, nntc_onnx_is_float(x.type), x, "floats");
}

bool nntc_onnx_require_integer(const nntc_onnx_call *c, nntc_onnx_value x) {
  return require_type(c, nntc_onnx_compute_dtype(x.type) == &nntc_dtype_int32, x, "integers");
}

bool nntc_onnx_require_same_type(const nntc_onnx_call *c, nntc_onnx_value a, nntc_onnx_value b) {
  if (a.type != b.type) {
    (void)NNTC_GRAPH_FAIL(c->g, "the types %s and %s differ", nntc_onnx_type_name(a.type), nntc_onnx_type_name(b.type));
  }
  return !nntc_onnx_failed(c);
}

nntc_onnx_list nntc_onnx_list_of(const nntc_onnx_call *c, nntc_onnx_value x, const char *name) {
  nntc_onnx_list list = {0};
  if (x.kind == NNTC_ONNX_ABSENT || !nntc_onnx_elements(&x) || !nntc_onnx_require_integer(c, x)) return list;
  if (nntc_onnx_elements(&x) > (int64_t)NNTC_COUNT(list.items)) {
    (void)NNTC_GRAPH_FAIL(c->g, "'%s' has %" PRId64 " entries, but tensors have at most %d axes", name,
                          nntc_onnx_elements(&x), NNTC_MAX_RANK);
    return list;
  }
  list.count = (int)nntc_onnx_elements(&x);
  for (int i = 0; i < list.count; i++) list.items[i] = nntc_onnx_integer_at(&x, i);
  return list;
}

nntc_onnx_list nntc_onnx_list_attribute(const nntc_onnx_call *c, const char *name) {
  return nntc_onnx_list_of(c, nntc_onnx_attribute(c, name), name);
}

nntc_onnx_value nntc_onnx_input_or_attribute(const nntc_onnx_call *c, size_t input, const char *name) {
  return c->in[input].kind == NNTC_ONNX_ABSENT ? nntc_onnx_attribute(c, name) : c->in[input];
}

nntc_onnx_list nntc_onnx_axes(const nntc_onnx_call *c, nntc_onnx_value axes, int rank, int otherwise) {
  nntc_onnx_list list = nntc_onnx_list_of(c, axes, "axes");
  if (!list.count) {
    for (; list.count < otherwise; list.count++) list.items[list.count] = list.count;
  }
  unsigned seen = 0;
  for (int i = 0, axis; i < list.count; i++) {
    if (!nntc_onnx_axis(c, list.items[i], rank, &axis)) return (nntc_onnx_list){0};
    if (seen & NNTC_AXIS(axis)) return (nntc_onnx_list){NNTC_GRAPH_FAIL(c->g, "axis %d is listed twice", axis)};
    seen |= NNTC_AXIS(axis);
    list.items[i] = axis;
  }
  return list;
}

bool nntc_onnx_axis_attribute(const nntc_onnx_call *c, int64_t otherwise, int rank, int *axis) {
  return nntc_onnx_axis(c, nntc_onnx_int(c, "axis", otherwise), rank, axis) && !nntc_onnx_failed(c);
}

void nntc_onnx_append_sizes(const nntc_onnx_call *c, nntc_shape *shape, const int64_t *sizes, int count) {
  if (shape->rank + count > NNTC_MAX_RANK) {
    (void)NNTC_GRAPH_FAIL(c->g, "tensors of more than %d axes are not supported", NNTC_MAX_RANK);
    return;
  }
  for (int i = 0; i < count; i++) shape->dims[shape->rank++] = sizes[i];
}

nntc_shape nntc_onnx_shape_from(const nntc_onnx_call *c, nntc_onnx_value sizes) {
  const nntc_onnx_list list = nntc_onnx_list_of(c, sizes, "shape");
  nntc_shape shape = {0};
  nntc_onnx_append_sizes(c, &shape, list.items, list.count);
  return shape;
}

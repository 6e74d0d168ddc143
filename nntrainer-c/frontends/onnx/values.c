/* Constants on the host, and their way into the graph. */
#include <inttypes.h>
#include <math.h>

#include "base/sizes.h"
#include "graph/ops/literal.h"
#include "nntrainer-c/frontends/onnx/tracer.h"

/* These bound the time and the memory that folding takes, whatever sizes a file asks for. */
enum { MAX_FOLDED_ELEMENTS = 1 << 16, MAX_CONSTANT_BYTES = 1 << 27 };

/* So many of the latest constants are remembered, as the layers of a model often share a mask. */
enum { REMEMBERED_CONSTANTS = 64 };

bool nntc_onnx_all_constant(const nntc_onnx_call *c) {
  for (size_t i = 0; i < c->input_count; i++) {
    if (c->in[i].kind == NNTC_ONNX_DYNAMIC) return false;
  }
  return true;
}

bool nntc_onnx_wants_output(const nntc_onnx_call *c, size_t output) {
  return output < c->output_count && c->tracer->model->symbols.items[c->node->outputs[output]].is_needed;
}

nntc_onnx_number nntc_onnx_at(const nntc_onnx_value *x, int64_t index) {
  return x->is_raw ? nntc_onnx_decode_element(x->type, x->data, index) : ((const nntc_onnx_number *)x->data)[index];
}

int64_t nntc_onnx_integer_at(const nntc_onnx_value *x, int64_t index) {
  const nntc_onnx_number number = nntc_onnx_at(x, index);
  if (!nntc_onnx_is_float(x->type)) return number.integer;
  if (isnan(number.real)) return 0;
  if (fabs(number.real) < 0x1p63) return (int64_t)number.real;
  return number.real > 0 ? INT64_MAX : INT64_MIN;
}

double nntc_onnx_real_at(const nntc_onnx_value *x, int64_t index) {
  const nntc_onnx_number number = nntc_onnx_at(x, index);
  return nntc_onnx_is_float(x->type) ? number.real : (double)number.integer;
}

bool nntc_onnx_is_scalar(const nntc_onnx_value *x, double *number) {
  if (!nntc_onnx_is_constant(x) || nntc_onnx_elements(x) != 1) return false;
  *number = nntc_onnx_real_at(x, 0);
  return true;
}

bool nntc_onnx_is_filled_with(const nntc_onnx_value *x, double number) {
  if (!nntc_onnx_is_constant(x)) return false;
  for (int64_t i = nntc_onnx_elements(x); i--;) {
    if (nntc_onnx_real_at(x, i) != number) return false;
  }
  return true;
}

bool nntc_onnx_axis(const nntc_onnx_call *c, int64_t given, int rank, int *axis) {
  *axis = 0;
  if (given < -rank || given >= rank) {
    return NNTC_GRAPH_FAIL(c->g, "there is no axis %" PRId64 " among %d axes", given, rank);
  }
  *axis = (int)(given < 0 ? given + rank : given);
  return !nntc_onnx_failed(c);
}

bool nntc_onnx_require_floats(const nntc_onnx_call *c, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (!c->in[i].kind || nntc_onnx_is_float(c->in[i].type)) continue;
    return NNTC_GRAPH_FAIL(c->g, "input %zu holds %s, but only floats are supported", i,
                           nntc_onnx_type_name(c->in[i].type));
  }
  return !nntc_onnx_failed(c);
}

/* The other sizes of an empty constant are bounded too, since operators multiply them. */
static bool count_elements(const nntc_shape *shape, int64_t *elements) {
  int64_t extent = 1;
  for (int axis = 0; axis < shape->rank; axis++) {
    if (shape->dims[axis] < 0 || !nntc_checked_multiply(extent, nntc_max(shape->dims[axis], 1), &extent)) return false;
  }
  *elements = nntc_shape_elements(shape);
  return (uint64_t)extent <= NNTC_MAX_BYTES;
}

bool nntc_onnx_can_fold(const nntc_onnx_call *c, const nntc_shape *shape) {
  enum { ALWAYS_FOLDED = 64 }; /* Shapes must fold, however many other constants there are. */
  const bool has_room = c->tracer->constant_bytes < MAX_CONSTANT_BYTES / 4;
  int64_t elements;
  return count_elements(shape, &elements) && elements <= (has_room ? MAX_FOLDED_ELEMENTS : ALWAYS_FOLDED);
}

void *nntc_onnx_allocate(const nntc_onnx_call *c, size_t count, size_t each) {
  nntc_onnx_tracer *t = c->tracer;
  size_t bytes;
  if (!nntc_checked_bytes(count, each, &bytes) || bytes > MAX_CONSTANT_BYTES - t->constant_bytes) {
    (void)NNTC_GRAPH_FAIL(c->g, "its result is too large: the computed constants exceed %d MiB",
                          MAX_CONSTANT_BYTES >> 20);
  }
  if (nntc_onnx_failed(c)) return NULL;
  t->constant_bytes += bytes;
  void *block = nntc_region_allocate(t->work, 1, nntc_max_bytes(bytes, 1));
  if (!block) nntc_graph_set_status(c->g, NNTC_NO_MEMORY);
  return block;
}

nntc_onnx_number *nntc_onnx_new_constant(const nntc_onnx_call *c, nntc_onnx_type type, nntc_shape shape,
                                         nntc_onnx_value *result) {
  *result = (nntc_onnx_value){0};
  int64_t elements = 0;
  if (!count_elements(&shape, &elements)) {
    (void)NNTC_GRAPH_FAIL(c->g, "its result's shape, %s, is impossible", nntc_shape_format(&shape).text);
  }
  nntc_onnx_number *numbers = nntc_onnx_allocate(c, (size_t)elements, sizeof *numbers);
  if (numbers) *result = (nntc_onnx_value){NNTC_ONNX_CONSTANT, type, shape, .data = numbers};
  return numbers;
}

static bool repeats_along(const nntc_onnx_value *x, int axis) {
  const int64_t stride = nntc_shape_product(&x->shape, axis + 1, x->shape.rank), block = stride * x->shape.dims[axis];
  for (int64_t first = 0, count = nntc_onnx_elements(x); first < count; first += block) {
    for (int64_t i = first + stride; i < first + block; i++) {
      if (nntc_onnx_at(x, i).integer != nntc_onnx_at(x, i - stride).integer) return false;
    }
  }
  return true;
}

nntc_onnx_value nntc_onnx_without_repeats(const nntc_onnx_call *c, const nntc_onnx_value *x) {
  nntc_shape shape = x->shape;
  if (!nntc_onnx_elements(x)) return *x;
  for (int axis = 0; axis < shape.rank; axis++) {
    if (shape.dims[axis] > 1 && repeats_along(x, axis)) shape.dims[axis] = 1;
  }
  if (nntc_shape_equal(&shape, &x->shape)) return *x;
  nntc_onnx_value result;
  nntc_onnx_number *numbers = nntc_onnx_new_constant(c, x->type, shape, &result);
  for (int64_t i = nntc_shape_elements(&shape); numbers && i--;) {
    int64_t from = 0, rest = i, stride = 1;
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
      from += rest % shape.dims[axis] * stride;
      rest /= shape.dims[axis];
      stride *= x->shape.dims[axis];
    }
    numbers[i] = nntc_onnx_at(x, from);
  }
  return result;
}

static bool store_element(const nntc_onnx_call *c, const nntc_onnx_value *x, const nntc_tensor *tensor, int64_t i) {
  const nntc_onnx_number number = nntc_onnx_at(x, i);
  if (tensor->dtype == &nntc_dtype_fp32) {
    nntc_floats(tensor)[i] = (float)number.real;
  } else if (tensor->dtype == &nntc_dtype_bool) {
    ((uint8_t *)tensor->data)[i] = number.integer != 0;
  } else if (number.integer >= INT32_MIN && number.integer <= INT32_MAX) {
    ((int32_t *)tensor->data)[i] = (int32_t)number.integer;
  } else {
    return NNTC_GRAPH_FAIL(c->g, "%" PRId64 " does not fit int32, which integers are computed in", number.integer);
  }
  return true;
}

static nntc_value emit_constant(const nntc_onnx_call *c, const nntc_onnx_value *x) {
  const nntc_onnx_value distinct = nntc_onnx_without_repeats(c, x);
  nntc_tensor tensor = {distinct.shape, nntc_onnx_compute_dtype(x->type)};
  const int64_t count = distinct.data ? nntc_onnx_elements(&distinct) : 0;
  tensor.data = nntc_onnx_allocate(c, (size_t)count, tensor.dtype->block_bytes);
  if (!tensor.data) return 0;
  for (int64_t i = count; i--;) {
    if (!store_element(c, &distinct, &tensor, i)) return 0;
  }
  return nntc_broadcast_to(c->g, nntc_literal(c->g, &tensor), x->shape);
}

static nntc_value emit_once(const nntc_onnx_call *c, const nntc_onnx_value *x) {
  nntc_onnx_tracer *t = c->tracer;
  if (nntc_onnx_elements(x) == 1) return emit_constant(c, x);
  for (size_t back = 1; back <= t->emitted.count && back <= REMEMBERED_CONSTANTS; back++) {
    const nntc_onnx_value *earlier = &t->emitted.items[t->emitted.count - back];
    if (earlier->data == x->data && earlier->type == x->type && nntc_shape_equal(&earlier->shape, &x->shape)) {
      return earlier->value;
    }
  }
  nntc_onnx_value emitted = *x;
  emitted.value = emit_constant(c, x);
  return nntc_graph_set_status(c->g, NNTC_APPEND(t->work, &t->emitted, emitted)) ? emitted.value : 0;
}

nntc_value nntc_onnx_emit(const nntc_onnx_call *c, const nntc_onnx_value *x) {
  if (!x->kind || nntc_onnx_failed(c)) return 0;
  if (x->kind == NNTC_ONNX_SEQUENCE) return NNTC_GRAPH_FAIL(c->g, "it has a sequence where a tensor is needed");
  if (x->kind == NNTC_ONNX_DYNAMIC) {
    if (nntc_dtype_is_discrete(nntc_tensor_of(c->g, x->value)->dtype)) return x->value;
    return nntc_cast(c->g, nntc_decoded(c->g, x->value), nntc_onnx_compute_dtype(x->type));
  }
  if (nntc_onnx_elements(x)) return emit_once(c, x);
  return NNTC_GRAPH_FAIL(c->g, "an empty tensor, of shape %s, is not supported here",
                         nntc_shape_format(&x->shape).text);
}

nntc_onnx_value nntc_onnx_dynamic(const nntc_onnx_call *c, nntc_onnx_type type, nntc_value value) {
  if (!value || nntc_onnx_failed(c)) return (nntc_onnx_value){0};
  return (nntc_onnx_value){NNTC_ONNX_DYNAMIC, type, nntc_shape_of(c->g, value), value};
}

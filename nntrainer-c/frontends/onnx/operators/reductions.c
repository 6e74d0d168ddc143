/* Reductions, the indices of extremes, and cumulative sums. */
#include <math.h>

#include "graph/ops/strided.h"
#include "nntrainer-c/frontends/onnx/operators/values.h"

/* The variants past those of nntc_reducer. */
enum { PRODUCT = -1, L1_NORM = -2, L2_NORM = -3, SUM_OF_SQUARES = -4 };

static const unsigned PIXEL_AXES = NNTC_AXIS(2) | NNTC_AXIS(3);

static nntc_shape reduced_shape(nntc_shape shape, unsigned axes) {
  for (int axis = 0; axis < shape.rank; axis++) {
    if (axes & NNTC_AXIS(axis)) shape.dims[axis] = 1;
  }
  return shape;
}

/* Returns the result of reducing no elements. */
static nntc_onnx_number identity_of(int how, nntc_onnx_type type) {
  const bool is_extreme = how == NNTC_MAXIMUM || how == NNTC_MINIMUM, is_max = how == NNTC_MAXIMUM;
  if (nntc_onnx_is_float(type)) {
    return (nntc_onnx_number){.real = is_extreme ? (is_max ? -INFINITY : INFINITY) : (float)(how == NNTC_MUL)};
  }
  if (!is_extreme) return (nntc_onnx_number){how == NNTC_MUL};
  if (type == NNTC_ONNX_BOOL) return (nntc_onnx_number){!is_max};
  const int64_t largest = type == NNTC_ONNX_INT64 ? INT64_MAX : INT32_MAX;
  return (nntc_onnx_number){is_max ? -largest - 1 : largest};
}

static nntc_onnx_value fold_reduction(const nntc_onnx_call *c, int how, nntc_onnx_value x, unsigned axes) {
  nntc_onnx_value y = {0};
  nntc_onnx_number *results = nntc_onnx_new_constant(c, x.type, reduced_shape(x.shape, axes), &y);
  for (int64_t i = 0; results && i < nntc_onnx_elements(&y); i++) results[i] = identity_of(how, x.type);
  for (int64_t i = 0; results && i < nntc_onnx_elements(&x); i++) {
    nntc_onnx_number *result = &results[nntc_broadcast_index(&x.shape, &y.shape, x.shape.rank, i)];
    *result = nntc_onnx_combine(c, how, x.type, *result, nntc_onnx_at(&x, i));
  }
  return y;
}

static nntc_onnx_value emit_reduction(const nntc_onnx_call *c, nntc_reducer reducer, nntc_onnx_value x, unsigned axes) {
  nntc_graph *g = c->g;
  const nntc_value value = nntc_onnx_emit(c, &x);
  const bool pools = nntc_onnx_is_float(x.type) && x.shape.rank == 4 && axes == PIXEL_AXES;
  if (pools && reducer == NNTC_MEAN) return nntc_onnx_dynamic(c, x.type, nntc_global_average_pool(g, value));
  if (pools && reducer == NNTC_MAX) return nntc_onnx_dynamic(c, x.type, nntc_global_max_pool(g, value));
  const nntc_value y = nntc_reduce_axes(g, reducer, value, axes);
  if (nntc_onnx_is_float(x.type) || reducer != NNTC_SUM) return nntc_onnx_dynamic(c, x.type, y);
  return nntc_onnx_integer_result(c, x.type, y,
                                  nntc_reduce_axes(g, reducer, nntc_cast(g, value, &nntc_dtype_fp32), axes));
}

nntc_onnx_value nntc_onnx_reduce(const nntc_onnx_call *c, nntc_reducer reducer, nntc_onnx_value x, unsigned axes) {
  static const int combiners[] = {
      [NNTC_SUM] = NNTC_ONNX_ADD, [NNTC_MEAN] = NNTC_ONNX_ADD, [NNTC_MIN] = NNTC_MINIMUM, [NNTC_MAX] = NNTC_MAXIMUM};
  if (nntc_onnx_failed(c)) return (nntc_onnx_value){0};
  const bool folds = nntc_onnx_folds(c, nntc_onnx_is_constant(&x), &x.shape);
  if (!folds && (reducer != NNTC_MEAN || nntc_onnx_is_float(x.type))) return emit_reduction(c, reducer, x, axes);
  const nntc_onnx_value total =
      folds ? fold_reduction(c, combiners[reducer], x, axes) : emit_reduction(c, NNTC_SUM, x, axes);
  if (reducer != NNTC_MEAN) return total;
  const int64_t count = nntc_onnx_elements(&x) / nntc_max(nntc_onnx_elements(&total), 1);
  return nntc_onnx_binary(c, NNTC_DIV, total, nntc_onnx_scalar(c, x.type, (double)count));
}

/* Multiplying halves again and again has the right gradient also where elements are zero. */
static nntc_onnx_value product(const nntc_onnx_call *c, nntc_onnx_value x, unsigned axes) {
  if (nntc_onnx_folds(c, nntc_onnx_is_constant(&x), &x.shape)) return fold_reduction(c, NNTC_MUL, x, axes);
  const nntc_onnx_value one = nntc_onnx_scalar(c, x.type, 1);
  for (int axis = 0; axis < x.shape.rank; axis++) {
    while ((axes & NNTC_AXIS(axis)) && x.shape.dims[axis] > 1 && !nntc_onnx_failed(c)) {
      const int64_t half = nntc_ceil_div(x.shape.dims[axis], 2);
      const nntc_onnx_value rest = nntc_onnx_take_or_fill(c, x, axis, half, (nntc_index_map){half, 1}, one);
      x = nntc_onnx_binary(c, NNTC_MUL, nntc_onnx_slice(c, x, axis, 0, half), rest);
    }
  }
  return x;
}

static nntc_onnx_value reduce(const nntc_onnx_call *c, nntc_onnx_value x, unsigned axes) {
  if (c->variant >= 0) return nntc_onnx_reduce(c, (nntc_reducer)c->variant, x, axes);
  if (c->variant == PRODUCT) return product(c, x, axes);
  const nntc_onnx_value terms =
      c->variant == L1_NORM ? nntc_onnx_unary(c, NNTC_ABS, x) : nntc_onnx_binary(c, NNTC_MUL, x, x);
  const nntc_onnx_value sum = nntc_onnx_reduce(c, NNTC_SUM, terms, axes);
  return c->variant == L2_NORM ? nntc_onnx_unary(c, NNTC_SQRT, sum) : sum;
}

static nntc_onnx_value trace_reduce(nntc_onnx_call *c) {
  const int rank = c->in[0].shape.rank, otherwise = nntc_onnx_int(c, "noop_with_empty_axes", 0) ? 0 : rank;
  const nntc_onnx_list list = nntc_onnx_axes(c, nntc_onnx_input_or_attribute(c, 1, "axes"), rank, otherwise);
  unsigned axes = 0;
  for (int i = 0; i < list.count; i++) axes |= NNTC_AXIS(list.items[i]);
  return nntc_onnx_remove_axes(c, reduce(c, c->in[0], axes), nntc_onnx_int(c, "keepdims", 1) ? 0 : axes);
}

static nntc_onnx_value trace_global_pool(nntc_onnx_call *c) {
  const unsigned all_axes = NNTC_AXIS(c->in[0].shape.rank) - 1;
  return reduce(c, c->in[0], all_axes & ~(NNTC_AXIS(0) | NNTC_AXIS(1)));
}

/* It is the first or the last of the positions that hold the extreme. A NaN counts as the extreme. */
static nntc_onnx_value trace_arg_extreme(nntc_onnx_call *c) {
  const nntc_onnx_value x = c->in[0];
  const bool last = nntc_onnx_int(c, "select_last_index", 0), keeps_axis = nntc_onnx_int(c, "keepdims", 1);
  int axis;
  if (!nntc_onnx_axis_attribute(c, 0, x.shape.rank, &axis)) return (nntc_onnx_value){0};
  const int64_t length = x.shape.dims[axis];
  if (!length) return NNTC_ONNX_REFUSE(c, "the axis is empty");
  nntc_onnx_value is_extreme = nntc_onnx_compare(c, NNTC_EQUAL, x, reduce(c, x, NNTC_AXIS(axis)));
  if (nntc_onnx_is_float(x.type)) {
    is_extreme = nntc_onnx_compare(c, NNTC_LOGICAL_OR, is_extreme, nntc_onnx_compare(c, NNTC_NOT_EQUAL, x, x));
  }
  const nntc_onnx_value positions = nntc_onnx_arange(c, nntc_onnx_line_shape(x.shape.rank, axis, length));
  const nntc_onnx_value loser = nntc_onnx_scalar(c, NNTC_ONNX_INT64, last ? 0 : (double)(length - 1));
  const nntc_onnx_value y = nntc_onnx_reduce(c, last ? NNTC_MAX : NNTC_MIN,
                                             nntc_onnx_where(c, is_extreme, positions, loser), NNTC_AXIS(axis));
  return nntc_onnx_remove_axes(c, y, keeps_axis ? 0 : NNTC_AXIS(axis));
}

static nntc_onnx_value trace_cumsum(nntc_onnx_call *c) {
  const nntc_onnx_value x = c->in[0];
  const bool exclusive = nntc_onnx_int(c, "exclusive", 0), reverse = nntc_onnx_int(c, "reverse", 0);
  const nntc_onnx_list axes = nntc_onnx_axes(c, c->in[1], x.shape.rank, 0);
  if (axes.count != 1) return NNTC_ONNX_REFUSE(c, "it takes one axis");
  if (!nntc_onnx_elements(&x)) return x;
  const int axis = (int)axes.items[0];
  const nntc_value value = nntc_onnx_emit(c, &x), y = nntc_cumsum(c->g, value, axis, exclusive, reverse);
  if (nntc_onnx_is_float(x.type)) return nntc_onnx_dynamic(c, x.type, y);
  return nntc_onnx_integer_result(
      c, x.type, y, nntc_cumsum(c->g, nntc_cast(c->g, value, &nntc_dtype_fp32), axis, exclusive, reverse));
}

const nntc_onnx_operator nntc_onnx_reduction_operators[] = {
    {"ArgMax", trace_arg_extreme, 1, 1, NNTC_MAX},
    {"ArgMin", trace_arg_extreme, 1, 1, NNTC_MIN},
    {"CumSum", trace_cumsum, 2, 2, .constant_inputs = NNTC_OPERAND(1)},
    {"GlobalAveragePool", trace_global_pool, 1, 1, NNTC_MEAN},
    {"GlobalMaxPool", trace_global_pool, 1, 1, NNTC_MAX},
    {"ReduceL1", trace_reduce, 1, 2, L1_NORM, NNTC_OPERAND(1)},
    {"ReduceL2", trace_reduce, 1, 2, L2_NORM, NNTC_OPERAND(1)},
    {"ReduceMax", trace_reduce, 1, 2, NNTC_MAX, NNTC_OPERAND(1)},
    {"ReduceMean", trace_reduce, 1, 2, NNTC_MEAN, NNTC_OPERAND(1)},
    {"ReduceMin", trace_reduce, 1, 2, NNTC_MIN, NNTC_OPERAND(1)},
    {"ReduceProd", trace_reduce, 1, 2, PRODUCT, NNTC_OPERAND(1)},
    {"ReduceSum", trace_reduce, 1, 2, NNTC_SUM, NNTC_OPERAND(1)},
    {"ReduceSumSquare", trace_reduce, 1, 2, SUM_OF_SQUARES, NNTC_OPERAND(1)},
    {0},
};

/* The operators on quantized integers. They are computed in fp32, in ways that give exactly the integers' results. */
#include <inttypes.h>

#include "graph/ops/guards.h"
#include "nntrainer-c/frontends/onnx/operators/values.h"

enum { X, SCALE, ZERO_POINT };

/* Any sum of this many products of differences of bytes is below 2^24, so fp32 holds it exactly. */
enum { EXACT_DEPTH = 256 };

static nntc_onnx_value floats_of(const nntc_onnx_call *c, nntc_onnx_value x) {
  return x.kind == NNTC_ONNX_ABSENT ? nntc_onnx_scalar(c, NNTC_ONNX_FLOAT, 0) : nntc_onnx_cast(c, x, NNTC_ONNX_FLOAT);
}

/* Shapes a scale or a zero point so that it broadcasts to input 0. It serves the tensor, an index or a block of an
 * axis. */
static nntc_onnx_value aligned(const nntc_onnx_call *c, nntc_onnx_value parameter) {
  const nntc_shape *shape = &c->in[X].shape;
  const int64_t block = nntc_onnx_int(c, "block_size", 0), given_axis = nntc_onnx_int(c, "axis", 1);
  int axis;
  parameter = floats_of(c, parameter);
  if (nntc_onnx_elements(&parameter) == 1) return nntc_onnx_reshape(c, parameter, (nntc_shape){0});
  if (!nntc_onnx_axis(c, given_axis, shape->rank, &axis)) return parameter;
  const int64_t length = shape->dims[axis];
  if (!block) return nntc_onnx_reshape(c, parameter, nntc_onnx_line_shape(shape->rank, axis, length));
  nntc_shape blocks = *shape;
  blocks.dims[axis] = block > 0 ? length / block + (length % block != 0) : -1;
  const nntc_index_map repeated = {.period = block, .period_step = 1, .outside = NNTC_PAD_EDGE};
  return nntc_onnx_take_by_map(c, nntc_onnx_reshape(c, parameter, blocks), axis, length, repeated);
}

static nntc_onnx_value clamp(const nntc_onnx_call *c, nntc_onnx_value x, float low, float high) {
  if (!nntc_onnx_is_constant(&x))
    return nntc_onnx_dynamic(c, x.type, nntc_clip(c->g, nntc_onnx_emit(c, &x), (nntc_interval){low, high}));
  x = nntc_onnx_binary(c, NNTC_MAXIMUM, x, nntc_onnx_scalar(c, x.type, low));
  return nntc_onnx_binary(c, NNTC_MINIMUM, x, nntc_onnx_scalar(c, x.type, high));
}

/* Gives whole numbers in the range of a type as that type. Nothing that they depend on can be trained. */
static nntc_onnx_value codes_of(const nntc_onnx_call *c, nntc_onnx_value whole, nntc_onnx_type type) {
  if (nntc_onnx_is_constant(&whole)) return nntc_onnx_cast(c, whole, type);
  const nntc_value guarded =
      nntc_forbid_gradient(c->g, nntc_onnx_emit(c, &whole), "ONNX's quantization of activations and weights");
  return nntc_onnx_dynamic(c, type, nntc_cast(c->g, guarded, &nntc_dtype_int32));
}

static nntc_onnx_value quantize(const nntc_onnx_call *c, nntc_onnx_value scale, nntc_onnx_value zero_point,
                                int64_t type) {
  static const nntc_interval ranges[] = {[NNTC_ONNX_UINT8] = {0, UINT8_MAX},
                                         [NNTC_ONNX_INT8] = {INT8_MIN, INT8_MAX},
                                         [NNTC_ONNX_UINT16] = {0, UINT16_MAX},
                                         [NNTC_ONNX_INT16] = {INT16_MIN, INT16_MAX}};
  if (type < NNTC_ONNX_UINT8 || type > NNTC_ONNX_INT16) {
    return NNTC_ONNX_REFUSE(c, "quantizing to %s is not supported", nntc_onnx_type_name(type));
  }
  const nntc_onnx_value steps =
      nntc_onnx_unary(c, NNTC_ROUND, nntc_onnx_binary(c, NNTC_DIV, floats_of(c, c->in[X]), scale));
  const nntc_onnx_value shifted = nntc_onnx_binary(c, NNTC_ONNX_ADD, steps, zero_point);
  return codes_of(c, clamp(c, shifted, ranges[type].low, ranges[type].high), (nntc_onnx_type)type);
}

static nntc_onnx_value trace_quantize(nntc_onnx_call *c) {
  const int64_t precision = nntc_onnx_int(c, "precision", 0), stated = nntc_onnx_int(c, "output_dtype", 0);
  (void)nntc_onnx_int(c, "saturate", 1); /* It concerns only 8-bit floats, which are refused. */
  if ((precision ? precision : c->in[SCALE].type) != NNTC_ONNX_FLOAT) {
    return NNTC_ONNX_REFUSE(c, "a precision or a scale other than float32 is not supported");
  }
  const nntc_onnx_value scale = aligned(c, c->in[SCALE]), zero_point = aligned(c, c->in[ZERO_POINT]);
  const int64_t type = c->in[ZERO_POINT].kind != NNTC_ONNX_ABSENT ? c->in[ZERO_POINT].type : stated;
  return quantize(c, scale, zero_point, type ? type : NNTC_ONNX_UINT8);
}

static nntc_onnx_value trace_dequantize(nntc_onnx_call *c) {
  const int64_t stated = nntc_onnx_int(c, "output_dtype", 0);
  if (!nntc_onnx_require_integer(c, c->in[X])) return (nntc_onnx_value){0};
  const nntc_onnx_value scale = aligned(c, c->in[SCALE]), zero_point = aligned(c, c->in[ZERO_POINT]);
  const nntc_onnx_value steps = nntc_onnx_binary(c, NNTC_SUB, floats_of(c, c->in[X]), zero_point);
  return nntc_onnx_cast(c, nntc_onnx_binary(c, NNTC_MUL, steps, scale), stated ? stated : c->in[SCALE].type);
}

/* The range of the whole tensor, widened to hold 0, is mapped to 0..255. A tensor of zeros has the scale 1. */
static nntc_onnx_value trace_dynamic_quantize(nntc_onnx_call *c) {
  const nntc_onnx_value x = floats_of(c, c->in[X]), zero = nntc_onnx_scalar(c, NNTC_ONNX_FLOAT, 0);
  const unsigned axes = NNTC_AXIS(x.shape.rank) - 1;
  const nntc_onnx_value low =
      nntc_onnx_binary(c, NNTC_MINIMUM, nntc_onnx_remove_axes(c, nntc_onnx_reduce(c, NNTC_MIN, x, axes), axes), zero);
  const nntc_onnx_value high =
      nntc_onnx_binary(c, NNTC_MAXIMUM, nntc_onnx_remove_axes(c, nntc_onnx_reduce(c, NNTC_MAX, x, axes), axes), zero);
  const nntc_onnx_value width = nntc_onnx_binary(c, NNTC_SUB, high, low),
                        steps = nntc_onnx_scalar(c, NNTC_ONNX_FLOAT, UINT8_MAX);
  const nntc_onnx_value is_flat = nntc_onnx_compare(c, NNTC_EQUAL, width, zero);
  const nntc_onnx_value scale = nntc_onnx_binary(c, NNTC_DIV, nntc_onnx_where(c, is_flat, steps, width), steps);
  const nntc_onnx_value offset = nntc_onnx_binary(c, NNTC_SUB, zero, nntc_onnx_binary(c, NNTC_DIV, low, scale));
  const nntc_onnx_value zero_point = nntc_onnx_unary(c, NNTC_ROUND, clamp(c, offset, 0, UINT8_MAX));
  c->out[SCALE] = scale;
  c->out[ZERO_POINT] = codes_of(c, zero_point, NNTC_ONNX_UINT8);
  return quantize(c, scale, zero_point, NNTC_ONNX_UINT8);
}

/* Gives a range of the axis that the product sums over, as floats less their zero point. */
static nntc_value centered_part(const nntc_onnx_call *c, int operand, int axis, nntc_range depth) {
  nntc_onnx_value zero_point = floats_of(c, c->in[2 + operand]);
  if (!operand && zero_point.shape.rank == 1 && c->in[0].shape.rank > 1) {
    zero_point = nntc_onnx_reshape(c, zero_point, NNTC_SHAPE(zero_point.shape.dims[0], 1));
  }
  const nntc_onnx_value part = floats_of(c, nntc_onnx_slice(c, c->in[operand], axis, depth.begin, nntc_length(depth)));
  const nntc_onnx_value centered = nntc_onnx_binary(c, NNTC_SUB, part, zero_point);
  return nntc_onnx_emit(c, &centered);
}

static nntc_onnx_value trace_matmul_integer(nntc_onnx_call *c) {
  enum { MAX_DEPTH = 1 << 20 };
  const nntc_shape *a = &c->in[0].shape, *b = &c->in[1].shape;
  for (size_t i = 0; i < c->input_count; i++) {
    const nntc_onnx_type type = c->in[i].type;
    if (c->in[i].kind == NNTC_ONNX_ABSENT ||
        ((type == NNTC_ONNX_INT8 || type == NNTC_ONNX_UINT8) && type == c->in[i % 2].type))
      continue;
    return NNTC_ONNX_REFUSE(c, "an operand and its zero point must both be int8 or uint8, not %s",
                            nntc_onnx_type_name(type));
  }
  const int rows_of_b = (int)nntc_max(b->rank - 2, 0);
  const int64_t depth = nntc_shape_last(a);
  if (!a->rank || !b->rank || b->dims[rows_of_b] != depth || !depth || depth > MAX_DEPTH) {
    return NNTC_ONNX_REFUSE(c, "cannot multiply matrices of shape %s by those of shape %s", nntc_shape_format(a).text,
                            nntc_shape_format(b).text);
  }
  const int64_t parts = nntc_ceil_div(depth, EXACT_DEPTH);
  nntc_value sum = 0;
  for (int64_t i = 0; i < parts && !nntc_onnx_failed(c); i++) {
    const nntc_range range = nntc_share(depth, 1, i, parts);
    const nntc_value left = centered_part(c, 0, a->rank - 1, range), right = centered_part(c, 1, rows_of_b, range);
    sum = nntc_add(c->g, sum, nntc_cast(c->g, nntc_batch_matmul(c->g, left, false, right, false), &nntc_dtype_int32));
  }
  return nntc_onnx_dynamic(c, NNTC_ONNX_INT32, sum);
}

const nntc_onnx_operator nntc_onnx_quantization_operators[] = {
    {"DequantizeLinear", trace_dequantize, 2, 3, .setting_inputs = NNTC_ALL_BUT(X)},
    {"DynamicQuantizeLinear", trace_dynamic_quantize, 1, 1},
    {"MatMulInteger", trace_matmul_integer, 2, 4, .setting_inputs = NNTC_OPERAND(2) | NNTC_OPERAND(3)},
    {"QuantizeLinear", trace_quantize, 2, 3, .setting_inputs = NNTC_ALL_BUT(X)},
    {0},
};

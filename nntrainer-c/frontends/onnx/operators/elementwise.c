/* The tensor functions that compute each element alone. The graph holds every integer type in int32. */
#include <math.h>

#include "graph/ops/guards.h"
#include "nntrainer-c/frontends/onnx/operators/values.h"
#include "tensor/dtypes/dtype.h"

/* Returns the values of an integer type of at most 32 bits. It is empty for a wider one. */
static nntc_range range_of(nntc_onnx_type type) {
  switch (type) {
    case NNTC_ONNX_UINT8: return (nntc_range){0, UINT8_MAX + 1};
    case NNTC_ONNX_INT8: return (nntc_range){INT8_MIN, INT8_MAX + 1};
    case NNTC_ONNX_UINT16: return (nntc_range){0, UINT16_MAX + 1};
    case NNTC_ONNX_INT16: return (nntc_range){INT16_MIN, INT16_MAX + 1};
    case NNTC_ONNX_INT32: return (nntc_range){INT32_MIN, (int64_t)INT32_MAX + 1};
    default: return (nntc_range){0};
  }
}

/* Unsigned integers of 32 bits and more would wrap around to values that int32 does not hold. */
static bool require_arithmetic(const nntc_onnx_call *c, int64_t type) {
  if (type == NNTC_ONNX_UINT32 || type == NNTC_ONNX_UINT64 || !nntc_onnx_compute_dtype(type)) {
    (void)NNTC_GRAPH_FAIL(c->g, "computing in %s is not supported", nntc_onnx_type_name(type));
  }
  return !nntc_onnx_failed(c);
}

static nntc_onnx_number wrapped(nntc_onnx_type type, uint64_t bits) {
  const nntc_range range = range_of(type);
  if (!nntc_length(range)) return (nntc_onnx_number){(int64_t)bits};
  return (nntc_onnx_number){(int64_t)((bits - (uint64_t)range.begin) % (uint64_t)nntc_length(range)) + range.begin};
}

/* Returns the dtype whose precision a float type has, or fp32 if that has less. */
static const nntc_dtype *precision_of(int64_t type) {
  return type == NNTC_ONNX_FLOAT16    ? &nntc_dtype_fp16
         : type == NNTC_ONNX_BFLOAT16 ? &nntc_dtype_bf16
                                      : &nntc_dtype_fp32;
}

static nntc_onnx_number rounded(nntc_onnx_type type, double number) {
  if (type == NNTC_ONNX_DOUBLE) return (nntc_onnx_number){.real = number};
  float value = (float)number, bytes;
  nntc_dtype_write(precision_of(type), &bytes, 0, 1, &value);
  nntc_dtype_read(precision_of(type), &bytes, 0, 1, &value);
  return (nntc_onnx_number){.real = value};
}

static double combine_reals(int how, double a, double b) {
  switch (how) {
    case NNTC_SUB: return a - b;
    case NNTC_MUL: return a * b;
    case NNTC_DIV: return a / b;
    case NNTC_MAXIMUM: return a > b || isnan(a) ? a : b;
    case NNTC_MINIMUM: return a < b || isnan(a) ? a : b;
    case NNTC_POW: return pow(a, b);
    case NNTC_FMOD: return fmod(a, b);
    case NNTC_FLOOR_MOD: return fmod(a, b) + (fmod(a, b) != 0 && (a < 0) != (b < 0) ? b : 0);
    default: return a + b;
  }
}

static uint64_t combine_integers(const nntc_onnx_call *c, int how, int64_t a, int64_t b) {
  switch (how) {
    case NNTC_ONNX_ADD: return (uint64_t)a + (uint64_t)b;
    case NNTC_SUB: return (uint64_t)a - (uint64_t)b;
    case NNTC_MUL: return (uint64_t)a * (uint64_t)b;
    case NNTC_MAXIMUM: return (uint64_t)nntc_max(a, b);
    case NNTC_MINIMUM: return (uint64_t)nntc_min(a, b);
    case NNTC_POW: return nntc_integer_power(a, b);
    default: break;
  }
  if (!b) return (uint64_t)NNTC_GRAPH_FAIL(c->g, "an integer is divided by zero");
  if (b == -1) return how == NNTC_DIV ? -(uint64_t)a : 0;
  if (how == NNTC_DIV) return (uint64_t)(a / b);
  return (uint64_t)(a % b + (how == NNTC_FLOOR_MOD && a % b && (a < 0) != (b < 0) ? b : 0));
}

nntc_onnx_number nntc_onnx_combine(const nntc_onnx_call *c, int how, nntc_onnx_type type, nntc_onnx_number a,
                                   nntc_onnx_number b) {
  if (nntc_onnx_is_float(type)) return rounded(type, combine_reals(how, a.real, b.real));
  return wrapped(type, combine_integers(c, how, a.integer, b.integer));
}

static nntc_value int32_scalar(nntc_graph *g, int64_t value) {
  return nntc_arange_int32(g, (nntc_shape){0}, (int32_t)value, 0);
}

/* Wrapping moves a result by a multiple of 2^32, and rounding moves its twin in fp32 by far less. */
nntc_onnx_value nntc_onnx_integer_result(const nntc_onnx_call *c, nntc_onnx_type type, nntc_value result,
                                         nntc_value in_floats) {
  nntc_graph *g = c->g;
  const nntc_range range = range_of(type);
  if (!require_arithmetic(c, type)) return (nntc_onnx_value){0};
  if (type == NNTC_ONNX_INT64 && in_floats) nntc_require_no_overflow(g, result, in_floats, 0x1p30f);
  if (type != NNTC_ONNX_INT64 && type != NNTC_ONNX_INT32) {
    const nntc_value lowest = int32_scalar(g, range.begin), offset = nntc_binary(g, NNTC_SUB, result, lowest);
    result = nntc_add(g, nntc_binary(g, NNTC_FLOOR_MOD, offset, int32_scalar(g, nntc_length(range))), lowest);
  }
  return nntc_onnx_dynamic(c, type, result);
}

/* Emits an operand whose integers may be moved into these bounds without changing the result. */
static nntc_value emit_clamped(const nntc_onnx_call *c, nntc_onnx_value x, int64_t low, int64_t high) {
  if (x.type != NNTC_ONNX_INT64 || !nntc_onnx_is_constant(&x) || nntc_onnx_elements(&x) != 1) {
    return nntc_onnx_emit(c, &x);
  }
  const nntc_onnx_number clamped = {nntc_clamp(nntc_onnx_integer_at(&x, 0), low, high)};
  if (clamped.integer < INT32_MIN || clamped.integer > INT32_MAX) return nntc_onnx_emit(c, &x);
  return nntc_arange_int32(c->g, x.shape, (int32_t)clamped.integer, 0);
}

static nntc_value emit_binary(nntc_graph *g, int how, nntc_value a, nntc_value b) {
  return how == NNTC_ONNX_ADD ? nntc_add(g, a, b) : nntc_binary(g, (nntc_binary_op)how, a, b);
}

static nntc_onnx_value emit_integer_binary(const nntc_onnx_call *c, int how, nntc_onnx_value a, nntc_onnx_value b) {
  nntc_graph *g = c->g;
  const int64_t low = how == NNTC_MAXIMUM ? INT32_MIN : INT64_MIN, high = how == NNTC_MINIMUM ? INT32_MAX : INT64_MAX;
  const nntc_value left = emit_clamped(c, a, low, high), right = emit_clamped(c, b, low, high);
  const nntc_value result = emit_binary(g, how, left, right);
  if (how == NNTC_MAXIMUM || how == NNTC_MINIMUM || how == NNTC_FMOD || how == NNTC_FLOOR_MOD) {
    return nntc_onnx_dynamic(c, a.type, result);
  }
  if (a.type != NNTC_ONNX_INT64) return nntc_onnx_integer_result(c, a.type, result, 0);
  const nntc_value left_floats = nntc_cast(g, left, &nntc_dtype_fp32);
  return nntc_onnx_integer_result(c, a.type, result,
                                  emit_binary(g, how, left_floats, nntc_cast(g, right, &nntc_dtype_fp32)));
}

static nntc_value scalar_power(nntc_graph *g, nntc_value x, double exponent) {
  if (exponent == 2) return nntc_multiply(g, x, x);
  if (exponent == 3) return nntc_multiply(g, nntc_multiply(g, x, x), x);
  return nntc_unary(g, NNTC_POW_SCALAR, x, exponent);
}

/* An op with a built-in scalar is cheaper, and is a table in an integer model. */
static nntc_value emit_float_binary(const nntc_onnx_call *c, int how, nntc_onnx_value a, nntc_onnx_value b) {
  double k;
  if (how == NNTC_MUL && nntc_onnx_is_scalar(&a, &k)) return nntc_scale(c->g, nntc_onnx_emit(c, &b), (float)k);
  const nntc_value x = nntc_onnx_emit(c, &a);
  if (nntc_onnx_is_scalar(&b, &k)) {
    int exponent;
    const bool has_exact_inverse = fabs(frexp(k, &exponent)) == 0.5 && isnormal((float)(1 / k));
    if (how == NNTC_MUL) return nntc_scale(c->g, x, (float)k);
    if (how == NNTC_DIV && has_exact_inverse) return nntc_scale(c->g, x, (float)(1 / k));
    if (how == NNTC_POW) return scalar_power(c->g, x, k);
    if ((how == NNTC_SUB || how == NNTC_ONNX_ADD) && k == 0) return x;
  }
  return emit_binary(c->g, how, x, nntc_onnx_emit(c, &b));
}

static bool are_constant(const nntc_onnx_value *a, const nntc_onnx_value *b) {
  return nntc_onnx_is_constant(a) && nntc_onnx_is_constant(b);
}

nntc_onnx_value nntc_onnx_binary(const nntc_onnx_call *c, int how, nntc_onnx_value a, nntc_onnx_value b) {
  const nntc_shape shape = nntc_onnx_common_shape(c, a.shape, b.shape);
  if (!nntc_onnx_require_same_type(c, a, b) || !require_arithmetic(c, a.type)) return (nntc_onnx_value){0};
  if (a.type == NNTC_ONNX_BOOL) return NNTC_ONNX_REFUSE(c, "arithmetic on bool is not supported");
  if (!nntc_onnx_folds(c, are_constant(&a, &b), &shape)) {
    if (!nntc_onnx_is_float(a.type)) return emit_integer_binary(c, how, a, b);
    return nntc_onnx_dynamic(c, a.type, nntc_reshape(c->g, emit_float_binary(c, how, a, b), shape));
  }
  nntc_onnx_value y = {0};
  nntc_onnx_number *elements = nntc_onnx_new_constant(c, a.type, shape, &y);
  for (int64_t i = 0; elements && i < nntc_onnx_elements(&y); i++) {
    elements[i] =
        nntc_onnx_combine(c, how, a.type, nntc_onnx_broadcast_at(&a, &shape, i), nntc_onnx_broadcast_at(&b, &shape, i));
  }
  return y;
}

static bool holds(nntc_comparison how, bool is_float, nntc_onnx_number a, nntc_onnx_number b) {
  const bool less = is_float ? a.real < b.real : a.integer < b.integer;
  const bool equal = is_float ? a.real == b.real : a.integer == b.integer;
  const bool greater = is_float ? a.real > b.real : a.integer > b.integer;
  const bool results[] = {[NNTC_EQUAL] = equal,
                          [NNTC_NOT_EQUAL] = !equal,
                          [NNTC_LESS] = less,
                          [NNTC_LESS_EQUAL] = less || equal,
                          [NNTC_GREATER] = greater,
                          [NNTC_GREATER_EQUAL] = greater || equal,
                          [NNTC_LOGICAL_AND] = a.integer && b.integer,
                          [NNTC_LOGICAL_OR] = a.integer || b.integer};
  return results[how];
}

/* An integer beyond int32 is far from every value of the graph, so comparing both as floats gives the same result. */
static nntc_value emit_compared(const nntc_onnx_call *c, nntc_onnx_value x, const nntc_onnx_value *other) {
  double number;
  const bool is_wide = x.type == NNTC_ONNX_INT64;
  if (is_wide && nntc_onnx_is_scalar(&x, &number) && fabs(number) > 0x1p32) {
    return nntc_arange(c->g, x.shape, (float)number, 0);
  }
  const nntc_value value = nntc_onnx_emit(c, &x);
  const bool other_is_far = is_wide && nntc_onnx_is_scalar(other, &number) && fabs(number) > 0x1p32;
  return other_is_far ? nntc_cast(c->g, value, &nntc_dtype_fp32) : value;
}

nntc_onnx_value nntc_onnx_compare(const nntc_onnx_call *c, nntc_comparison how, nntc_onnx_value a, nntc_onnx_value b) {
  const nntc_shape shape = nntc_onnx_common_shape(c, a.shape, b.shape);
  if (!nntc_onnx_require_same_type(c, a, b) || !require_arithmetic(c, a.type)) return (nntc_onnx_value){0};
  if (!nntc_onnx_folds(c, are_constant(&a, &b), &shape)) {
    const nntc_value left = emit_compared(c, a, &b);
    return nntc_onnx_dynamic(c, NNTC_ONNX_BOOL, nntc_compare(c->g, how, left, emit_compared(c, b, &a)));
  }
  nntc_onnx_value y = {0};
  nntc_onnx_number *elements = nntc_onnx_new_constant(c, NNTC_ONNX_BOOL, shape, &y);
  for (int64_t i = 0; elements && i < nntc_onnx_elements(&y); i++) {
    elements[i].integer = holds(how, nntc_onnx_is_float(a.type), nntc_onnx_broadcast_at(&a, &shape, i),
                                nntc_onnx_broadcast_at(&b, &shape, i));
  }
  return y;
}

nntc_onnx_value nntc_onnx_where(const nntc_onnx_call *c, nntc_onnx_value condition, nntc_onnx_value if_true,
                                nntc_onnx_value if_false) {
  const nntc_shape shape =
      nntc_onnx_common_shape(c, condition.shape, nntc_onnx_common_shape(c, if_true.shape, if_false.shape));
  double flag;
  if (!nntc_onnx_require_same_type(c, if_true, if_false)) return (nntc_onnx_value){0};
  if (condition.type != NNTC_ONNX_BOOL) return NNTC_ONNX_REFUSE(c, "the condition must be bool");
  if (nntc_onnx_is_scalar(&condition, &flag)) return nntc_onnx_expand(c, flag != 0 ? if_true : if_false, shape);
  if (!nntc_onnx_folds(c, nntc_onnx_is_constant(&condition) && are_constant(&if_true, &if_false), &shape)) {
    const nntc_value mask = nntc_onnx_emit(c, &condition), first = nntc_onnx_emit(c, &if_true);
    return nntc_onnx_dynamic(c, if_true.type, nntc_where(c->g, mask, first, nntc_onnx_emit(c, &if_false)));
  }
  nntc_onnx_value y = {0};
  nntc_onnx_number *elements = nntc_onnx_new_constant(c, if_true.type, shape, &y);
  for (int64_t i = 0; elements && i < nntc_onnx_elements(&y); i++) {
    const bool is_true = nntc_onnx_broadcast_at(&condition, &shape, i).integer != 0;
    elements[i] = nntc_onnx_broadcast_at(is_true ? &if_true : &if_false, &shape, i);
  }
  return y;
}

static double sign_of(double x) { return isnan(x) ? x : (x > 0) - (x < 0); }

nntc_onnx_value nntc_onnx_unary(const nntc_onnx_call *c, nntc_unary_op function, nntc_onnx_value x) {
  static double (*const functions[])(double) = {
      [NNTC_SQRT] = sqrt, [NNTC_EXP] = exp,     [NNTC_LOG] = log,    [NNTC_ABS] = fabs,
      [NNTC_ERF] = erf,   [NNTC_SIN] = sin,     [NNTC_COS] = cos,    [NNTC_TAN] = tan,
      [NNTC_CEIL] = ceil, [NNTC_FLOOR] = floor, [NNTC_ROUND] = rint, [NNTC_SIGN] = sign_of};
  if (!nntc_onnx_require_float(c, x)) return (nntc_onnx_value){0};
  if (!nntc_onnx_folds(c, nntc_onnx_is_constant(&x), &x.shape)) {
    return nntc_onnx_dynamic(c, x.type, nntc_unary(c->g, function, nntc_onnx_emit(c, &x), 0));
  }
  nntc_onnx_value y = {0};
  nntc_onnx_number *elements = nntc_onnx_new_constant(c, x.type, x.shape, &y);
  for (int64_t i = 0; elements && i < nntc_onnx_elements(&y); i++) {
    elements[i] = rounded(x.type, functions[function](nntc_onnx_real_at(&x, i)));
  }
  return y;
}

static nntc_onnx_value emit_cast(const nntc_onnx_call *c, nntc_onnx_value x, nntc_onnx_type type) {
  nntc_graph *g = c->g;
  const nntc_dtype *dtype = nntc_onnx_compute_dtype(type);
  const bool is_encoded =
      x.kind == NNTC_ONNX_DYNAMIC && nntc_tensor_of(g, x.value)->dtype != nntc_onnx_compute_dtype(x.type);
  const nntc_value from = is_encoded && dtype == &nntc_dtype_fp32 ? nntc_decoded(g, x.value) : nntc_onnx_emit(c, &x);
  const nntc_value result = nntc_cast(g, from, dtype);
  if (dtype == &nntc_dtype_fp32) return nntc_onnx_dynamic(c, type, nntc_round_to(g, result, precision_of(type)));
  if (dtype == &nntc_dtype_bool) return nntc_onnx_dynamic(c, type, result);
  if (type == NNTC_ONNX_INT64 && nntc_onnx_is_float(x.type)) nntc_require_no_overflow(g, result, from, 1);
  return nntc_onnx_integer_result(c, type, result, 0);
}

nntc_onnx_value nntc_onnx_cast(const nntc_onnx_call *c, nntc_onnx_value x, int64_t type) {
  if (x.type == type) return x;
  if (!require_arithmetic(c, type)) return (nntc_onnx_value){0};
  const nntc_onnx_type to = (nntc_onnx_type)type;
  if (!nntc_onnx_folds(c, nntc_onnx_is_constant(&x), &x.shape)) return emit_cast(c, x, to);
  nntc_onnx_value y = {0};
  nntc_onnx_number *elements = nntc_onnx_new_constant(c, to, x.shape, &y);
  for (int64_t i = 0; elements && i < nntc_onnx_elements(&y); i++) {
    if (nntc_onnx_is_float(to)) {
      elements[i] = rounded(to, nntc_onnx_real_at(&x, i));
    } else if (to == NNTC_ONNX_BOOL) {
      elements[i].integer = nntc_onnx_real_at(&x, i) != 0;
    } else {
      elements[i] = wrapped(to, (uint64_t)nntc_onnx_integer_at(&x, i));
    }
  }
  return y;
}

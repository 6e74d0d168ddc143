/* Element-wise arithmetic, comparisons, logic and casts. */
#include <math.h>

#include "nntrainer-c/frontends/onnx/operators/values.h"

static nntc_onnx_value with_number(const nntc_onnx_call *c, int how, nntc_onnx_value x, double number) {
  return nntc_onnx_binary(c, how, x, nntc_onnx_scalar(c, x.type, number));
}

static nntc_onnx_value trace_binary(nntc_onnx_call *c) {
  nntc_onnx_value y = c->in[0];
  for (size_t i = 1; i < c->input_count; i++) y = nntc_onnx_binary(c, c->variant, y, c->in[i]);
  return y;
}

static nntc_onnx_value trace_mean(nntc_onnx_call *c) {
  return with_number(c, NNTC_DIV, trace_binary(c), (double)c->input_count);
}

static nntc_onnx_value trace_mod(nntc_onnx_call *c) {
  return nntc_onnx_binary(c, nntc_onnx_int(c, "fmod", 0) ? NNTC_FMOD : NNTC_FLOOR_MOD, c->in[0], c->in[1]);
}

/* The exponent may have another type than the base. */
static nntc_onnx_value trace_pow(nntc_onnx_call *c) {
  const nntc_onnx_value base = c->in[0], exponent = c->in[1];
  double number;
  const bool is_whole =
      !nntc_onnx_is_float(exponent.type) || (nntc_onnx_is_scalar(&exponent, &number) && number == floor(number));
  const nntc_onnx_type type = nntc_onnx_is_float(base.type) || is_whole ? base.type : NNTC_ONNX_DOUBLE;
  const nntc_onnx_value converted = nntc_onnx_cast(c, base, type);
  return nntc_onnx_cast(c, nntc_onnx_binary(c, NNTC_POW, converted, nntc_onnx_cast(c, exponent, type)), base.type);
}

static nntc_onnx_value trace_neg(nntc_onnx_call *c) { return with_number(c, NNTC_MUL, c->in[0], -1); }

static nntc_onnx_value trace_reciprocal(nntc_onnx_call *c) {
  if (!nntc_onnx_require_float(c, c->in[0])) return (nntc_onnx_value){0};
  return nntc_onnx_binary(c, NNTC_DIV, nntc_onnx_scalar(c, c->in[0].type, 1), c->in[0]);
}

static nntc_onnx_value trace_unary(nntc_onnx_call *c) {
  const nntc_onnx_value x = c->in[0];
  if (nntc_onnx_is_float(x.type) || (c->variant != NNTC_ABS && c->variant != NNTC_SIGN)) {
    return nntc_onnx_unary(c, (nntc_unary_op)c->variant, x);
  }
  const nntc_onnx_value sign = with_number(c, NNTC_MAXIMUM, with_number(c, NNTC_MINIMUM, x, 1), -1);
  return c->variant == NNTC_SIGN ? sign : nntc_onnx_binary(c, NNTC_MUL, x, sign);
}

static nntc_onnx_value trace_clip(nntc_onnx_call *c) {
  nntc_onnx_value x = c->in[0];
  const bool has_low = c->in[1].kind != NNTC_ONNX_ABSENT, has_high = c->in[2].kind != NNTC_ONNX_ABSENT;
  double low = -INFINITY, high = INFINITY;
  const bool is_known =
      (!has_low || nntc_onnx_is_scalar(&c->in[1], &low)) && (!has_high || nntc_onnx_is_scalar(&c->in[2], &high));
  if (is_known && nntc_onnx_is_float(x.type) && !nntc_onnx_is_constant(&x)) {
    return nntc_onnx_dynamic(c, x.type,
                             nntc_clip(c->g, nntc_onnx_emit(c, &x), (nntc_interval){(float)low, (float)high}));
  }
  if (has_low) x = nntc_onnx_binary(c, NNTC_MAXIMUM, x, nntc_onnx_reshape(c, c->in[1], (nntc_shape){0}));
  if (has_high) x = nntc_onnx_binary(c, NNTC_MINIMUM, x, nntc_onnx_reshape(c, c->in[2], (nntc_shape){0}));
  return x;
}

static nntc_onnx_value trace_compare(nntc_onnx_call *c) {
  return nntc_onnx_compare(c, (nntc_comparison)c->variant, c->in[0], c->in[1]);
}

/* Not is a comparison with false. */
static nntc_onnx_value trace_logic(nntc_onnx_call *c) {
  if (c->in[0].type != NNTC_ONNX_BOOL)
    return NNTC_ONNX_REFUSE(c, "it takes bool, not %s", nntc_onnx_type_name(c->in[0].type));
  if (c->input_count > 1) return trace_compare(c);
  return nntc_onnx_compare(c, NNTC_EQUAL, c->in[0], nntc_onnx_scalar(c, NNTC_ONNX_BOOL, 0));
}

static nntc_onnx_value trace_is_nan(nntc_onnx_call *c) {
  return nntc_onnx_compare(c, NNTC_NOT_EQUAL, c->in[0], c->in[0]);
}

static nntc_onnx_value trace_is_inf(nntc_onnx_call *c) {
  const bool negative = nntc_onnx_int(c, "detect_negative", 1), positive = nntc_onnx_int(c, "detect_positive", 1);
  const nntc_onnx_value x = negative && positive ? nntc_onnx_unary(c, NNTC_ABS, c->in[0]) : c->in[0];
  if (!nntc_onnx_require_float(c, x)) return (nntc_onnx_value){0};
  return nntc_onnx_compare(c, NNTC_EQUAL, x,
                           nntc_onnx_scalar(c, x.type,
                                            positive   ? INFINITY
                                            : negative ? -INFINITY
                                                       : NAN));
}

static nntc_onnx_value trace_where(nntc_onnx_call *c) { return nntc_onnx_where(c, c->in[0], c->in[1], c->in[2]); }

static nntc_onnx_value trace_cast(nntc_onnx_call *c) {
  /* These two concern only 8-bit floats, which are refused. */
  (void)nntc_onnx_int(c, "saturate", 1);
  (void)nntc_onnx_text(c, "round_mode", "");
  return nntc_onnx_cast(c, c->in[0], c->input_count > 1 ? c->in[1].type : nntc_onnx_int(c, "to", 0));
}

const nntc_onnx_operator nntc_onnx_arithmetic_operators[] = {
    {"Abs", trace_unary, 1, 1, NNTC_ABS},
    {"Add", trace_binary, 2, 2, NNTC_ONNX_ADD},
    {"And", trace_logic, 2, 2, NNTC_LOGICAL_AND},
    {"Cast", trace_cast, 1, 1},
    {"CastLike", trace_cast, 2, 2, .type_inputs = NNTC_OPERAND(1)},
    {"Ceil", trace_unary, 1, 1, NNTC_CEIL},
    {"Clip", trace_clip, 1, 3, .setting_inputs = NNTC_OPERAND(1) | NNTC_OPERAND(2)},
    {"Cos", trace_unary, 1, 1, NNTC_COS},
    {"Div", trace_binary, 2, 2, NNTC_DIV},
    {"Equal", trace_compare, 2, 2, NNTC_EQUAL, .setting_inputs = NNTC_ALL_OPERANDS},
    {"Erf", trace_unary, 1, 1, NNTC_ERF},
    {"Exp", trace_unary, 1, 1, NNTC_EXP},
    {"Floor", trace_unary, 1, 1, NNTC_FLOOR},
    {"Greater", trace_compare, 2, 2, NNTC_GREATER, .setting_inputs = NNTC_ALL_OPERANDS},
    {"GreaterOrEqual", trace_compare, 2, 2, NNTC_GREATER_EQUAL, .setting_inputs = NNTC_ALL_OPERANDS},
    {"IsInf", trace_is_inf, 1, 1, .setting_inputs = NNTC_ALL_OPERANDS},
    {"IsNaN", trace_is_nan, 1, 1, .setting_inputs = NNTC_ALL_OPERANDS},
    {"Less", trace_compare, 2, 2, NNTC_LESS, .setting_inputs = NNTC_ALL_OPERANDS},
    {"LessOrEqual", trace_compare, 2, 2, NNTC_LESS_EQUAL, .setting_inputs = NNTC_ALL_OPERANDS},
    {"Log", trace_unary, 1, 1, NNTC_LOG},
    {"Max", trace_binary, 1, NNTC_ONNX_VARIADIC, NNTC_MAXIMUM},
    {"Mean", trace_mean, 1, NNTC_ONNX_VARIADIC, NNTC_ONNX_ADD},
    {"Min", trace_binary, 1, NNTC_ONNX_VARIADIC, NNTC_MINIMUM},
    {"Mod", trace_mod, 2, 2, .setting_inputs = NNTC_OPERAND(1)},
    {"Mul", trace_binary, 2, 2, NNTC_MUL},
    {"Neg", trace_neg, 1, 1},
    {"Not", trace_logic, 1, 1},
    {"Or", trace_logic, 2, 2, NNTC_LOGICAL_OR},
    {"Pow", trace_pow, 2, 2, .setting_inputs = NNTC_OPERAND(1)},
    {"Reciprocal", trace_reciprocal, 1, 1},
    {"Round", trace_unary, 1, 1, NNTC_ROUND},
    {"Sign", trace_unary, 1, 1, NNTC_SIGN},
    {"Sin", trace_unary, 1, 1, NNTC_SIN},
    {"Sqrt", trace_unary, 1, 1, NNTC_SQRT},
    {"Sub", trace_binary, 2, 2, NNTC_SUB},
    {"Sum", trace_binary, 1, NNTC_ONNX_VARIADIC, NNTC_ONNX_ADD},
    {"Tan", trace_unary, 1, 1, NNTC_TAN},
    {"Where", trace_where, 3, 3},
    {"Xor", trace_logic, 2, 2, NNTC_NOT_EQUAL},
    {0},
};

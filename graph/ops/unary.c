/* Element-wise functions from the C library. They are rare in hot paths, so they are exact rather than vectorized. */
#include <math.h>

#include "graph/ops/params.h"
#include "tensor/dtypes/half.h"

enum { WORK_PER_CALL = 32 };

typedef float unary_fn(float x, float k);

static float add_scalar(float x, float k) { return x + k; }
static float power(float x, float k) { return powf(x, k); }
/* A root has no finite derivative at 0. It is taken as 0 there, as that of a norm is. */
static float power_derivative(float x, float k) { return k == 0 || (x == 0 && k < 1) ? 0 : k * powf(x, k - 1); }
static float square_root(float x, float k) { return sqrtf(x); }
static float sqrt_derivative(float x, float k) { return x == 0 ? 0 : 0.5f / sqrtf(x); }
static float exponential(float x, float k) { return expf(x); }
static float logarithm(float x, float k) { return logf(x); }
static float reciprocal(float x, float k) { return 1 / x; }
static float absolute(float x, float k) { return fabsf(x); }
static float sign(float x, float k) { return isnan(x) ? x : (float)((x > 0) - (x < 0)); }
static float error_function(float x, float k) { return erff(x); }
static float erf_derivative(float x, float k) { return 1.1283791671f * expf(-x * x); /* 2 / sqrt(pi) */ }
static float sine(float x, float k) { return sinf(x); }
static float cosine(float x, float k) { return cosf(x); }
static float cosine_derivative(float x, float k) { return -sinf(x); }
static float tangent(float x, float k) { return tanf(x); }
static float tangent_derivative(float x, float k) { return 1 / (cosf(x) * cosf(x)); }
static float rounded_down(float x, float k) { return floorf(x); }
static float rounded_up(float x, float k) { return ceilf(x); }
static float rounded(float x, float k) { return rintf(x); }
static float heaviside(float x, float k) { return (float)(x >= 0); }
static float as_count(float x, float k) {
  const uint32_t bits = nntc_float_bits(x);
  return bits < UINT32_C(1) << 23 ? (float)bits : x;
}

static float zero(float x, float k) { return 0; }
static float one(float x, float k) { return 1; }

static const struct {
  unary_fn *value, *derivative;
} functions[] = {
    [NNTC_ADD_SCALAR] = {add_scalar, one},
    [NNTC_POW_SCALAR] = {power, power_derivative},
    [NNTC_SQRT] = {square_root, sqrt_derivative},
    [NNTC_EXP] = {exponential, exponential},
    [NNTC_LOG] = {logarithm, reciprocal},
    [NNTC_ABS] = {absolute, sign},
    [NNTC_ERF] = {error_function, erf_derivative},
    [NNTC_SIN] = {sine, cosine},
    [NNTC_COS] = {cosine, cosine_derivative},
    [NNTC_TAN] = {tangent, tangent_derivative},
    [NNTC_FLOOR] = {rounded_down, zero},
    [NNTC_CEIL] = {rounded_up, zero},
    [NNTC_ROUND] = {rounded, zero},
    [NNTC_SIGN] = {sign, zero},
    [NNTC_STEP] = {heaviside, zero},
    [NNTC_AS_COUNT] = {as_count, zero},
};

/* Quantizing rounds every activation, so this is rintf in a form that vectorizes: from 2^23 on, floats are whole. */
static void round_all(float *y, const float *x, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    const float shift = copysignf(fabsf(x[i]) < 0x1p23f ? 0x1p23f : 0, x[i]), shifted = x[i] + shift;
    y[i] = copysignf(shifted - shift, x[i]);
  }
}

/* Given a dy as input 1, it passes that back instead. A zero stays zero, whatever the derivative. */
static void unary_range(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const nntc_unary_params *p = call->params;
  const float *x = call->in[0]->data, *dy = call->in[1]->data;
  float *y = call->out[0]->data;
  if (!dy && p->function == NNTC_ROUND) {
    round_all(y + begin, x + begin, end - begin);
    return;
  }
  for (int64_t i = begin; i < end; i++) {
    if (dy) {
      y[i] = dy[i] == 0 ? 0 : dy[i] * functions[p->function].derivative(x[i], p->k);
    } else {
      y[i] = functions[p->function].value(x[i], p->k);
    }
  }
}

static void unary_run(const nntc_call *call) { nntc_split_elements(call, WORK_PER_CALL, unary_range); }

static const nntc_op_type unary_gradient_op = {
    .name = "unary_gradient",
    .params_size = sizeof(nntc_unary_params),
    .run = unary_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .in_place = NNTC_OPERAND(0) | NNTC_OPERAND(1),
};

static void unary_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  dx[0] = NNTC_EMIT(g, &unary_gradient_op, .in = {op->in[0], dy[0]}, .params = op->params);
}

static nntc_integer_rule unary_integer_rule(const void *params) {
  const nntc_unary_op function = ((const nntc_unary_params *)params)->function;
  const bool whole = function == NNTC_FLOOR || function == NNTC_CEIL || function == NNTC_ROUND || function == NNTC_SIGN;
  return (nntc_integer_rule){function == NNTC_AS_COUNT ? NNTC_NO_INTEGER_KERNEL : NNTC_INTEGER_TABLE,
                             whole ? NNTC_RANGE_INTEGRAL : NNTC_RANGE_OBSERVED};
}

static const nntc_op_type unary_op = {
    .name = "unary",
    .integer_for = unary_integer_rule,
    .params_size = sizeof(nntc_unary_params),
    .gradient = unary_gradient,
    .run = unary_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .in_place = NNTC_OPERAND(0),
    .batch = {nntc_batch_elementwise},
};

nntc_value nntc_unary(nntc_graph *g, nntc_unary_op function, nntc_value x, double k) {
  return NNTC_EMIT(g, &unary_op, .in = {x}, .params = &(nntc_unary_params){function, (float)k});
}

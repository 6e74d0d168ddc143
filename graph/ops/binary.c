/* Scaling, and arithmetic on two tensors. */
#include <math.h>

#include "graph/ops/ops.h"
#include "graph/ops/strided.h"
#include "tensor/float_loops.h"

static void scale_range(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  nntc_scale_floats(nntc_floats(call->out[0]) + begin, nntc_floats(call->in[0]) + begin, end - begin,
                    *(const float *)call->params);
}

static void scale_run(const nntc_call *call) { nntc_split_elements(call, 2, scale_range); }

static void scale_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  dx[0] = nntc_scale(g, dy[0], *(const float *)op->params);
}

static const nntc_op_type scale = {
    .name = "scale",
    .integer = {NNTC_INTEGER_TABLE},
    .params_size = sizeof(float),
    .gradient = scale_gradient,
    .run = scale_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .in_place = NNTC_OPERAND(0),
    .batch = {nntc_batch_elementwise, .is_affine = true},
};

nntc_value nntc_scale(nntc_graph *g, nntc_value x, float factor) {
  return factor == 1 ? x : NNTC_EMIT(g, &scale, .in = {x}, .params = &factor);
}

static nntc_status binary_infer(const nntc_call *call, nntc_tensor *out) { return nntc_infer_pair(call, 0, out); }

static bool has_integers(const nntc_call *call) { return call->out[0]->dtype == &nntc_dtype_int32; }

static nntc_value emit_binary(nntc_graph *g, const nntc_op_type *type, nntc_value a, nntc_value b, const void *params) {
  nntc_value operands[] = {a, b};
  nntc_broadcast_together(g, operands, 2, 0);
  return NNTC_EMIT(g, type, .in = {operands[0], operands[1]}, .params = params);
}

static void add_floats(const nntc_call *call, void *y, const void *const *x, int64_t count) {
  call->device->kernels->add(y, x[0], x[1], count, call->relu);
}

static void add_integers(const nntc_call *call, void *y, const void *const *x, int64_t count) {
  const int32_t *a = x[0], *b = x[1];
  for (int64_t i = 0; i < count; i++) ((int32_t *)y)[i] = nntc_wrap_int32((int64_t)a[i] + b[i]);
}

static void add_run(const nntc_call *call) {
  nntc_run_elementwise(call, 2, 3, has_integers(call) ? add_integers : add_floats);
}

static void add_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  dx[0] = dx[1] = dy[0];
}

static const nntc_op_type add = {
    .name = "add",
    .integer = {NNTC_INTEGER_ADD},
    .infer = binary_infer,
    .gradient = add_gradient,
    .run = add_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .relu = NNTC_FUSES_RELU,
    .in_place = NNTC_OPERAND(0) | NNTC_OPERAND(1),
    .batch = {nntc_batch_elementwise, .is_affine = true},
    .dtypes = {NNTC_TAKES_NUMBER, NNTC_TAKES_NUMBER},
    .broadcasts = true,
};

nntc_value nntc_add(nntc_graph *g, nntc_value a, nntc_value b) {
  if (!a || !b) return a ? a : b;
  return emit_binary(g, &add, a, b, NULL);
}

/* As in Python: the remainder has the sign of b, and the two together give a back. */
static float floor_mod(float a, float b) {
  const float remainder = fmodf(a, b);
  return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

static void binary_floats(const nntc_call *call, void *result, const void *const *x, int64_t count) {
  const nntc_kernels *kernels = call->device->kernels;
  const float *a = x[0], *b = x[1];
  float *y = result;
  switch (*(const nntc_binary_op *)call->params) {
    case NNTC_SUB: kernels->scaled_difference(y, a, b, count, 1); break;
    case NNTC_MUL: kernels->multiply(y, a, b, count); break;
    case NNTC_DIV: kernels->divide(y, a, b, count); break;
    case NNTC_MUL_NO_NAN: kernels->chain_rule(y, a, b, count, false); break;
    case NNTC_DIV_NO_NAN: kernels->chain_rule(y, a, b, count, true); break;
    case NNTC_FLOOR_DIV:
      for (int64_t i = 0; i < count; i++) y[i] = roundf((a[i] - floor_mod(a[i], b[i])) / b[i]);
      break;
    case NNTC_FLOOR_MOD:
      for (int64_t i = 0; i < count; i++) y[i] = floor_mod(a[i], b[i]);
      break;
    case NNTC_MAXIMUM: nntc_maximum_floats(y, a, b, count); break;
    case NNTC_MINIMUM: nntc_minimum_floats(y, a, b, count); break;
    case NNTC_POW:
      for (int64_t i = 0; i < count; i++) y[i] = powf(a[i], b[i]);
      break;
    case NNTC_FMOD:
      for (int64_t i = 0; i < count; i++) y[i] = fmodf(a[i], b[i]);
      break;
  }
}

uint64_t nntc_integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1, square = (uint64_t)base;
  for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1) {
    if (bits & 1) result *= square;
    square *= square;
  }
  return result;
}

static int64_t integer_result(nntc_binary_op how, int64_t a, int64_t b) {
  switch (how) {
    case NNTC_SUB: return a - b;
    case NNTC_MUL:
    case NNTC_MUL_NO_NAN: return a * b;
    case NNTC_DIV:
    case NNTC_DIV_NO_NAN: return b ? a / b : 0;
    case NNTC_FLOOR_DIV: return b ? a / b - (a % b && (a < 0) != (b < 0)) : 0;
    case NNTC_FLOOR_MOD: return b ? (a % b + b) % b : 0;
    case NNTC_MAXIMUM: return nntc_max(a, b);
    case NNTC_MINIMUM: return nntc_min(a, b);
    case NNTC_POW: return (uint32_t)nntc_integer_power(a, b);
    case NNTC_FMOD: return b ? a % b : 0;
  }
  return 0;
}

static void binary_integers(const nntc_call *call, void *y, const void *const *x, int64_t count) {
  const nntc_binary_op how = *(const nntc_binary_op *)call->params;
  const int32_t *a = x[0], *b = x[1];
  for (int64_t i = 0; i < count; i++) ((int32_t *)y)[i] = nntc_wrap_int32(integer_result(how, a[i], b[i]));
}

static void binary_run(const nntc_call *call) {
  nntc_run_elementwise(call, 2, 3, has_integers(call) ? binary_integers : binary_floats);
}

/* The share of a maximum's gradient that goes to its operand a. A tie splits it evenly, as in PyTorch. */
static nntc_value maximum_gradient(nntc_graph *g, nntc_value dy, nntc_value a, nntc_value b) {
  const nntc_value share = nntc_where(g, nntc_compare(g, NNTC_EQUAL, a, b), nntc_scale(g, dy, 0.5f), dy);
  const nntc_value loses = nntc_compare(g, NNTC_LESS, a, b);
  return nntc_where(g, loses, nntc_scalar(g, 0), share);
}

/* As in PyTorch, the base gets no gradient where the exponent is 0, and the exponent none where the base is 0. */
static void power_gradient(nntc_graph *g, const nntc_op *op, nntc_value dy, nntc_value *dx) {
  const nntc_value a = op->in[0], b = op->in[1], one = nntc_scalar(g, 1);
  const nntc_value lower_power = nntc_binary(g, NNTC_POW, a, nntc_binary(g, NNTC_SUB, b, one));
  dx[0] = nntc_binary(g, NNTC_MUL_NO_NAN, nntc_multiply(g, dy, b), lower_power);
  const nntc_value nonzero = nntc_where(g, nntc_cast(g, a, &nntc_dtype_bool), a, one);
  dx[1] = nntc_binary(g, NNTC_MUL_NO_NAN, nntc_multiply(g, dy, op->out[0]), nntc_unary(g, NNTC_LOG, nonzero, 0));
}

static void binary_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  const nntc_value a = op->in[0], b = op->in[1];
  switch (*(const nntc_binary_op *)op->params) {
    case NNTC_SUB:
      dx[0] = dy[0];
      dx[1] = nntc_scale(g, dy[0], -1);
      break;
    case NNTC_MUL:
      dx[0] = nntc_binary(g, NNTC_MUL_NO_NAN, dy[0], b);
      dx[1] = nntc_binary(g, NNTC_MUL_NO_NAN, dy[0], a);
      break;
    case NNTC_DIV:
      dx[0] = nntc_binary(g, NNTC_DIV_NO_NAN, dy[0], b);
      dx[1] = nntc_scale(g, nntc_binary(g, NNTC_MUL_NO_NAN, dx[0], op->out[0]), -1);
      break;
    case NNTC_FLOOR_DIV: dx[0] = dx[1] = nntc_scale(g, dy[0], 0); break;
    case NNTC_FLOOR_MOD:
      dx[0] = dy[0];
      dx[1] = nntc_scale(g, nntc_binary(g, NNTC_MUL_NO_NAN, dy[0], nntc_binary(g, NNTC_FLOOR_DIV, a, b)), -1);
      break;
    case NNTC_FMOD:
      dx[0] = dy[0];
      dx[1] = nntc_multiply(g, dy[0], nntc_binary(g, NNTC_DIV, nntc_binary(g, NNTC_SUB, op->out[0], a), b));
      break;
    case NNTC_POW: power_gradient(g, op, dy[0], dx); break;
    case NNTC_MAXIMUM:
      dx[0] = maximum_gradient(g, dy[0], a, b);
      dx[1] = maximum_gradient(g, dy[0], b, a);
      break;
    case NNTC_MINIMUM:
      dx[0] = maximum_gradient(g, dy[0], b, a);
      dx[1] = maximum_gradient(g, dy[0], a, b);
      break;
    default: break;
  }
}

static nntc_integer_rule binary_integer_rule(const void *params) {
  static const nntc_integer_rule rules[NNTC_DIV_NO_NAN + 1] = {
      [NNTC_SUB] = {NNTC_INTEGER_SUBTRACT},
      [NNTC_MUL] = {NNTC_INTEGER_MULTIPLY},
      [NNTC_DIV] = {NNTC_NO_INTEGER_KERNEL},
      [NNTC_FLOOR_DIV] = {NNTC_INTEGER_FLOOR_DIVIDE, NNTC_RANGE_INTEGRAL},
      [NNTC_FLOOR_MOD] = {NNTC_INTEGER_FLOOR_MOD, NNTC_RANGE_INTEGRAL}};
  return rules[*(const nntc_binary_op *)params];
}

static const nntc_op_type binary = {
    .name = "binary",
    .integer_for = binary_integer_rule,
    .params_size = sizeof(nntc_binary_op),
    .infer = binary_infer,
    .gradient = binary_gradient,
    .run = binary_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .in_place = NNTC_OPERAND(0) | NNTC_OPERAND(1),
    .batch = {nntc_batch_elementwise},
    .dtypes = {NNTC_TAKES_NUMBER, NNTC_TAKES_NUMBER},
    .broadcasts = true,
};

nntc_value nntc_binary(nntc_graph *g, nntc_binary_op how, nntc_value a, nntc_value b) {
  return emit_binary(g, &binary, a, b, &how);
}

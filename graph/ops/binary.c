/* Scaling, and arithmetic on two tensors. */
#include <math.h>

#include "graph/ops/ops.h"

static void scale_range(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const float factor = *(const float *)call->params, *x = call->in[0]->data;
  float *y = call->out[0]->data;
  for (int64_t i = begin; i < end; i++) y[i] = x[i] * factor;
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

static void add_range(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  call->device->kernels->add(nntc_floats(call->out[0]) + begin, nntc_floats(call->in[0]) + begin,
                             nntc_floats(call->in[1]) + begin, end - begin, call->relu);
}

static void add_run(const nntc_call *call) { nntc_split_elements(call, 3, add_range); }

static void add_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  dx[0] = dx[1] = dy[0];
}

static const nntc_op_type add = {
    .name = "add",
    .integer = {NNTC_INTEGER_ADD},
    .infer = nntc_infer_same_shapes,
    .gradient = add_gradient,
    .run = add_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .relu = NNTC_FUSES_RELU,
    .in_place = NNTC_OPERAND(0) | NNTC_OPERAND(1),
    .batch = {nntc_batch_elementwise, .is_affine = true},
};

nntc_value nntc_add(nntc_graph *g, nntc_value a, nntc_value b) {
  if (!a || !b) return a ? a : b;
  return NNTC_EMIT(g, &add, .in = {a, nntc_broadcast_to(g, b, nntc_shape_of(g, a))});
}

/* As in Python: the remainder has the sign of b, and the two together give a back. */
static float floor_mod(float a, float b) {
  const float remainder = fmodf(a, b);
  return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

static void binary_range(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const nntc_kernels *kernels = call->device->kernels;
  const float *a = nntc_floats(call->in[0]) + begin, *b = nntc_floats(call->in[1]) + begin;
  float *y = nntc_floats(call->out[0]) + begin;
  const int64_t count = end - begin;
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
  }
}

static void binary_run(const nntc_call *call) { nntc_split_elements(call, 3, binary_range); }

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
    default: break;
  }
}

static nntc_integer_rule binary_integer_rule(const void *params) {
  static const nntc_integer_rule rules[NNTC_DIV_NO_NAN + 1] = {
      [NNTC_SUB] = {NNTC_INTEGER_SUBTRACT},
      [NNTC_MUL] = {NNTC_INTEGER_MULTIPLY},
      [NNTC_DIV] = {NNTC_NO_INTEGER_KERNEL},
      [NNTC_FLOOR_DIV] = {NNTC_INTEGER_FLOOR_DIVIDE, NNTC_RANGE_WHOLE},
      [NNTC_FLOOR_MOD] = {NNTC_INTEGER_FLOOR_MOD, NNTC_RANGE_WHOLE}};
  return rules[*(const nntc_binary_op *)params];
}

static const nntc_op_type binary = {
    .name = "binary",
    .integer_for = binary_integer_rule,
    .params_size = sizeof(nntc_binary_op),
    .infer = nntc_infer_same_shapes,
    .gradient = binary_gradient,
    .run = binary_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .in_place = NNTC_OPERAND(0) | NNTC_OPERAND(1),
    .batch = {nntc_batch_elementwise},
};

nntc_value nntc_binary(nntc_graph *g, nntc_binary_op how, nntc_value a, nntc_value b) {
  return NNTC_EMIT(g, &binary, .in = {a, nntc_broadcast_to(g, b, nntc_shape_of(g, a))}, .params = &how);
}

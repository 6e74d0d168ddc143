/* Constants, scaling, addition and broadcasting. */
#include <string.h>

#include "tensor/ops/ops.h"

static nntc_status scalar_infer(const nntc_call *call, nntc_raw_tensor *out) {
  out[0].shape = (nntc_shape){0};
  return NNTC_OK;
}

static void scalar_run(const nntc_call *call) { *nntc_floats(call->out[0]) = *(const float *)call->params; }

static const nntc_op_type scalar = {
    .name = "scalar", .params_size = sizeof(float), .infer = scalar_infer, .run = scalar_run};

nntc_value nntc_scalar(nntc_graph *g, float value) { return NNTC_EMIT(g, &scalar, .params = &value); }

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
    .params_size = sizeof(float),
    .gradient = scale_gradient,
    .run = scale_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .in_place = NNTC_OPERAND(0),
};

nntc_value nntc_scale(nntc_graph *g, nntc_value x, float factor) {
  return factor == 1 ? x : NNTC_EMIT(g, &scale, .in = {x}, .params = &factor);
}

/* Both `stretch` and its gradient take their output's shape as params. */
static nntc_status shape_from_params(const nntc_call *call, nntc_raw_tensor *out) {
  out[0].shape = *(const nntc_shape *)call->params;
  return NNTC_OK;
}

/* Where a row of the full tensor starts in the small one. */
static int64_t small_row_start(const nntc_shape *full, const nntc_shape *small, int64_t row) {
  int64_t start = 0, step = nntc_shape_last(small);
  for (int axis = full->rank - 2; axis >= 0; axis--) {
    if (small->dims[axis] > 1) start += row % full->dims[axis] * step;
    row /= full->dims[axis];
    step *= small->dims[axis];
  }
  return start;
}

static void stretch_run(const nntc_call *call) {
  const nntc_shape *small = &call->in[0]->shape, *full = &call->out[0]->shape;
  const int64_t width = nntc_shape_last(full), step = nntc_shape_last(small) > 1;
  float *y = nntc_floats(call->out[0]);
  for (int64_t row = 0, rows = nntc_shape_elements(full) / width; row < rows; row++, y += width) {
    const float *x = nntc_floats(call->in[0]) + small_row_start(full, small, row);
    for (int64_t i = 0; i < width; i++) y[i] = x[i * step];
  }
}

static void stretch_gradient_run(const nntc_call *call) {
  const nntc_shape *full = &call->in[0]->shape, *small = &call->out[0]->shape;
  const int64_t width = nntc_shape_last(full), step = nntc_shape_last(small) > 1;
  const float *dy = nntc_floats(call->in[0]);
  memset(call->out[0]->data, 0, nntc_tensor_bytes(call->out[0]));
  for (int64_t row = 0, rows = nntc_shape_elements(full) / width; row < rows; row++, dy += width) {
    float *dx = nntc_floats(call->out[0]) + small_row_start(full, small, row);
    for (int64_t i = 0; i < width; i++) dx[i * step] += dy[i];
  }
}

static const nntc_op_type stretch_gradient_op = {
    .name = "stretch_gradient",
    .params_size = sizeof(nntc_shape),
    .infer = shape_from_params,
    .run = stretch_gradient_run,
};

static void stretch_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  const nntc_shape small = nntc_shape_of(g, op->in[0]);
  dx[0] = NNTC_EMIT(g, &stretch_gradient_op, .in = {dy[0]}, .params = &small);
}

static const nntc_op_type stretch = {
    .name = "stretch",
    .params_size = sizeof(nntc_shape),
    .infer = shape_from_params,
    .gradient = stretch_gradient,
    .run = stretch_run,
};

static bool stretches_to(const nntc_shape *small, const nntc_shape *full) {
  bool fits = small->rank == full->rank && !nntc_shape_equal(small, full);
  for (int axis = 0; fits && axis < full->rank; axis++) {
    fits = small->dims[axis] == 1 || small->dims[axis] == full->dims[axis];
  }
  return fits;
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
    .infer = nntc_infer_same_shapes,
    .gradient = add_gradient,
    .run = add_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .relu = NNTC_FUSES_RELU,
    .in_place = NNTC_OPERAND(0) | NNTC_OPERAND(1),
};

nntc_value nntc_add(nntc_graph *g, nntc_value a, nntc_value b) {
  if (!a || !b) return a ? a : b;
  const nntc_shape full = nntc_shape_of(g, a);
  if (stretches_to(&nntc_tensor_of(g, b)->shape, &full)) b = NNTC_EMIT(g, &stretch, .in = {b}, .params = &full);
  return NNTC_EMIT(g, &add, .in = {a, b});
}

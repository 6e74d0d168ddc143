/* Broadcasting along axes of size 1 and summing back along them. Each is the other's gradient. */
#include <string.h>

#include "graph/ops/ops.h"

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

static void broadcast_rows(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const nntc_shape *small = &call->in[0]->shape, *full = &call->out[0]->shape;
  const int64_t width = nntc_shape_last(full);
  for (int64_t row = begin; row < end; row++) {
    const float *x = nntc_floats(call->in[0]) + small_row_start(full, small, row);
    float *y = nntc_floats(call->out[0]) + row * width;
    if (nntc_shape_last(small) > 1) {
      memcpy(y, x, (size_t)width * sizeof *y);
    } else {
      for (int64_t i = 0; i < width; i++) y[i] = *x;
    }
  }
}

static void broadcast_run(const nntc_call *call) { nntc_split_rows(call, 2, broadcast_rows); }

static void broadcast_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  dx[0] = nntc_sum_to(g, dy[0], nntc_shape_of(g, op->in[0]));
}

/* Copies along axis 0 may stand for the samples, as they do for a weight that is given to each. */
static bool broadcast_batch(nntc_batch_query *q) {
  const nntc_shape *from = &q->call->in[0]->shape, *to = &q->call->out[0]->shape;
  q->out[0] = q->in[0];
  if (!nntc_holds_batch(q->in[0]) && from->dims[0] == 1) q->out[0] = nntc_batch_outermost(to, q->samples);
  return true;
}

static const nntc_op_type broadcast = {
    .name = "broadcast",
    .integer = {NNTC_INTEGER_MOVE, NNTC_RANGE_OF_INPUT},
    .params_size = sizeof(nntc_shape),
    .infer = nntc_infer_from_params,
    .gradient = broadcast_gradient,
    .run = broadcast_run,
    .batch = {broadcast_batch},
};

nntc_value nntc_broadcast_to(nntc_graph *g, nntc_value x, nntc_shape shape) {
  const nntc_shape small = nntc_shape_of(g, x);
  if (nntc_shape_equal(&small, &shape)) return x;
  bool fits = small.rank == shape.rank;
  for (int axis = 0; fits && axis < shape.rank; axis++) {
    fits = small.dims[axis] == 1 || small.dims[axis] == shape.dims[axis];
  }
  if (!fits) {
    return NNTC_GRAPH_FAIL(g, "the shapes %s and %s differ", nntc_shape_format(&shape).text,
                           nntc_shape_format(&small).text);
  }
  return NNTC_EMIT(g, &broadcast, .in = {x}, .params = &shape);
}

static void sum_to_run(const nntc_call *call) {
  const nntc_kernels *kernels = call->device->kernels;
  const nntc_shape *full = &call->in[0]->shape, *small = &call->out[0]->shape;
  const int64_t width = nntc_shape_last(full);
  const float *x = nntc_floats(call->in[0]);
  memset(call->out[0]->data, 0, nntc_tensor_bytes(call->out[0]));
  for (int64_t row = 0, rows = nntc_shape_elements(full) / width; row < rows; row++, x += width) {
    float *sums = nntc_floats(call->out[0]) + small_row_start(full, small, row);
    if (nntc_shape_last(small) > 1) {
      kernels->add(sums, sums, x, width, false);
    } else {
      *sums += (float)kernels->sum(x, width);
    }
  }
}

static void sum_to_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  dx[0] = nntc_broadcast_to(g, dy[0], nntc_shape_of(g, op->in[0]));
}

static bool reduction_batch(nntc_batch_query *q) {
  const nntc_batch_dim dim = q->in[0];
  q->out[0] = dim;
  return !nntc_holds_batch(dim) || q->call->out[0]->shape.dims[dim.axis] > 1;
}

static const nntc_op_type sum_to = {
    .name = "sum",
    .params_size = sizeof(nntc_shape),
    .infer = nntc_infer_from_params,
    .gradient = sum_to_gradient,
    .run = sum_to_run,
    .batch = {reduction_batch},
};

nntc_value nntc_sum_to(nntc_graph *g, nntc_value x, nntc_shape shape) {
  if (nntc_shape_equal(&nntc_tensor_of(g, x)->shape, &shape)) return x;
  return NNTC_EMIT(g, &sum_to, .in = {x}, .params = &shape);
}

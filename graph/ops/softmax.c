/* Softmax and its logarithm. The softmax kernel works along the last axis, so any other is moved there. */
#include <math.h>

#include "graph/ops/along_axis.h"
#include "graph/ops/axis_ops.h"
#include "graph/ops/ops.h"

enum { WORK_PER_EXPONENTIAL = 8 };

static void softmax_gradient_rows(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const int64_t columns = nntc_shape_last(&call->out[0]->shape), at = begin * columns;
  call->device->kernels->softmax_gradient(nntc_floats(call->out[0]) + at, nntc_floats(call->in[0]) + at,
                                          nntc_floats(call->in[1]) + at, end - begin, columns);
}

static void softmax_gradient_run(const nntc_call *call) {
  nntc_split_rows(call, WORK_PER_EXPONENTIAL, softmax_gradient_rows);
}

static const nntc_op_type softmax_gradient_op = {
    .name = "softmax_gradient", .run = softmax_gradient_run, .in_place = NNTC_OPERAND(0) | NNTC_OPERAND(1)};

static void softmax_rows(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const int64_t columns = nntc_shape_last(&call->out[0]->shape), at = begin * columns;
  call->device->kernels->softmax(nntc_floats(call->out[0]) + at, nntc_floats(call->in[0]) + at, end - begin, columns);
}

static void softmax_run(const nntc_call *call) { nntc_split_rows(call, WORK_PER_EXPONENTIAL, softmax_rows); }

static void softmax_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  dx[0] = NNTC_EMIT(g, &softmax_gradient_op, .in = {dy[0], op->out[0]});
}

static const nntc_op_type softmax = {
    .name = "softmax",
    .integer = {NNTC_INTEGER_SOFTMAX, NNTC_RANGE_SOFTMAX},
    .gradient = softmax_gradient,
    .run = softmax_run,
    .in_place = NNTC_OPERAND(0),
    .batch = {nntc_batch_rowwise},
};

nntc_value nntc_softmax(nntc_graph *g, nntc_value x) { return NNTC_EMIT(g, &softmax, .in = {x}); }

nntc_value nntc_softmax_along(nntc_graph *g, nntc_value x, int axis) {
  if (!nntc_require_axis(g, x, axis)) return 0;
  const int last = nntc_shape_of(g, x).rank - 1;
  nntc_axes swap = {0};
  for (int i = 0; i < last; i++) swap.items[i] = i;
  swap.items[axis] = last;
  swap.items[last] = axis;
  return nntc_permute(g, nntc_softmax(g, nntc_permute(g, x, swap)), swap);
}

bool nntc_op_is_softmax(const nntc_op *op) { return op->type == &softmax; }

/* The largest element stays out of the sum, so that a probability near 1 keeps the digits of its logarithm. */
static void log_softmax_block(const nntc_call *call, const nntc_axis_block *b) {
  const int64_t end = b->x_size * b->step;
  for (int64_t line = 0; line < b->rows * b->columns; line++) {
    const int64_t first = line / b->columns * b->x_row + line % b->columns;
    const float *x = (const float *)b->x + first;
    int64_t winner = 0;
    for (int64_t at = 0; at < end; at += b->step) winner = x[at] > x[winner] ? at : winner;
    const float largest = x[winner];
    double others = 0;
    for (int64_t at = 0; at < end; at += b->step) others += at == winner ? 0 : expf(x[at] - largest);
    const float normalizer = (float)log1p(others);
    for (int64_t at = 0; at < end; at += b->step) ((float *)b->y)[first + at] = x[at] - largest - normalizer;
  }
}

static void log_softmax_run(const nntc_call *call) {
  nntc_run_along_axis(call, ((const nntc_resized_axis *)call->params)->axis, log_softmax_block);
}

static void log_softmax_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  const nntc_value total =
      nntc_reduce_axes(g, NNTC_SUM, dy[0], NNTC_AXIS(((const nntc_resized_axis *)op->params)->axis));
  dx[0] = nntc_binary(g, NNTC_SUB, dy[0], nntc_multiply(g, nntc_unary(g, NNTC_EXP, op->out[0], 0), total));
}

static const nntc_op_type log_softmax = {
    .name = "log_softmax",
    .params_size = sizeof(nntc_resized_axis),
    .gradient = log_softmax_gradient,
    .run = log_softmax_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .in_place = NNTC_OPERAND(0),
    .batch = {nntc_batch_along_axis},
};

nntc_value nntc_log_softmax(nntc_graph *g, nntc_value x, int axis) {
  if (!nntc_require_axis(g, x, axis)) return 0;
  return NNTC_EMIT(g, &log_softmax, .in = {x}, .params = &(nntc_resized_axis){axis, nntc_shape_of(g, x).dims[axis]});
}

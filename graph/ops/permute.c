/* Putting the axes in another order. */
#include <string.h>

#include "graph/ops/ops.h"

static nntc_status permute_infer(const nntc_call *call, nntc_tensor *out) {
  const nntc_axes *order = call->params;
  const nntc_shape *from = &call->in[0]->shape;
  for (int axis = 0; axis < from->rank; axis++) out[0].shape.dims[axis] = from->dims[order->items[axis]];
  out[0].dtype = call->in[0]->dtype;
  return NNTC_OK;
}

/* Elements have four bytes or one. A constant size makes each copy a single move. */
static void copy_strided(char *y, const char *x, size_t count, size_t step, size_t bytes) {
  if (step == 1) {
    memcpy(y, x, count * bytes);
  } else if (bytes == sizeof(float)) {
    for (size_t i = 0; i < count; i++) memcpy(y + i * sizeof(float), x + i * step * sizeof(float), sizeof(float));
  } else {
    for (size_t i = 0; i < count; i++) y[i] = x[i * step];
  }
}

static void permute_rows(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const nntc_axes *order = call->params;
  const nntc_shape *to = &call->out[0]->shape;
  int64_t steps[NNTC_MAX_RANK] = {0};
  for (int axis = 0; axis < to->rank; axis++) {
    steps[axis] = nntc_layout_stride(&call->in[0]->shape, NNTC_ROW_MAJOR, order->items[axis]);
  }
  const int64_t width = nntc_shape_last(to), step = steps[to->rank - 1];
  const size_t bytes = call->out[0]->dtype->block_bytes;
  for (int64_t row = begin; row < end; row++) {
    int64_t first = 0;
    for (int64_t axis = to->rank - 2, rest = row; axis >= 0; axis--) {
      first += rest % to->dims[axis] * steps[axis];
      rest /= to->dims[axis];
    }
    copy_strided((char *)call->out[0]->data + (size_t)(row * width) * bytes,
                 (const char *)call->in[0]->data + (size_t)first * bytes, (size_t)width, (size_t)step, bytes);
  }
}

static void permute_run(const nntc_call *call) { nntc_split_rows(call, 8, permute_rows); }

nntc_axes nntc_inverse_permutation(nntc_axes order, int rank) {
  nntc_axes inverse = {0};
  for (int axis = 0; axis < rank; axis++) inverse.items[order.items[axis]] = axis;
  return inverse;
}

static void permute_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  dx[0] =
      nntc_permute(g, dy[0], nntc_inverse_permutation(*(const nntc_axes *)op->params, nntc_shape_of(g, dy[0]).rank));
}

static bool permute_batch(nntc_batch_query *q) {
  if (!nntc_holds_batch(q->in[0])) return true;
  const nntc_axes moved_to = nntc_inverse_permutation(*(const nntc_axes *)q->call->params, q->call->in[0]->shape.rank);
  q->out[0] = nntc_batch_on_axis(moved_to.items[q->in[0].axis], q->in[0].repeat);
  return true;
}

static const nntc_op_type permute = {
    .name = "permute",
    .integer = {NNTC_INTEGER_MOVE, NNTC_RANGE_OF_INPUT},
    .params_size = sizeof(nntc_axes),
    .infer = permute_infer,
    .gradient = permute_gradient,
    .run = permute_run,
    .batch = {permute_batch},
    .dtypes = {NNTC_TAKES_PLAIN},
};

/* Axes of size 1 can move without moving an element. */
nntc_value nntc_permute(nntc_graph *g, nntc_value x, nntc_axes order) {
  if (g->status != NNTC_OK) return 0;
  const nntc_shape from = nntc_shape_of(g, x);
  unsigned seen = 0;
  for (int axis = 0; axis < from.rank; axis++) {
    if (!nntc_require_axis(g, x, order.items[axis])) return 0;
    if (seen & NNTC_AXIS(order.items[axis])) return NNTC_GRAPH_FAIL(g, "axis %d is listed twice", order.items[axis]);
    seen |= NNTC_AXIS(order.items[axis]);
  }
  nntc_shape to = from;
  bool in_order = true;
  for (int axis = 0, previous = 0; axis < from.rank; axis++) {
    to.dims[axis] = from.dims[order.items[axis]];
    if (to.dims[axis] == 1) continue;
    in_order &= order.items[axis] >= previous;
    previous = order.items[axis];
  }
  return in_order ? nntc_reshape(g, x, to) : NNTC_EMIT(g, &permute, .in = {x}, .params = &order);
}

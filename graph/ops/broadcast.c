/* Broadcasting, as NumPy does it. A copy is made only for the ops that cannot read their inputs by strides. */
#include <string.h>

#include "graph/ops/ops.h"
#include "graph/ops/strided.h"

static void copy_elements(const nntc_call *call, void *y, const void *const *x, int64_t count) {
  memcpy(y, x[0], (size_t)count * call->out[0]->dtype->block_bytes);
}

static void broadcast_run(const nntc_call *call) { nntc_run_elementwise(call, 1, 2, copy_elements); }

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

const nntc_op_type nntc_op_broadcast = {
    .name = "broadcast",
    .dtypes = {NNTC_TAKES_PLAIN},
    .batch = {broadcast_batch},
    .integer = {NNTC_INTEGER_MOVE, NNTC_RANGE_OF_INPUT},
    .params_size = sizeof(nntc_shape),
    .infer = nntc_infer_stated_shape,
    .gradient = broadcast_gradient,
    .run = broadcast_run,
};

nntc_value nntc_broadcast_to(nntc_graph *g, nntc_value x, nntc_shape shape) {
  const nntc_shape small = nntc_shape_of(g, x);
  if (nntc_shape_equal(&small, &shape)) return x;
  if (!nntc_shape_broadcasts_to(&small, &shape)) {
    return NNTC_GRAPH_FAIL(g, "the shapes %s and %s differ", nntc_shape_format(&shape).text,
                           nntc_shape_format(&small).text);
  }
  const nntc_shape padded = nntc_shape_with_rank(&small, shape.rank);
  x = nntc_reshape(g, x, padded);
  return nntc_shape_equal(&padded, &shape) ? x : NNTC_EMIT(g, &nntc_op_broadcast, .in = {x}, .params = &shape);
}

void nntc_broadcast_together(nntc_graph *g, nntc_value *values, int count, int core_axes) {
  int rank = 0;
  for (int i = 0; i < count; i++) rank = (int)nntc_max(rank, nntc_shape_of(g, values[i]).rank);
  nntc_shape common = nntc_shape_with_rank(&(nntc_shape){0}, rank);
  for (int i = 0; i < count; i++) {
    const nntc_shape shape = nntc_shape_with_rank(&nntc_tensor_of(g, values[i])->shape, rank);
    for (int axis = 0; axis < rank; axis++) {
      if (common.dims[axis] == 1) common.dims[axis] = shape.dims[axis];
    }
  }
  for (int i = 0; i < count; i++) {
    const nntc_shape shape = nntc_shape_with_rank(&nntc_tensor_of(g, values[i])->shape, rank);
    for (int axis = (int)nntc_max(rank - core_axes, 0); axis < rank; axis++) common.dims[axis] = shape.dims[axis];
    values[i] = nntc_broadcast_to(g, values[i], common);
  }
}

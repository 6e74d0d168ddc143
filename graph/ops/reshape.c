/* Ops that change how elements are arranged, but no element. */
#include "graph/integer/ops.h"
#include "graph/ops/ops.h"

static nntc_status reshape_infer(const nntc_call *call, nntc_tensor *out) {
  const nntc_shape *from = &call->in[0]->shape, *to = call->params;
  int64_t elements;
  if (!nntc_shape_checked_elements(to, &elements) || elements != nntc_shape_elements(from)) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "cannot reshape %s to %s: their sizes differ", nntc_shape_format(from).text,
                     nntc_shape_format(to).text);
  }
  out[0].shape = *to;
  out[0].dtype = call->in[0]->dtype;
  return NNTC_OK;
}

static void reshape_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  dx[0] = nntc_reshape(g, dy[0], nntc_shape_of(g, op->in[0]));
}

/* The elements from one sample to the next stay as many. The batch may be merged with other axes, but not split. */
static bool reshape_batch(nntc_batch_query *q) {
  const nntc_batch_dim dim = q->in[0];
  const nntc_shape *from = &q->call->in[0]->shape, *to = &q->call->out[0]->shape;
  if (!nntc_holds_batch(dim)) return true;
  const int64_t sample_stride = dim.repeat * nntc_shape_product(from, dim.axis + 1, from->rank);
  int64_t stride = 1;
  for (int axis = to->rank - 1; axis >= 0 && sample_stride % stride == 0; axis--) {
    const int64_t repeat = sample_stride / stride;
    if (to->dims[axis] % (repeat * q->samples) == 0) {
      q->out[0] = nntc_batch_on_axis(axis, repeat);
      break;
    }
    stride *= to->dims[axis];
  }
  return nntc_holds_batch(q->out[0]);
}

static const nntc_op_type reshape = {
    .name = "reshape",
    .params_size = sizeof(nntc_shape),
    .infer = reshape_infer,
    .gradient = reshape_gradient,
    .is_view = true,
    .dtypes = {NNTC_TAKES_ANY},
    .batch = {reshape_batch},
};

nntc_value nntc_reshape(nntc_graph *g, nntc_value x, nntc_shape shape) {
  if (nntc_shape_equal(&nntc_tensor_of(g, x)->shape, &shape)) return x;
  return NNTC_EMIT(g, &reshape, .in = {x}, .params = &shape);
}

static nntc_status relayout_infer(const nntc_call *call, nntc_tensor *out) {
  out[0].layout = *(const nntc_layout *)call->params;
  out[0].dtype = call->in[0]->dtype;
  return NNTC_OK;
}

static void relayout_samples(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const nntc_shape *shape = &call->in[0]->shape;
  const int64_t size = nntc_shape_product(shape, 1, shape->rank), channels = shape->dims[1];
  const int64_t rows = call->in[0]->layout == NNTC_ROW_MAJOR ? channels : size / channels, columns = size / rows;
  for (int64_t at = begin * size; at < end * size; at += size) {
    if (call->in[0]->dtype->block_bytes != sizeof(float)) {
      nntc_transpose_codes(call->out[0], call->in[0], at, rows, columns);
      continue;
    }
    call->device->kernels->transpose(nntc_floats(call->out[0]) + at, rows, nntc_floats(call->in[0]) + at, columns, rows,
                                     columns);
  }
}

static void relayout_run(const nntc_call *call) { nntc_split_samples(call, 4, relayout_samples); }

const nntc_op_type nntc_op_relayout = {
    .name = "relayout",
    .params_size = sizeof(nntc_layout),
    .infer = relayout_infer,
    .run = relayout_run,
    .dtypes = {NNTC_TAKES_ANY},
    .batch = {nntc_batch_elementwise},
};

nntc_value nntc_relayout(nntc_graph *g, nntc_value x, nntc_layout layout) {
  return NNTC_EMIT(g, &nntc_op_relayout, .in = {x}, .params = &layout);
}

/* Ops that change how elements are arranged, but no element. */
#include "graph/ops/ops.h"
#include "tensor/integer/fixed_point.h"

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

/* Each sample is a matrix to transpose. */
static int64_t rows_to_transpose(const nntc_tensor *x) {
  return x->layout == NNTC_ROW_MAJOR ? x->shape.dims[1] : nntc_shape_product(&x->shape, 2, x->shape.rank);
}

/* The range counts the columns of all samples, so that threads share even a single one. */
static void relayout_columns(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const nntc_tensor *x = call->in[0];
  const int64_t rows = rows_to_transpose(x), columns = nntc_shape_product(&x->shape, 1, x->shape.rank) / rows;
  const size_t bytes = x->dtype->block_bytes;
  for (int64_t count; begin < end; begin += count) {
    const int64_t column = begin % columns;
    const void *from = (const char *)x->data + (size_t)((begin - column) * rows + column) * bytes;
    void *to = (char *)call->out[0]->data + (size_t)(begin * rows) * bytes;
    count = nntc_min(columns - column, end - begin);
    if (bytes == sizeof(float)) {
      call->device->kernels->transpose(to, rows, from, columns, rows, count);
    } else {
      nntc_transpose_codes(to, from, bytes, columns, rows, count);
    }
  }
}

static void relayout_run(const nntc_call *call) {
  const int64_t rows = rows_to_transpose(call->in[0]);
  nntc_threads_split(call->device->threads, nntc_tensor_elements(call->in[0]) / rows, 4 * rows, relayout_columns, call);
}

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

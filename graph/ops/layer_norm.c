/* Layer normalization, and its uncentered kind. A row is as long as gamma. */
#include "graph/ops/ops.h"
#include "graph/ops/parallel_reduction.h"

enum { X, GAMMA, BETA, DY };

static nntc_row_normalization normalization_of(const nntc_call *call) {
  nntc_row_normalization by = *(const nntc_row_normalization *)call->params;
  by.gamma = call->in[GAMMA]->data;
  by.beta = call->in[BETA]->data;
  return by;
}

static nntc_status gradient_infer(const nntc_call *call, nntc_tensor *out) {
  out[GAMMA] = out[BETA] = nntc_float_tensor(call->in[GAMMA]->shape);
  return NNTC_OK;
}

static size_t gradient_scratch_bytes(const nntc_call *call) {
  const nntc_reduction r = nntc_reduction_of(call, normalization_of(call).columns, 2);
  return nntc_reduction_scratch_bytes(&r, 0);
}

static void gradient_task(const void *job, int64_t task, int slot) {
  const nntc_reduction *r = job;
  const nntc_call *call = r->call;
  const nntc_row_normalization by = normalization_of(call);
  const nntc_range rows = nntc_reduction_rows(r, task);
  const int64_t at = rows.begin * r->columns;
  call->device->kernels->normalize_rows_gradient(&by, call->out[X]->data ? nntc_floats(call->out[X]) + at : NULL,
                                                 nntc_reduction_partial(r, task, 0), nntc_reduction_partial(r, task, 1),
                                                 nntc_floats(call->in[DY]) + at, nntc_floats(call->in[X]) + at,
                                                 nntc_length(rows));
}

static void gradient_run(const nntc_call *call) {
  const nntc_reduction r = nntc_reduction_of(call, normalization_of(call).columns, 2);
  nntc_threads_run(call->device->threads, r.tasks, gradient_task, &r);
  for (int64_t i = 0; i < r.columns; i++) {
    nntc_floats(call->out[GAMMA])[i] = (float)nntc_reduction_total(&r, 0, i);
    nntc_floats(call->out[BETA])[i] = (float)nntc_reduction_total(&r, 1, i);
  }
}

static const nntc_op_type layer_norm_gradient_op = {
    .name = "layer_norm_gradient",
    .compressible_inputs = NNTC_OPERAND(X),
    .params_size = sizeof(nntc_row_normalization),
    .infer = gradient_infer,
    .scratch_bytes = gradient_scratch_bytes,
    .run = gradient_run,
    .in_place = NNTC_OPERAND(X) | NNTC_OPERAND(DY),
    .optional_outputs = NNTC_OPERAND(X),
};

static void layer_norm_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  const nntc_op back = nntc_emit_op(
      g, (nntc_op){&layer_norm_gradient_op, {op->in[X], op->in[GAMMA], [DY] = dy[0]}, .params = op->params});
  for (int i = X; i <= BETA; i++) dx[i] = back.out[i];
}

static void layer_norm_rows(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const nntc_row_normalization by = normalization_of(call);
  call->device->kernels->normalize_rows(&by, nntc_floats(call->out[0]) + begin * by.columns,
                                        nntc_floats(call->in[X]) + begin * by.columns, end - begin);
}

static void layer_norm_run(const nntc_call *call) {
  const int64_t columns = normalization_of(call).columns;
  nntc_threads_split(call->device->threads, nntc_tensor_elements(call->in[X]) / columns, 4 * columns, layer_norm_rows,
                     call);
}

/* Each run of elements that is normalized together must lie within one sample. */
static bool layer_norm_batch(nntc_batch_query *q) {
  const nntc_batch_dim dim = q->in[X];
  const nntc_shape *shape = &q->call->in[X]->shape;
  q->out[0] = dim;
  if (!nntc_holds_batch(dim)) return true;
  const int64_t per_sample = dim.repeat * nntc_shape_product(shape, dim.axis + 1, shape->rank);
  return per_sample % nntc_tensor_elements(q->call->in[GAMMA]) == 0;
}

static const nntc_op_type layer_norm = {
    .name = "layer_norm",
    .params_size = sizeof(nntc_row_normalization),
    .gradient = layer_norm_gradient,
    .run = layer_norm_run,
    .in_place = NNTC_OPERAND(X),
    .batch = {layer_norm_batch, .shared = NNTC_OPERAND(GAMMA) | NNTC_OPERAND(BETA)},
};

nntc_value nntc_layer_norm(nntc_graph *g, nntc_value x, nntc_value gamma, nntc_value beta, double epsilon,
                           bool centered) {
  const nntc_row_normalization by = {nntc_tensor_elements(nntc_tensor_of(g, gamma)), .epsilon = (float)epsilon,
                                     .centered = centered};
  return NNTC_EMIT(g, &layer_norm, .in = {x, gamma, beta}, .params = &by);
}

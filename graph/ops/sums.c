/* The sums behind bias gradients, regularizers and gradient norms. */
#include "graph/ops/ops.h"
#include "graph/ops/parallel_reduction.h"

static nntc_status channel_infer(const nntc_call *call, nntc_tensor *out) {
  out[0].shape = NNTC_SHAPE(call->in[0]->shape.dims[1]);
  return NNTC_OK;
}

static nntc_status column_infer(const nntc_call *call, nntc_tensor *out) {
  out[0].shape = NNTC_SHAPE(nntc_shape_last(&call->in[0]->shape));
  return NNTC_OK;
}

static nntc_reduction sum_reduction(const nntc_call *call) {
  return nntc_reduction_of(call, call->out[0]->shape.dims[0], 1);
}

static size_t sum_scratch_bytes(const nntc_call *call) {
  const nntc_reduction reduction = sum_reduction(call);
  return nntc_reduction_scratch_bytes(&reduction, 0);
}

static void sum_task(const void *job, int64_t task, int slot) {
  const nntc_reduction *r = job;
  const nntc_range rows = nntc_reduction_rows(r, task);
  r->call->device->kernels->column_sums(nntc_reduction_partial(r, task, 0),
                                        nntc_floats(r->call->in[0]) + rows.begin * r->columns, nntc_length(rows),
                                        r->columns);
}

static void sum_run(const nntc_call *call) {
  const nntc_reduction r = sum_reduction(call);
  nntc_threads_run(call->device->threads, r.tasks, sum_task, &r);
  for (int64_t i = 0; i < r.columns; i++) nntc_floats(call->out[0])[i] = (float)nntc_reduction_total(&r, 0, i);
}

static const nntc_op_type sum_by_channel = {
    .name = "sum_by_channel",
    .infer = channel_infer,
    .scratch_bytes = sum_scratch_bytes,
    .run = sum_run,
    .layout = NNTC_NEEDS_CHANNELS_LAST,
};

static const nntc_op_type sum_by_column = {
    .name = "sum_by_column", .infer = column_infer, .scratch_bytes = sum_scratch_bytes, .run = sum_run};

nntc_value nntc_sum_by_channel(nntc_graph *g, nntc_value x) { return NNTC_EMIT(g, &sum_by_channel, .in = {x}); }
nntc_value nntc_sum_by_column(nntc_graph *g, nntc_value x) { return NNTC_EMIT(g, &sum_by_column, .in = {x}); }

static nntc_status squares_infer(const nntc_call *call, nntc_tensor *out) {
  out[0].shape = (nntc_shape){0};
  return NNTC_OK;
}

static int64_t squares_tasks(const nntc_call *call) {
  return nntc_tasks_for(call->device->thread_count, nntc_tensor_elements(call->in[0]));
}

static size_t squares_scratch_bytes(const nntc_call *call) { return (size_t)squares_tasks(call) * sizeof(double); }

static void squares_task(const void *job, int64_t task, int slot) {
  const nntc_call *call = job;
  const nntc_range range = nntc_share(nntc_tensor_elements(call->in[0]), 1, task, squares_tasks(call));
  ((double *)call->scratch)[task] =
      call->device->kernels->squared_distance(nntc_floats(call->in[0]) + range.begin, NULL, nntc_length(range));
}

static void squares_run(const nntc_call *call) {
  const int64_t tasks = squares_tasks(call);
  nntc_threads_run(call->device->threads, tasks, squares_task, call);
  double total = 0;
  for (int64_t task = 0; task < tasks; task++) total += ((const double *)call->scratch)[task];
  *nntc_floats(call->out[0]) = (float)(total * *(const double *)call->params);
}

static const nntc_op_type sum_of_squares = {
    .name = "sum_of_squares",
    .params_size = sizeof(double),
    .infer = squares_infer,
    .scratch_bytes = squares_scratch_bytes,
    .run = squares_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .stops_gradient = true,
    .batch = {nntc_batch_unaffected, .shared = NNTC_ALL_OPERANDS},
};

nntc_value nntc_sum_of_squares(nntc_graph *g, nntc_value x, double factor) {
  return NNTC_EMIT(g, &sum_of_squares, .in = {nntc_decoded(g, x)}, .params = &factor);
}

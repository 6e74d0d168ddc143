/* One matrix product for each index of the leading axes. */
#include "graph/ops/ops.h"
#include "tensor/kernels/gemm.h"

typedef struct {
  bool transposes[2];
} matmul_params;

/* Side 0 is an operand's rows and side 1 its columns, as the product sees it. */
static int64_t side_of(const nntc_call *call, int operand, int side) {
  const nntc_shape *shape = &call->in[operand]->shape;
  return shape->dims[shape->rank - 2 + (side ^ ((const matmul_params *)call->params)->transposes[operand])];
}

static nntc_matrix matrix_of(const nntc_call *call, int operand) {
  const nntc_raw_tensor *tensor = call->in[operand];
  const nntc_matrix matrix = {tensor->data, nntc_shape_last(&tensor->shape), 1};
  return ((const matmul_params *)call->params)->transposes[operand] ? nntc_transposed(matrix) : matrix;
}

static nntc_status matmul_infer(const nntc_call *call, nntc_raw_tensor *out) {
  const nntc_shape *a = &call->in[0]->shape, *b = &call->in[1]->shape;
  bool fits = a->rank == b->rank && side_of(call, 0, 1) == side_of(call, 1, 0);
  for (int axis = 0; axis < a->rank - 2; axis++) fits &= a->dims[axis] == b->dims[axis];
  out[0].shape.dims[a->rank - 2] = side_of(call, 0, 0);
  out[0].shape.dims[a->rank - 1] = side_of(call, 1, 1);
  if (fits) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_MODEL, "cannot multiply matrices of shape %s by those of shape %s",
                   nntc_shape_format(a).text, nntc_shape_format(b).text);
}

/* With enough products each thread takes whole ones; otherwise they all share each. */
typedef struct {
  nntc_gemm first;
  nntc_device alone;
  const nntc_device *device;
  int64_t products, tasks;
  size_t slot_bytes;
  char *scratch;
} matmul_job;

static matmul_job job_of(const nntc_call *call) {
  matmul_job job = {.first = {side_of(call, 0, 0), side_of(call, 1, 1), side_of(call, 0, 1), matrix_of(call, 0),
                              matrix_of(call, 1), .c = call->out[0]->data},
                    .alone = *call->device,
                    .device = call->device,
                    .products = nntc_shape_product(&call->in[0]->shape, 0, call->in[0]->shape.rank - 2),
                    .tasks = 1,
                    .scratch = call->scratch};
  job.alone.thread_count = 1;
  job.alone.threads = NULL;
  job.slot_bytes = nntc_align(nntc_gemm_scratch_bytes(&job.alone, &job.first), NNTC_VECTOR_ALIGNMENT);
  return job;
}

static size_t matmul_scratch_bytes(const nntc_call *call) {
  const matmul_job job = job_of(call);
  return nntc_max_bytes(job.slot_bytes * (size_t)call->device->thread_count,
                        nntc_gemm_scratch_bytes(call->device, &job.first));
}

static double matmul_flop(const nntc_call *call) {
  return 2 * (double)nntc_tensor_elements(call->out[0]) * (double)side_of(call, 0, 1);
}

static void matmul_task(const void *context, int64_t task, int slot) {
  const matmul_job *job = context;
  const nntc_range products = nntc_share(job->products, 1, task, job->tasks);
  for (int64_t i = products.begin; i < products.end; i++) {
    nntc_gemm gemm = job->first;
    gemm.a.data += i * gemm.rows * gemm.depth;
    gemm.b.data += i * gemm.depth * gemm.columns;
    gemm.c += i * gemm.rows * gemm.columns;
    nntc_gemm_run(job->device, &gemm, job->scratch + (size_t)slot * job->slot_bytes);
  }
}

static void matmul_run(const nntc_call *call) {
  matmul_job job = job_of(call);
  if (job.products >= call->device->thread_count) {
    const int64_t work = nntc_product_work(job.products * job.first.rows, job.first.columns, job.first.depth);
    job.tasks = nntc_min(nntc_tasks_for(call->device->thread_count, work), job.products);
    job.device = &job.alone;
  }
  nntc_threads_run(call->device->threads, job.tasks, matmul_task, &job);
}

static void matmul_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  const bool *turned = ((const matmul_params *)op->params)->transposes;
  const nntc_value a = op->in[0], b = op->in[1];
  dx[0] =
      turned[0] ? nntc_batch_matmul(g, b, turned[1], dy[0], true) : nntc_batch_matmul(g, dy[0], false, b, !turned[1]);
  dx[1] =
      turned[1] ? nntc_batch_matmul(g, dy[0], true, a, turned[0]) : nntc_batch_matmul(g, a, !turned[0], dy[0], false);
}

/* The batch may lie along a leading axis, the rows of the left operand or the columns of the right one. */
static bool matmul_batch(nntc_batch_query *q) {
  const matmul_params *p = q->call->params;
  const int leading = q->call->out[0]->shape.rank - 2;
  for (int operand = 0; operand < 2; operand++) {
    const nntc_batch_dim dim = q->in[operand];
    if (!nntc_holds_batch(dim) || dim.axis < leading) continue;
    const int side = (dim.axis - leading) ^ p->transposes[operand];
    q->out[0] = nntc_batch_on_axis(leading + side, dim.repeat);
    return side == operand && !nntc_holds_batch(q->in[1 - operand]);
  }
  return nntc_batch_elementwise(q);
}

static const nntc_op_type matmul = {
    .name = "matmul",
    .bears_rounding = NNTC_OPERAND(0) | NNTC_OPERAND(1),
    .params_size = sizeof(matmul_params),
    .infer = matmul_infer,
    .gradient = matmul_gradient,
    .scratch_bytes = matmul_scratch_bytes,
    .flop = matmul_flop,
    .run = matmul_run,
    .batch = {matmul_batch},
};

nntc_value nntc_batch_matmul(nntc_graph *g, nntc_value a, bool transpose_a, nntc_value b, bool transpose_b) {
  return NNTC_EMIT(g, &matmul, .in = {a, b}, .params = &(matmul_params){{transpose_a, transpose_b}});
}

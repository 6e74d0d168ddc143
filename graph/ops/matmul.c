/* One matrix product for each index of the leading axes. */
#include "graph/ops/ops.h"
#include "graph/ops/strided.h"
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
  const nntc_tensor *tensor = call->in[operand];
  const nntc_matrix matrix = {tensor->data, nntc_shape_last(&tensor->shape), 1};
  return ((const matmul_params *)call->params)->transposes[operand] ? nntc_transposed(matrix) : matrix;
}

static nntc_status matmul_infer(const nntc_call *call, nntc_tensor *out) {
  const nntc_shape *a = &call->in[0]->shape, *b = &call->in[1]->shape;
  NNTC_TRY(nntc_infer_broadcast_shape(call, 2, out));
  out[0].shape.dims[a->rank - 2] = side_of(call, 0, 0);
  out[0].shape.dims[a->rank - 1] = side_of(call, 1, 1);
  if (side_of(call, 0, 1) == side_of(call, 1, 0)) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_MODEL, "cannot multiply matrices of shape %s by those of shape %s",
                   nntc_shape_format(a).text, nntc_shape_format(b).text);
}

/* With enough products each thread takes whole ones; otherwise they all share each. */
typedef struct {
  nntc_gemm first;
  nntc_device single_threaded;
  const nntc_device *device;
  int64_t products, tasks;
  size_t slot_bytes;
  char *scratch;
  const nntc_call *call;
} matmul_job;

static matmul_job job_of(const nntc_call *call) {
  matmul_job job = {.first = {side_of(call, 0, 0), side_of(call, 1, 1), side_of(call, 0, 1), matrix_of(call, 0),
                              matrix_of(call, 1), .c = call->out[0]->data},
                    .single_threaded = *call->device,
                    .device = call->device,
                    .products = nntc_shape_product(&call->out[0]->shape, 0, call->out[0]->shape.rank - 2),
                    .tasks = 1,
                    .scratch = call->scratch,
                    .call = call};
  job.single_threaded.thread_count = 1;
  job.single_threaded.threads = NULL;
  job.slot_bytes = nntc_align(nntc_gemm_scratch_bytes(&job.single_threaded, &job.first), NNTC_VECTOR_ALIGNMENT);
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

/* Which of an operand's matrices a product reads. */
static int64_t matrix_index(const matmul_job *job, int operand, int64_t product) {
  const nntc_shape *full = &job->call->out[0]->shape, *own = &job->call->in[operand]->shape;
  if (nntc_shape_product(own, 0, own->rank - 2) == job->products) return product;
  return nntc_broadcast_index(full, own, full->rank - 2, product);
}

static void matmul_task(const void *context, int64_t task, int slot) {
  const matmul_job *job = context;
  const nntc_range products = nntc_share(job->products, 1, task, job->tasks);
  for (int64_t i = products.begin; i < products.end; i++) {
    nntc_gemm gemm = job->first;
    gemm.a.data += matrix_index(job, 0, i) * gemm.rows * gemm.depth;
    gemm.b.data += matrix_index(job, 1, i) * gemm.depth * gemm.columns;
    gemm.c += i * gemm.rows * gemm.columns;
    nntc_gemm_run(job->device, &gemm, job->scratch + (size_t)slot * job->slot_bytes);
  }
}

static void matmul_run(const nntc_call *call) {
  matmul_job job = job_of(call);
  if (job.products >= call->device->thread_count) {
    const int64_t work = nntc_product_work(job.products * job.first.rows, job.first.columns, job.first.depth);
    job.tasks = nntc_min(nntc_tasks_for(call->device->thread_count, work), job.products);
    job.device = &job.single_threaded;
  }
  nntc_threads_run(call->device->threads, job.tasks, matmul_task, &job);
}

static void matmul_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  const bool *transposed = ((const matmul_params *)op->params)->transposes;
  const nntc_value a = op->in[0], b = op->in[1];
  dx[0] = transposed[0] ? nntc_batch_matmul(g, b, transposed[1], dy[0], true)
                        : nntc_batch_matmul(g, dy[0], false, b, !transposed[1]);
  dx[1] = transposed[1] ? nntc_batch_matmul(g, dy[0], true, a, transposed[0])
                        : nntc_batch_matmul(g, a, !transposed[0], dy[0], false);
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
    .compressible_inputs = NNTC_OPERAND(0) | NNTC_OPERAND(1),
    .params_size = sizeof(matmul_params),
    .infer = matmul_infer,
    .gradient = matmul_gradient,
    .scratch_bytes = matmul_scratch_bytes,
    .flop = matmul_flop,
    .run = matmul_run,
    .batch = {matmul_batch},
    .broadcasts = true,
    .core_axes = 2,
};

const bool *nntc_matmul_transposes_of(const nntc_op *op) {
  return op->type == &matmul ? ((const matmul_params *)op->params)->transposes : NULL;
}

static int64_t count_matrices(const nntc_shape *shape) { return nntc_shape_product(shape, 0, shape->rank - 2); }

/* Where one matrix on the right serves all, a single tall product is faster, and so is that matrix's gradient. */
static nntc_value multiply_matrices(nntc_graph *g, nntc_value a, nntc_value b, matmul_params params) {
  const nntc_shape left = nntc_shape_of(g, a), right = nntc_shape_of(g, b);
  if (params.transposes[0] || count_matrices(&left) == 1 || count_matrices(&right) > 1) {
    nntc_value operands[] = {a, b};
    nntc_broadcast_together(g, operands, 2, 2);
    return NNTC_EMIT(g, &matmul, .in = {operands[0], operands[1]}, .params = &params);
  }
  a = nntc_reshape(g, a, NNTC_SHAPE(nntc_shape_product(&left, 0, left.rank - 1), nntc_shape_last(&left)));
  b = nntc_reshape(g, b, NNTC_SHAPE(right.dims[right.rank - 2], nntc_shape_last(&right)));
  const nntc_value tall = NNTC_EMIT(g, &matmul, .in = {a, b}, .params = &params);
  nntc_shape result = nntc_shape_with_rank(&left, right.rank);
  result.dims[result.rank - 1] = nntc_shape_last(&nntc_tensor_of(g, tall)->shape);
  return nntc_reshape(g, tall, result);
}

nntc_value nntc_batch_matmul(nntc_graph *g, nntc_value a, bool transpose_a, nntc_value b, bool transpose_b) {
  if (!nntc_require_axis(g, a, 0) || !nntc_require_axis(g, b, 0)) return 0;
  const nntc_shape left = nntc_shape_of(g, a), right = nntc_shape_of(g, b);
  if (left.rank == 1) a = nntc_reshape(g, a, NNTC_SHAPE(1, left.dims[0]));
  if (right.rank == 1) b = nntc_reshape(g, b, NNTC_SHAPE(right.dims[0], 1));
  const matmul_params params = {{transpose_a && left.rank > 1, transpose_b && right.rank > 1}};
  const nntc_value y = multiply_matrices(g, a, b, params);

  const nntc_shape product = nntc_shape_of(g, y);
  nntc_shape result = product;
  result.rank -= 2;
  if (left.rank > 1) result.dims[result.rank++] = product.dims[product.rank - 2];
  if (right.rank > 1) result.dims[result.rank++] = product.dims[product.rank - 1];
  return nntc_reshape(g, y, result);
}

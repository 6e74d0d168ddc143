/* Max pooling that has changed places with the batch normalization before it. Normalizing keeps or reverses the order
 * within a channel, as gamma's sign says, so the same cells win, and only they need to be normalized.
 *
 * That normalization then treats the statistics as constants, and the gradient here adds how they depend on x. */
#include "graph/ops/ops.h"
#include "graph/ops/parallel_reduction.h"

typedef struct {
  nntc_pooling pooling;
  double epsilon;
} pool_params;

/* The gradient op has dy in place of x, and goes on from there. */
enum { X, GAMMA, MEAN, VARIANCE };
enum { DY, ARGMAX, POOLED = VARIANCE + 1, UNPOOLED };

typedef struct {
  const nntc_call *call;
  nntc_pooling pooling;
  nntc_normalization by; /* The gradient that reaches each element through the statistics. */
} pool_job;

static pool_job job_of(const nntc_call *call) { return (pool_job){call, ((const pool_params *)call->params)->pooling}; }

static void split_samples(const pool_job *job, nntc_range_fn *run) {
  const int64_t work = 3 * nntc_window_in_pixels(&job->pooling.window) * job->pooling.channels;
  nntc_threads_split(job->call->device->threads, job->call->in[X]->shape.dims[0], work, run, job);
}

static size_t gradient_scratch_bytes(const nntc_call *call) {
  const nntc_reduction r = nntc_reduction_of(call, job_of(call).pooling.channels, 2);
  return nntc_reduction_scratch_bytes(&r, 2);
}

static void gradient_samples(const void *context, int64_t begin, int64_t end) {
  const pool_job *job = context;
  const nntc_call *call = job->call;
  for (int64_t i = begin; i < end; i++) {
    float *dx = nntc_sample_of(call->out[0], i);
    call->device->kernels->normalize(&job->by, dx, nntc_sample_of(call->in[UNPOOLED], i),
                                     nntc_window_in_pixels(&job->pooling.window));
    call->device->kernels->pool_gradient(&job->pooling, dx, nntc_sample_of(call->in[DY], i),
                                         nntc_sample_of(call->in[ARGMAX], i));
  }
}

/* Each argmax gets its dy, and every element loses the mean of that gradient and its projection onto x - mean. */
static void gradient_run(const nntc_call *call) {
  pool_job job = job_of(call);
  const int64_t channels = job.pooling.channels, cells = nntc_tensor_elements(call->in[UNPOOLED]) / channels;
  const double epsilon = ((const pool_params *)call->params)->epsilon;
  const float *mean = call->in[MEAN]->data, *variance = call->in[VARIANCE]->data;
  const nntc_reduction r = nntc_reduction_of(call, channels, 2);
  const nntc_normalization centering = {channels, mean, mean, mean}; /* Without a ReLU, only the first counts. */
  nntc_reduce_normalized(&r, &centering, call->in[DY]->data, call->in[POOLED]->data);

  float *coefficient = nntc_reduction_partial(&r, r.tasks, 0);
  float *offset = nntc_reduction_partial(&r, r.tasks, 1);
  for (int64_t c = 0; c < channels; c++) {
    offset[c] = (float)(-nntc_reduction_total(&r, 0, c) / (double)cells);
    coefficient[c] = (float)(-nntc_reduction_total(&r, 1, c) / (double)cells / (variance[c] + epsilon));
  }
  job.by = (nntc_normalization){channels, mean, coefficient, offset};
  job.pooling.accumulate = true;
  split_samples(&job, gradient_samples);
}

static nntc_status gradient_infer(const nntc_call *call, nntc_tensor *out) {
  out[0].shape = call->in[UNPOOLED]->shape;
  return NNTC_OK;
}

static const nntc_op_type gradient_op = {
    .name = "pool_before_norm_gradient",
    .params_size = sizeof(pool_params),
    .infer = gradient_infer,
    .scratch_bytes = gradient_scratch_bytes,
    .run = gradient_run,
    .layout = NNTC_NEEDS_CHANNELS_LAST,
    .in_place = NNTC_OPERAND(UNPOOLED),
    .compressible_inputs = NNTC_OPERAND(POOLED) | NNTC_OPERAND(UNPOOLED),
    .dtypes = {[ARGMAX] = NNTC_TAKES_WEIGHT},
};

static void gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  dx[X] = NNTC_EMIT(g, &gradient_op, .in = {dy[0], op->out[1], op->in[MEAN], op->in[VARIANCE], op->out[0], op->in[X]},
                    .params = op->params);
}

static size_t scratch_bytes(const nntc_call *call) { return nntc_tensor_bytes(call->in[GAMMA]); }

static void pool_samples(const void *context, int64_t begin, int64_t end) {
  const pool_job *job = context;
  const nntc_call *call = job->call;
  for (int64_t i = begin; i < end; i++) {
    call->device->kernels->max_pool(&job->pooling, nntc_sample_of(call->out[0], i), nntc_sample_of(call->out[1], i),
                                    nntc_sample_of(call->in[X], i));
  }
}

static void run(const nntc_call *call) {
  pool_job job = job_of(call);
  const float *gamma = call->in[GAMMA]->data;
  float *signs = call->scratch;
  for (int64_t c = 0; c < job.pooling.channels; c++) signs[c] = (float)((gamma[c] > 0) - (gamma[c] < 0));
  job.pooling.signs = signs;
  split_samples(&job, pool_samples);
}

static const nntc_op_type pool_before_norm = {
    .name = "pool_before_norm",
    .params_size = sizeof(pool_params),
    .infer = nntc_max_pool_infer,
    .gradient = gradient,
    .scratch_bytes = scratch_bytes,
    .run = run,
    .layout = NNTC_NEEDS_CHANNELS_LAST,
    .optional_outputs = NNTC_OPERAND(1),
    .batch = {nntc_batch_first_axis, .shared = NNTC_ALL_BUT(X)},
};

nntc_value nntc_pool_before_norm(nntc_graph *g, nntc_value x, const nntc_pooling *pooling, nntc_statistics statistics,
                                 nntc_value gamma, double epsilon) {
  return NNTC_EMIT(g, &pool_before_norm, .in = {x, gamma, statistics.mean, statistics.variance},
                   .params = &(pool_params){*pooling, epsilon});
}

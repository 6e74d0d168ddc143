/* The ops that write state. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "graph/ops/ops.h"
#include "tensor/dtypes/moments.h"

typedef struct {
  double max_norm, decay, momentum;
  nntc_adam_settings adam;
  size_t parameter;
  double rate_factor;
} update_params;

enum { WEIGHT, FIRST_MOMENT, SECOND_MOMENT, GRADIENT, SQUARED_NORM, ROW_INDICES };

typedef struct {
  const nntc_call *call;
  nntc_update_step step;
} update_job;

static double rate_of(const nntc_call *call) {
  const double factor = ((const update_params *)call->params)->rate_factor;
  return call->step->learning_rate * (factor > 0 ? factor : 1);
}

static update_job prepare_job(const nntc_call *call) {
  const update_params *p = call->params;
  const float *squared_norm = call->in[SQUARED_NORM]->data;
  const double clip = squared_norm ? fmin(p->max_norm / (sqrt((double)*squared_norm) + 1e-6), 1) : 1;
  return (update_job){call,
                      {.clip = (float)clip,
                       .decay = (float)p->decay,
                       .learning_rate = (float)rate_of(call),
                       .momentum = (float)p->momentum}};
}

/* Whether an earlier update of this step has failed. The step then changes nothing more. */
static bool has_failed(const nntc_call *call) { return call->step->not_finite && *call->step->not_finite; }

static void record_overflow(const nntc_call *call, bool is_finite) {
  const update_params *p = call->params;
  if (!is_finite && call->step->not_finite) __atomic_store_n(call->step->not_finite, &p->parameter, __ATOMIC_RELAXED);
}

static float *part_of(const update_job *job, int operand, int64_t begin) {
  float *data = job->call->in[operand]->data;
  return data ? data + begin : NULL;
}

static void sgd_range(const void *context, int64_t begin, int64_t end) {
  const update_job *job = context;
  record_overflow(job->call, job->call->device->kernels->sgd(&job->step, part_of(job, WEIGHT, begin),
                                                             part_of(job, FIRST_MOMENT, begin),
                                                             part_of(job, GRADIENT, begin), end - begin));
}

static void sgd_run(const nntc_call *call) {
  if (has_failed(call)) return;
  const update_job job = prepare_job(call);
  nntc_threads_split(call->device->threads, nntc_tensor_elements(call->in[WEIGHT]), 3, sgd_range, &job);
}

static void adam_range(const void *context, int64_t begin, int64_t end) {
  const update_job *job = context;
  record_overflow(job->call, job->call->device->kernels->adam(
                                 &job->step, part_of(job, WEIGHT, begin), part_of(job, FIRST_MOMENT, begin),
                                 part_of(job, SECOND_MOMENT, begin), part_of(job, GRADIENT, begin), end - begin));
}

/* Updates moments that are held in a compressed dtype, by decoding a block at a time. */
static void adam_blocks(const void *context, int64_t begin, int64_t end) {
  const update_job *job = context;
  const nntc_call *call = job->call;
  const nntc_dtype *dtype = call->in[FIRST_MOMENT]->dtype;
  const uint64_t key = nntc_step_key(call->step, 0);
  for (int64_t first = begin * NNTC_MOMENT_BLOCK; first < end * NNTC_MOMENT_BLOCK; first += NNTC_MOMENT_BLOCK) {
    const int64_t count = nntc_min(nntc_tensor_elements(call->in[WEIGHT]) - first, NNTC_MOMENT_BLOCK);
    float moments[2][NNTC_MOMENT_BLOCK];
    if (count < NNTC_MOMENT_BLOCK) memset(moments, 0, sizeof moments);
    for (int i = 0; i < 2; i++) nntc_dtype_read(dtype, call->in[FIRST_MOMENT + i]->data, first, count, moments[i]);
    record_overflow(call, call->device->kernels->adam(&job->step, part_of(job, WEIGHT, first), moments[0], moments[1],
                                                      part_of(job, GRADIENT, first), count));
    const uint64_t bits = nntc_random_bits(key, (uint64_t)first);
    for (int i = 0; i < 2; i++) {
      char *block = (char *)call->in[FIRST_MOMENT + i]->data + nntc_dtype_bytes(dtype, first);
      nntc_encode_moments(dtype, block, moments[i], count, bits >> 32 * i);
    }
  }
}

static void adam_rows(const void *context, int64_t begin, int64_t end) {
  const update_job *job = context;
  const nntc_call *call = job->call;
  const int64_t width = nntc_shape_last(&call->in[WEIGHT]->shape);
  const int32_t *indices = call->in[ROW_INDICES]->data;
  for (int64_t i = begin; i < end && indices[i] >= 0; i++) {
    const int64_t at = indices[i] * width;
    record_overflow(
        call, call->device->kernels->adam(&job->step, part_of(job, WEIGHT, at), part_of(job, FIRST_MOMENT, at),
                                          part_of(job, SECOND_MOMENT, at), part_of(job, GRADIENT, i * width), width));
  }
}

/* Both bias corrections fold into the rate. PyTorch's formula then differs only by a factor on epsilon. */
static void adam_run(const nntc_call *call) {
  if (has_failed(call)) return;
  const update_params *p = call->params;
  const nntc_adam_settings *adam = &p->adam;
  const int64_t missed = call->step->skipped_steps ? call->step->skipped_steps[p->parameter] : 0;
  const double rate = rate_of(call), steps = (double)(call->step->index - missed) + 1;
  const double second_correction = sqrt(1 - pow(adam->beta2, steps));
  update_job job = prepare_job(call);
  job.step.learning_rate = (float)(rate * second_correction / (1 - pow(adam->beta1, steps)));
  job.step.first_gain = (float)(1 - adam->beta1);
  job.step.beta2 = (float)adam->beta2;
  job.step.second_gain = (float)(1 - adam->beta2);
  job.step.epsilon = (float)fmax(adam->epsilon * (adam->torch_ref ? second_correction : 1), FLT_MIN);
  job.step.decay_factor = (float)(1 - rate * adam->weight_decay);
  const int64_t elements = nntc_tensor_elements(call->in[WEIGHT]);
  if (call->in[ROW_INDICES]->dtype) {
    nntc_threads_split(call->device->threads, nntc_tensor_elements(call->in[ROW_INDICES]),
                       8 * nntc_shape_last(&call->in[WEIGHT]->shape), adam_rows, &job);
  } else if (call->in[FIRST_MOMENT]->dtype == &nntc_dtype_fp32) {
    nntc_threads_split(call->device->threads, elements, 8, adam_range, &job);
  } else {
    nntc_threads_split(call->device->threads, nntc_ceil_div(elements, NNTC_MOMENT_BLOCK),
                       32 * (int64_t)NNTC_MOMENT_BLOCK, adam_blocks, &job);
  }
}

static const nntc_op_type sgd = {
    .name = "sgd",
    .params_size = sizeof(update_params),
    .run = sgd_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .updated_inputs = 2,
};

static const nntc_op_type adam = {
    .name = "adam",
    .params_size = sizeof(update_params),
    .run = adam_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .updated_inputs = 3,
    .dtypes = {[FIRST_MOMENT] = NNTC_TAKES_WEIGHT, [SECOND_MOMENT] = NNTC_TAKES_WEIGHT},
};

static const nntc_op_type sparse_adam = {
    .name = "sparse_adam",
    .params_size = sizeof(update_params),
    .run = adam_run,
    .updated_inputs = 3,
    .dtypes = {[ROW_INDICES] = NNTC_TAKES_INT32},
};

static void sparse_sgd_run(const nntc_call *call) {
  if (has_failed(call)) return;
  enum { INDICES = 1, ROWS };
  const nntc_update_step step = {.clip = 1, .learning_rate = (float)rate_of(call)};
  const int64_t width = nntc_shape_last(&call->in[WEIGHT]->shape);
  const int32_t *indices = call->in[INDICES]->data;
  for (int64_t i = 0, count = nntc_tensor_elements(call->in[INDICES]); i < count; i++) {
    float *row = nntc_floats(call->in[WEIGHT]) + indices[i] * width;
    record_overflow(call, call->device->kernels->sgd(&step, row, NULL, nntc_floats(call->in[ROWS]) + i * width, width));
  }
}

static const nntc_op_type sparse_sgd = {.name = "sparse_sgd",
                                        .dtypes = {[1] = NNTC_TAKES_INT32},
                                        .params_size = sizeof(update_params),
                                        .run = sparse_sgd_run,
                                        .updated_inputs = 1};

/* Momentum and decay move the unused rows too, and clipping needs their sums. */
void nntc_sgd_update(nntc_graph *g, const nntc_update *update, nntc_value velocity, double momentum) {
  const update_params params = {update->max_norm, update->decay, momentum, .parameter = update->parameter,
                                .rate_factor = update->rate_factor};
  if (update->sparse.rows && !velocity && update->decay == 0 && !update->squared_norm) {
    nntc_emit_op(
        g, (nntc_op){&sparse_sgd, {update->weight, update->sparse.indices, update->sparse.rows}, .params = &params});
    return;
  }
  nntc_emit_op(
      g, (nntc_op){&sgd, {update->weight, velocity, 0, update->gradient, update->squared_norm}, .params = &params});
}

void nntc_adam_update(nntc_graph *g, const nntc_update *update, nntc_value first, nntc_value second,
                      const nntc_adam_settings *settings) {
  const update_params params = {update->max_norm,
                                update->decay,
                                settings->beta1,
                                *settings,
                                .parameter = update->parameter,
                                .rate_factor = update->rate_factor};
  nntc_emit_op(g,
               (nntc_op){update->row_indices ? &sparse_adam : &adam,
                         {update->weight, first, second, update->gradient, update->squared_norm, update->row_indices},
                         .params = &params});
}

static void running_average_run(const nntc_call *call) {
  const double momentum = *(const double *)call->params;
  float *running = call->in[0]->data;
  const float *latest = call->in[1]->data;
  for (int64_t i = 0, count = nntc_tensor_elements(call->in[0]); i < count; i++) {
    running[i] = (float)(momentum * running[i] + (1 - momentum) * latest[i]);
  }
}

static const nntc_op_type running_average = {
    .name = "running_average",
    .params_size = sizeof(double),
    .run = running_average_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .updated_inputs = 1,
    .stops_gradient = true,
};

void nntc_running_average(nntc_graph *g, nntc_value running, nntc_value latest, double momentum) {
  nntc_emit_op(g, (nntc_op){&running_average, {running, latest}, .params = &momentum});
}

/* The ops that write state. */
#include <assert.h>
#include <float.h>
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "graph/ops/fused_update.h"
#include "graph/ops/ops.h"
#include "tensor/dtypes/moments.h"
#include "tensor/kernels/tiled_gemm.h"

typedef struct {
  double max_norm, decay, momentum;
  nntc_adam_settings adam;
  size_t parameter;
  double rate_factor;
} update_params;

/* With DY and X, the gradient is absent, and is computed from them as that of a dense layer's weight. */
enum { WEIGHT, FIRST_MOMENT, SECOND_MOMENT, GRADIENT, SQUARED_NORM, ROW_INDICES, DY, X };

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

static nntc_gemm gradient_product(const nntc_call *call) {
  const int64_t outputs = call->in[WEIGHT]->shape.dims[0], inputs = call->in[WEIGHT]->shape.dims[1];
  return (nntc_gemm){outputs, inputs, nntc_tensor_elements(call->in[X]) / inputs, .a = {call->in[DY]->data, 1, outputs},
                     .b = {call->in[X]->data, inputs, 1}};
}

static size_t fused_scratch_bytes(const nntc_call *call) {
  const nntc_gemm gemm = gradient_product(call);
  return nntc_tiled_gemm_scratch_bytes(call->device, &gemm);
}

static double fused_flop(const nntc_call *call) {
  return 2 * (double)nntc_tensor_elements(call->in[WEIGHT]) * (double)gradient_product(call).depth;
}

typedef struct {
  const update_job *job;
  nntc_result_fn *apply;
  int64_t unit;
} dense_job;

static void apply_to_range(const void *context, int64_t begin, int64_t end) {
  const dense_job *dense = context;
  const int64_t first = begin * dense->unit, elements = nntc_tensor_elements(dense->job->call->in[WEIGHT]);
  dense->apply(dense->job, first, part_of(dense->job, GRADIENT, first), nntc_min(end * dense->unit, elements) - first);
}

/* Applies the gradient to the whole weight, in runs that start at multiples of `unit`. `work` is that of one element.
 */
static void update_densely(const update_job *job, nntc_result_fn *apply, int64_t unit, int64_t work) {
  const nntc_call *call = job->call;
  if (call->in[X]->dtype) {
    const nntc_gemm gemm = gradient_product(call);
    nntc_tiled_gemm_run(call->device, &gemm, call->scratch, apply, job);
    return;
  }
  nntc_threads_split(call->device->threads, nntc_ceil_div(nntc_tensor_elements(call->in[WEIGHT]), unit), work * unit,
                     apply_to_range, &(dense_job){job, apply, unit});
}

static void apply_sgd(const void *context, int64_t first, const float *gradient, int64_t count) {
  const update_job *job = context;
  record_overflow(job->call, job->call->device->kernels->sgd(&job->step, part_of(job, WEIGHT, first),
                                                             part_of(job, FIRST_MOMENT, first), gradient, count));
}

static void sgd_run(const nntc_call *call) {
  if (has_failed(call)) return;
  const update_job job = prepare_job(call);
  update_densely(&job, apply_sgd, 1, 3);
}

static void apply_adam(const void *context, int64_t first, const float *gradient, int64_t count) {
  const update_job *job = context;
  record_overflow(job->call, job->call->device->kernels->adam(&job->step, part_of(job, WEIGHT, first),
                                                              part_of(job, FIRST_MOMENT, first),
                                                              part_of(job, SECOND_MOMENT, first), gradient, count));
}

/* Updates moments that are held in a compressed dtype, by decoding a block at a time. */
static void apply_adam_by_blocks(const void *context, int64_t begin, const float *gradient, int64_t elements) {
  const update_job *job = context;
  const nntc_call *call = job->call;
  const nntc_dtype *dtype = call->in[FIRST_MOMENT]->dtype;
  const uint64_t key = nntc_step_key(call->step, 0);
  for (int64_t done = 0; done < elements; done += NNTC_MOMENT_BLOCK) {
    const int64_t first = begin + done, count = nntc_min(elements - done, NNTC_MOMENT_BLOCK);
    float moments[2][NNTC_MOMENT_BLOCK];
    if (count < NNTC_MOMENT_BLOCK) memset(moments, 0, sizeof moments);
    for (int i = 0; i < 2; i++) nntc_dtype_read(dtype, call->in[FIRST_MOMENT + i]->data, first, count, moments[i]);
    record_overflow(call, call->device->kernels->adam(&job->step, part_of(job, WEIGHT, first), moments[0], moments[1],
                                                      gradient + done, count));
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
    apply_adam(job, indices[i] * width, part_of(job, GRADIENT, i * width), width);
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
  if (call->in[ROW_INDICES]->dtype) {
    nntc_threads_split(call->device->threads, nntc_tensor_elements(call->in[ROW_INDICES]),
                       8 * nntc_shape_last(&call->in[WEIGHT]->shape), adam_rows, &job);
  } else if (call->in[FIRST_MOMENT]->dtype == &nntc_dtype_fp32) {
    update_densely(&job, apply_adam, 1, 8);
  } else {
    update_densely(&job, apply_adam_by_blocks, NNTC_MOMENT_BLOCK, 32);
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

static const nntc_op_type fused_sgd = {
    .name = "linear_gradient_sgd",
    .compressible_inputs = NNTC_OPERAND(X),
    .params_size = sizeof(update_params),
    .scratch_bytes = fused_scratch_bytes,
    .flop = fused_flop,
    .run = sgd_run,
    .updated_inputs = 2,
};

static const nntc_op_type fused_adam = {
    .name = "linear_gradient_adam",
    .compressible_inputs = NNTC_OPERAND(X),
    .params_size = sizeof(update_params),
    .scratch_bytes = fused_scratch_bytes,
    .flop = fused_flop,
    .run = adam_run,
    .updated_inputs = 3,
    .dtypes = {[FIRST_MOMENT] = NNTC_TAKES_WEIGHT, [SECOND_MOMENT] = NNTC_TAKES_WEIGHT},
};

bool nntc_fuse_weight_gradient(const nntc_graph *g, nntc_op *update, const nntc_op *gradient) {
  static_assert(NNTC_TILED_GEMM_UNIT % NNTC_MOMENT_BLOCK == 0, "A tile must hold whole blocks of moments.");
  if (update->type != &sgd && update->type != &adam) return false;
  const bool has_blocks =
      update->type == &adam && nntc_tensor_of(g, update->in[FIRST_MOMENT])->dtype != &nntc_dtype_fp32;
  if (has_blocks && nntc_shape_of(g, update->in[WEIGHT]).dims[1] % NNTC_MOMENT_BLOCK) return false;
  update->type = update->type == &sgd ? &fused_sgd : &fused_adam;
  update->in[GRADIENT] = 0;
  update->in[DY] = gradient->in[0];
  update->in[X] = gradient->in[1];
  return true;
}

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

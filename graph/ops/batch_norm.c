/* Batch normalization. Measuring the batch and normalizing it are separate ops, so that the second serves running
 * statistics too, and neither writes any state. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "graph/ops/fused_conv.h"
#include "graph/ops/ops.h"
#include "graph/ops/parallel_reduction.h"
#include "graph/ops/running_statistics.h"
#include "tensor/float_loops.h"
#include "tensor/kernels/conv/fused.h"

typedef struct {
  double epsilon;
  bool batch_statistics;
  float ceiling; /* If it is not 0, the fused ReLU stops there. */
} norm_params;

/* The gradient ops extend the inputs of the forward op. */
enum { X, MEAN, VARIANCE, GAMMA, BETA, DY, GAMMA_GRADIENT, BETA_GRADIENT };

static int64_t channels_of(const nntc_call *call) { return call->in[X]->shape.dims[1]; }
static int64_t rows_of(const nntc_call *call) { return nntc_tensor_elements(call->in[X]) / channels_of(call); }

static nntc_status infer_two_by_channel(const nntc_call *call, nntc_tensor *out) {
  out[0] = out[1] = nntc_float_tensor(NNTC_SHAPE(channels_of(call)));
  return NNTC_OK;
}

/* Both reductions keep two vectors for each task, and the gradient's needs one more for the scale. */
static size_t reduction_scratch_bytes(const nntc_call *call) {
  const nntc_reduction r = nntc_reduction_of(call, channels_of(call), 2);
  return nntc_reduction_scratch_bytes(&r, 1);
}

static void statistics_task(const void *job, int64_t task, int slot) {
  const nntc_reduction *r = job;
  const nntc_range rows = nntc_reduction_rows(r, task);
  r->call->device->kernels->column_moments(nntc_reduction_partial(r, task, 0), nntc_reduction_partial(r, task, 1),
                                           nntc_floats(r->call->in[X]) + rows.begin * r->columns, nntc_length(rows),
                                           r->columns, 0);
}

static void statistics_run(const nntc_call *call) {
  const nntc_reduction r = nntc_reduction_of(call, channels_of(call), 2);
  nntc_threads_run(call->device->threads, r.tasks, statistics_task, &r);
  for (int64_t task = 0; task < r.tasks; task++) {
    nntc_merge_moments(call->out[0]->data, call->out[1]->data, nntc_reduction_partial(&r, task, 0),
                       nntc_reduction_partial(&r, task, 1), nntc_reduction_rows(&r, task), r.columns);
  }
}

static const nntc_op_type batch_statistics = {
    .name = "batch_statistics",
    .integer = {NNTC_INTEGER_TRAINING_ONLY},
    .infer = infer_two_by_channel,
    .scratch_bytes = reduction_scratch_bytes,
    .run = statistics_run,
    .layout = NNTC_NEEDS_CHANNELS_LAST,
    .stops_gradient = true,
};

nntc_statistics nntc_batch_statistics(nntc_graph *g, nntc_value x) {
  const nntc_op op = nntc_emit_op(g, (nntc_op){.type = &batch_statistics, .in = {x}});
  return (nntc_statistics){.mean = op.out[0], .variance = op.out[1], .of_this_batch = true};
}

typedef struct {
  double momentum, samples;
  size_t parameter;
  double correction;
} update_params;

/* The inputs are the running mean and variance and then the batch's. The results may replace the former. */
static void combine_statistics(const nntc_call *call, const nntc_average *average, float *new_mean,
                               float *new_variance) {
  const update_params *p = call->params;
  const bool pools = average->rule == NNTC_POOLED_STATISTICS;
  const double momentum = average->rule == NNTC_KEEP_STATISTICS ? 1 : p->momentum;
  const double kept = pools ? average->samples / (average->samples + p->samples) : momentum;
  const float *mean = call->in[0]->data, *variance = call->in[1]->data;
  const float *batch_mean = call->in[2]->data, *batch_variance = call->in[3]->data;
  for (int64_t c = 0, channels = nntc_tensor_elements(call->in[0]); c < channels; c++) {
    const double delta = (double)batch_mean[c] - mean[c];
    const double variance_of_means = pools ? kept * (1 - kept) * delta * delta : 0;
    const double latest = batch_variance[c] * (pools ? 1 : p->correction);
    new_variance[c] = (float)fmin(kept * variance[c] + (1 - kept) * latest + variance_of_means, FLT_MAX);
    new_mean[c] = (float)(kept * mean[c] + (1 - kept) * batch_mean[c]);
  }
}

static void update_run(const nntc_call *call) {
  const update_params *p = call->params;
  nntc_average *average = call->step->averages ? &call->step->averages[p->parameter] : &(nntc_average){0};
  if (average->rule == NNTC_KEEP_STATISTICS) return;
  combine_statistics(call, average, call->in[0]->data, call->in[1]->data);
  average->samples += p->samples;
}

static const nntc_op_type update_statistics = {
    .name = "update_statistics",
    .params_size = sizeof(update_params),
    .run = update_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .updated_inputs = 2,
    .stops_gradient = true,
};

void nntc_update_statistics(nntc_graph *g, nntc_statistics running, nntc_statistics batch, int64_t samples,
                            double momentum, double correction) {
  const update_params params = {momentum, (double)samples, g->values.items[running.mean].parameter, correction};
  nntc_emit_op(g, (nntc_op){.type = &update_statistics,
                            .in = {running.mean, running.variance, batch.mean, batch.variance},
                            .params = &params});
}

static nntc_status pooled_infer(const nntc_call *call, nntc_tensor *out) {
  out[0] = out[1] = nntc_float_tensor(call->in[2]->shape);
  return NNTC_OK;
}

static void pooled_run(const nntc_call *call) {
  const update_params *p = call->params;
  const nntc_average *average = call->step->averages ? &call->step->averages[p->parameter] : &(nntc_average){0};
  combine_statistics(call, average, call->out[0]->data, call->out[1]->data);
}

static const nntc_op_type pooled_statistics = {
    .name = "pooled_statistics",
    .integer = {NNTC_INTEGER_TRAINING_ONLY},
    .params_size = sizeof(update_params),
    .infer = pooled_infer,
    .run = pooled_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .stops_gradient = true,
};

nntc_statistics nntc_pooled_statistics(nntc_graph *g, nntc_statistics running, nntc_statistics batch, int64_t samples) {
  const update_params params = {0, (double)samples, g->values.items[running.mean].parameter, 1};
  const nntc_op op = nntc_emit_op(g, (nntc_op){.type = &pooled_statistics,
                                               .in = {running.mean, running.variance, batch.mean, batch.variance},
                                               .params = &params});
  return (nntc_statistics){.mean = op.out[0], .variance = op.out[1], .of_this_batch = true};
}

static float inverse_std(const nntc_call *call, int64_t channel) {
  const norm_params *p = call->params;
  return 1 / sqrtf(nntc_floats(call->in[VARIANCE])[channel] + (float)p->epsilon);
}

/* `scale` is room for a float for each channel. */
static nntc_normalization normalization_of(const nntc_call *call, float *scale) {
  const int64_t channels = nntc_tensor_elements(call->in[MEAN]);
  const norm_params *p = call->params;
  nntc_divide_by_std(scale, call->in[GAMMA]->data, call->in[VARIANCE]->data, channels, (float)p->epsilon);
  return (nntc_normalization){channels, call->in[MEAN]->data, scale, call->in[BETA]->data, call->relu, p->ceiling};
}

typedef struct {
  const nntc_call *call;
  nntc_normalization by;
  const float *coefficient, *offset; /* These are the terms of the input gradient. */
} norm_job;

static void weight_gradient_run(const nntc_call *call) {
  const nntc_reduction r = nntc_reduction_of(call, channels_of(call), 2);
  const nntc_normalization by = normalization_of(call, nntc_reduction_partial(&r, r.tasks, 0));
  nntc_reduce_normalized(&r, &by, call->in[DY]->data, call->in[X]->data);
  for (int64_t c = 0; c < r.columns; c++) {
    nntc_floats(call->out[0])[c] = (float)(nntc_reduction_total(&r, 1, c) * inverse_std(call, c));
    nntc_floats(call->out[1])[c] = (float)nntc_reduction_total(&r, 0, c);
  }
}

static const nntc_op_type weight_gradient = {
    .name = "batch_norm_weight_gradient",
    .compressible_inputs = NNTC_OPERAND(X),
    .params_size = sizeof(norm_params),
    .infer = infer_two_by_channel,
    .scratch_bytes = reduction_scratch_bytes,
    .run = weight_gradient_run,
    .layout = NNTC_NEEDS_CHANNELS_LAST,
};

static size_t input_gradient_scratch_bytes(const nntc_call *call) {
  return 3 * (size_t)channels_of(call) * sizeof(float);
}

static void input_gradient_rows(const void *context, int64_t begin, int64_t end) {
  const norm_job *job = context;
  const nntc_call *call = job->call;
  const int64_t at = begin * job->by.columns;
  call->device->kernels->normalize_gradient(&job->by, job->coefficient, job->offset, nntc_floats(call->out[0]) + at,
                                            nntc_floats(call->in[DY]) + at, nntc_floats(call->in[X]) + at, end - begin);
}

/* The batch's own statistics take out of dy its mean, and its part along the normalized x. */
static void derive_corrections(const nntc_call *call, int64_t rows, float *coefficient, float *offset) {
  const float *gamma_gradient = call->in[GAMMA_GRADIENT]->data, *beta_gradient = call->in[BETA_GRADIENT]->data;
  for (int64_t c = 0, channels = nntc_tensor_elements(call->in[MEAN]); c < channels; c++) {
    coefficient[c] = gamma_gradient ? -gamma_gradient[c] * inverse_std(call, c) / (float)rows : 0;
    offset[c] = beta_gradient ? -beta_gradient[c] / (float)rows : 0;
  }
}

static void input_gradient_run(const nntc_call *call) {
  const int64_t channels = channels_of(call), rows = rows_of(call);
  float *scale = call->scratch, *coefficient = scale + channels, *offset = coefficient + channels;
  derive_corrections(call, rows, coefficient, offset);
  const norm_job job = {call, normalization_of(call, scale), coefficient, offset};
  nntc_threads_split(call->device->threads, rows, 3 * channels, input_gradient_rows, &job);
}

static const nntc_op_type input_gradient = {
    .name = "batch_norm_input_gradient",
    .compressible_inputs = NNTC_OPERAND(X),
    .params_size = sizeof(norm_params),
    .scratch_bytes = input_gradient_scratch_bytes,
    .run = input_gradient_run,
    .layout = NNTC_NEEDS_CHANNELS_LAST,
    .in_place = NNTC_OPERAND(X) | NNTC_OPERAND(DY),
};

static void norm_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  nntc_op backward = *op;
  backward.in[DY] = dy[0];
  backward.type = &weight_gradient;
  const nntc_op sums = nntc_emit_op(g, backward);
  dx[GAMMA] = sums.out[0];
  dx[BETA] = sums.out[1];
  if (((const norm_params *)op->params)->batch_statistics) {
    backward.in[GAMMA_GRADIENT] = dx[GAMMA];
    backward.in[BETA_GRADIENT] = dx[BETA];
  }
  backward.type = &input_gradient;
  dx[X] = nntc_emit_op(g, backward).out[0];
}

static size_t norm_scratch_bytes(const nntc_call *call) { return (size_t)channels_of(call) * sizeof(float); }

static void norm_rows(const void *context, int64_t begin, int64_t end) {
  const norm_job *job = context;
  const nntc_call *call = job->call;
  const int64_t at = begin * job->by.columns;
  call->device->kernels->normalize(&job->by, nntc_floats(call->out[0]) + at, nntc_floats(call->in[X]) + at,
                                   end - begin);
}

static void norm_run(const nntc_call *call) {
  const norm_job job = {call, normalization_of(call, call->scratch)};
  nntc_threads_split(call->device->threads, rows_of(call), 2 * channels_of(call), norm_rows, &job);
}

static nntc_integer_rule norm_integer_rule(const void *params) {
  return (nntc_integer_rule){NNTC_INTEGER_NORMALIZE, .epsilon = ((const norm_params *)params)->epsilon};
}

static const nntc_op_type batch_norm = {
    .name = "batch_norm",
    .integer_for = norm_integer_rule,
    .params_size = sizeof(norm_params),
    .gradient = norm_gradient,
    .scratch_bytes = norm_scratch_bytes,
    .run = norm_run,
    .layout = NNTC_NEEDS_CHANNELS_LAST,
    .relu = NNTC_FUSES_RELU_AND_ITS_GRADIENT,
    .in_place = NNTC_OPERAND(X),
    .batch = {nntc_batch_first_axis, .shared = NNTC_ALL_BUT(X)},
};

nntc_value nntc_batch_norm(nntc_graph *g, nntc_value x, nntc_statistics statistics, nntc_value gamma, nntc_value beta,
                           double epsilon) {
  return NNTC_EMIT(g, &batch_norm, .in = {x, statistics.mean, statistics.variance, gamma, beta},
                   .params = &(norm_params){epsilon, statistics.of_this_batch});
}

bool nntc_fuse_bounded_relu(nntc_graph *g, nntc_op *op, float ceiling) {
  if (op->type != &batch_norm || op->relu) return false;
  norm_params *params = nntc_region_copy(g->persistent_region, op->params, sizeof *params);
  if (!params) return nntc_graph_set_status(g, NNTC_NO_MEMORY);
  params->ceiling = ceiling;
  op->params = params;
  op->relu = true;
  return true;
}

float nntc_batch_norm_ceiling(const nntc_op *op) {
  const float ceiling = ((const norm_params *)op->params)->ceiling;
  return ceiling != 0 ? ceiling : INFINITY;
}

bool nntc_op_normalizes_by_batch(const nntc_op *op) {
  return op->type == &batch_norm && ((const norm_params *)op->params)->batch_statistics;
}

nntc_norm_part nntc_norm_part_of(const nntc_op *op) {
  if (op->type == &batch_statistics) return NNTC_NORM_STATISTICS;
  const nntc_norm_part part = op->type == &batch_norm        ? NNTC_NORM_FORWARD
                              : op->type == &weight_gradient ? NNTC_NORM_WEIGHT_GRADIENT
                              : op->type == &input_gradient  ? NNTC_NORM_INPUT_GRADIENT
                                                             : NNTC_NORM_NONE;
  return part != NNTC_NORM_NONE && ((const norm_params *)op->params)->batch_statistics ? part : NNTC_NORM_NONE;
}

bool nntc_is_weight_gradient_of(const nntc_op *op, const nntc_op *norm) {
  return op->type == &weight_gradient && !memcmp(op->in, norm->in, (BETA + 1) * sizeof *op->in);
}

nntc_value nntc_norm_output_gradient(const nntc_op *gradient) { return gradient->in[DY]; }

/* The terms are these rows, with a float for each channel in each. The ReLU's ceiling follows them: 0 for no ReLU. */
enum { MEAN_ROW, SCALE_ROW, SHIFT_ROW, INVERSE_STD_ROW, COEFFICIENT_ROW, OFFSET_ROW, TERM_ROWS };

typedef struct {
  norm_params norm;
  int64_t rows;
} terms_params;

static nntc_status terms_infer(const nntc_call *call, nntc_tensor *out) {
  out[0].shape = NNTC_SHAPE(TERM_ROWS * nntc_tensor_elements(call->in[MEAN]) + 1);
  return NNTC_OK;
}

static void terms_run(const nntc_call *call) {
  const terms_params *p = call->params;
  const int64_t channels = nntc_tensor_elements(call->in[MEAN]);
  float *terms = call->out[0]->data;
  const nntc_normalization by = normalization_of(call, terms + SCALE_ROW * channels);
  memcpy(terms + MEAN_ROW * channels, by.mean, (size_t)channels * sizeof *terms);
  memcpy(terms + SHIFT_ROW * channels, by.shift, (size_t)channels * sizeof *terms);
  for (int64_t c = 0; c < channels; c++) terms[INVERSE_STD_ROW * channels + c] = inverse_std(call, c);
  derive_corrections(call, p->rows, terms + COEFFICIENT_ROW * channels, terms + OFFSET_ROW * channels);
  terms[TERM_ROWS * channels] = by.relu && by.ceiling == 0 ? INFINITY : by.ceiling;
}

static const nntc_op_type norm_terms = {
    .name = "batch_norm_terms",
    .params_size = sizeof(terms_params),
    .infer = terms_infer,
    .run = terms_run,
};

nntc_value nntc_norm_terms(nntc_graph *g, const nntc_op *op) {
  const nntc_tensor *x = nntc_tensor_of(g, op->in[X]);
  const terms_params params = {*(const norm_params *)op->params, nntc_tensor_elements(x) / x->shape.dims[1]};
  nntc_op terms = *op;
  terms.type = &norm_terms;
  terms.params = &params;
  terms.in[X] = terms.in[DY] = 0;
  g->layer = op->layer;
  return nntc_emit_op(g, terms).out[0];
}

nntc_normalization_gradient nntc_read_norm_terms(const nntc_tensor *terms) {
  const int64_t channels = nntc_tensor_elements(terms) / TERM_ROWS;
  const float *rows = terms->data, ceiling = rows[TERM_ROWS * channels];
  return (nntc_normalization_gradient){
      .by = {channels, rows + MEAN_ROW * channels, rows + SCALE_ROW * channels, rows + SHIFT_ROW * channels,
             .relu = ceiling != 0, .ceiling = ceiling < INFINITY ? ceiling : 0},
      .coefficient = rows + COEFFICIENT_ROW * channels,
      .offset = rows + OFFSET_ROW * channels};
}

void nntc_finish_gamma_gradient(const nntc_tensor *terms, float *centered_sums) {
  const int64_t channels = nntc_tensor_elements(terms) / TERM_ROWS;
  for (int64_t c = 0; c < channels; c++) centered_sums[c] *= nntc_floats(terms)[INVERSE_STD_ROW * channels + c];
}

nntc_value nntc_pool_then_normalize(nntc_graph *g, const nntc_op *norm, const nntc_pooling *pooling) {
  norm_params params = *(const norm_params *)norm->params;
  params.batch_statistics = false;
  const nntc_statistics statistics = {norm->in[MEAN], norm->in[VARIANCE]};
  nntc_op after = *norm;
  after.in[X] = nntc_pool_before_norm(g, norm->in[X], pooling, statistics, norm->in[GAMMA], params.epsilon);
  after.params = &params;
  return nntc_emit_op(g, after).out[0];
}

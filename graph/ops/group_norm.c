/* Group normalization. Each task takes some pixels of one sample, and sums them by channel. */
#include <inttypes.h>
#include <math.h>

#include "graph/ops/ops.h"
#include "graph/ops/parallel_reduction.h"

enum { X, GAMMA, BETA, STATISTICS, DY };

/* Each task has these vectors of one float for each channel. Those of a sample's first task come to hold the terms that
 * all its tasks apply. */
enum { SUM, CENTERED_SUM, MEAN, SCALE, VECTORS, SHIFT = SUM, COEFFICIENT = CENTERED_SUM };

enum { FLOATS_PER_TASK = 65536, MIN_PIXELS_PER_TASK = 64 };

typedef struct {
  float mean, inverse_std;
} group_statistics;

typedef struct {
  nntc_reduction r;
  int64_t groups, group_channels, group_elements, tasks_per_sample;
} norm_job;

static norm_job job_of(const nntc_call *call) {
  const nntc_shape *shape = &call->in[X]->shape;
  const int64_t channels = shape->dims[1], pixels = nntc_shape_product(shape, 2, shape->rank);
  const int64_t groups = ((const nntc_group_normalization *)call->params)->groups;
  const int64_t tasks = nntc_ceil_div(pixels, nntc_max(FLOATS_PER_TASK / channels, MIN_PIXELS_PER_TASK));
  norm_job job = {nntc_reduction_of(call, channels, VECTORS), groups, channels / groups, channels / groups * pixels,
                  tasks};
  job.r.tasks = shape->dims[0] * tasks;
  return job;
}

static size_t scratch_bytes(const nntc_call *call) {
  const norm_job job = job_of(call);
  return nntc_reduction_scratch_bytes(&job.r, 0);
}

static float *terms_of(const norm_job *job, int64_t task, int vector) {
  return nntc_reduction_partial(&job->r, task - task % job->tasks_per_sample, vector);
}

static float weight_at(const nntc_tensor *weight, int64_t channel, float if_absent) {
  return weight->data ? nntc_floats(weight)[channel] : if_absent;
}

/* Groups are counted over the whole batch. */
static nntc_range tasks_of_group(const norm_job *job, int64_t group) {
  const int64_t first = group / job->groups * job->tasks_per_sample;
  return (nntc_range){first, first + job->tasks_per_sample};
}

static nntc_range channels_of_group(const norm_job *job, int64_t group) {
  const int64_t first = group % job->groups * job->group_channels;
  return (nntc_range){first, first + job->group_channels};
}

static void set_terms(const norm_job *job, int64_t group, group_statistics of) {
  const int64_t task = tasks_of_group(job, group).begin;
  const nntc_range channels = channels_of_group(job, group);
  for (int64_t c = channels.begin; c < channels.end; c++) {
    terms_of(job, task, MEAN)[c] = of.mean;
    terms_of(job, task, SCALE)[c] = weight_at(job->r.call->in[GAMMA], c, 1) * of.inverse_std;
    terms_of(job, task, SHIFT)[c] = weight_at(job->r.call->in[BETA], c, 0);
  }
}

static nntc_normalization normalization_of(const norm_job *job, int64_t task) {
  return (nntc_normalization){job->r.columns, terms_of(job, task, MEAN), terms_of(job, task, SCALE),
                              terms_of(job, task, SHIFT), job->r.call->relu};
}

static void gradient_sums_task(const void *context, int64_t task, int slot) {
  const norm_job *job = context;
  const nntc_reduction *r = &job->r;
  const nntc_range rows = nntc_reduction_rows(r, task);
  const int64_t at = rows.begin * r->columns;
  nntc_normalization by = normalization_of(job, task);
  by.shift = by.mean; /* Without a ReLU the shift has no effect, and its vector is being overwritten. */
  r->call->device->kernels->normalize_sums(
      &by, nntc_reduction_partial(r, task, SUM), nntc_reduction_partial(r, task, CENTERED_SUM),
      nntc_floats(r->call->in[DY]) + at, nntc_floats(r->call->in[X]) + at, nntc_length(rows));
}

/* Adds the group's share to the weights' gradients, and leaves the terms of the input's. */
static void combine_gradient_sums(const norm_job *job, int64_t group, double inverse_std) {
  const nntc_call *call = job->r.call;
  const nntc_range tasks = tasks_of_group(job, group), channels = channels_of_group(job, group);
  double offset = 0, coefficient = 0;
  for (int64_t c = channels.begin; c < channels.end; c++) {
    double sum = 0, centered_sum = 0;
    for (int64_t task = tasks.begin; task < tasks.end; task++) {
      sum += nntc_reduction_partial(&job->r, task, SUM)[c];
      centered_sum += nntc_reduction_partial(&job->r, task, CENTERED_SUM)[c];
    }
    float *gamma_gradient = nntc_floats(call->out[GAMMA]) + c, *beta_gradient = nntc_floats(call->out[BETA]) + c;
    *gamma_gradient = (tasks.begin ? *gamma_gradient : 0) + (float)(centered_sum * inverse_std);
    *beta_gradient = (tasks.begin ? *beta_gradient : 0) + (float)sum;
    const double share = terms_of(job, tasks.begin, SCALE)[c] / (double)job->group_elements;
    offset -= share * sum;
    coefficient -= share * centered_sum * inverse_std * inverse_std;
  }
  for (int64_t c = channels.begin; c < channels.end; c++) {
    terms_of(job, tasks.begin, SHIFT)[c] = (float)offset;
    terms_of(job, tasks.begin, COEFFICIENT)[c] = (float)coefficient;
  }
}

static void input_gradient_task(const void *context, int64_t task, int slot) {
  const norm_job *job = context;
  const nntc_call *call = job->r.call;
  const nntc_range rows = nntc_reduction_rows(&job->r, task);
  const nntc_normalization by = normalization_of(job, task);
  const float *coefficient = terms_of(job, task, COEFFICIENT);
  for (int64_t at = rows.begin * by.columns; at < rows.end * by.columns; at += by.columns) {
    const float *x = nntc_floats(call->in[X]) + at, *dy = nntc_floats(call->in[DY]) + at;
    float *dx = nntc_floats(call->out[X]) + at;
    for (int64_t c = 0; c < by.columns; c++) {
      dx[c] = dy[c] * by.scale[c] + (x[c] - by.mean[c]) * coefficient[c] + by.shift[c];
    }
  }
}

static void gradient_run(const nntc_call *call) {
  const norm_job job = job_of(call);
  const group_statistics *statistics = call->in[STATISTICS]->data;
  const int64_t groups = call->in[X]->shape.dims[0] * job.groups;
  for (int64_t group = 0; group < groups; group++) set_terms(&job, group, statistics[group]);
  nntc_threads_run(call->device->threads, job.r.tasks, gradient_sums_task, &job);
  for (int64_t group = 0; group < groups; group++) combine_gradient_sums(&job, group, statistics[group].inverse_std);
  if (call->out[X]->data) nntc_threads_run(call->device->threads, job.r.tasks, input_gradient_task, &job);
}

static nntc_status gradient_infer(const nntc_call *call, nntc_tensor *out) {
  out[GAMMA] = out[BETA] = nntc_float_tensor(NNTC_SHAPE(call->in[X]->shape.dims[1]));
  return NNTC_OK;
}

static const nntc_op_type group_norm_gradient_op = {
    .name = "group_norm_gradient",
    .compressible_inputs = NNTC_OPERAND(X),
    .params_size = sizeof(nntc_group_normalization),
    .infer = gradient_infer,
    .scratch_bytes = scratch_bytes,
    .run = gradient_run,
    .layout = NNTC_NEEDS_CHANNELS_LAST,
    .in_place = NNTC_OPERAND(X) | NNTC_OPERAND(DY),
    .optional_outputs = NNTC_OPERAND(X),
};

static void group_norm_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  const nntc_op back = nntc_emit_op(g, (nntc_op){&group_norm_gradient_op,
                                                 {op->in[X], op->in[GAMMA], [STATISTICS] = op->out[1], [DY] = dy[0]},
                                                 .params = op->params});
  for (int i = X; i <= BETA; i++) dx[i] = back.out[i];
}

static void moments_task(const void *context, int64_t task, int slot) {
  const nntc_reduction *r = &((const norm_job *)context)->r;
  const nntc_range rows = nntc_reduction_rows(r, task);
  r->call->device->kernels->column_moments(
      nntc_reduction_partial(r, task, MEAN), nntc_reduction_partial(r, task, CENTERED_SUM),
      nntc_floats(r->call->in[X]) + rows.begin * r->columns, nntc_length(rows), r->columns, 0);
}

/* The partial means and variances are merged by the parallel variance formula. */
static group_statistics combine_moments(const norm_job *job, int64_t group) {
  const nntc_range tasks = tasks_of_group(job, group), channels = channels_of_group(job, group);
  double count = 0, mean = 0, m2 = 0;
  for (int64_t task = tasks.begin; task < tasks.end; task++) {
    const double rows = (double)nntc_length(nntc_reduction_rows(&job->r, task));
    for (int64_t c = channels.begin; c < channels.end; c++) {
      const double delta = nntc_reduction_partial(&job->r, task, MEAN)[c] - mean, share = rows / (count + rows);
      m2 += nntc_reduction_partial(&job->r, task, CENTERED_SUM)[c] + delta * delta * count * share;
      mean += delta * share;
      count += rows;
    }
  }
  /* An overflow would otherwise zero the group, and go unnoticed. */
  const double variance = isinf(m2) ? NAN : m2 / count;
  const double epsilon = ((const nntc_group_normalization *)job->r.call->params)->epsilon;
  return (group_statistics){(float)mean, (float)(1 / sqrt(variance + epsilon))};
}

static void normalize_task(const void *context, int64_t task, int slot) {
  const norm_job *job = context;
  const nntc_call *call = job->r.call;
  const nntc_range rows = nntc_reduction_rows(&job->r, task);
  const nntc_normalization by = normalization_of(job, task);
  const int64_t at = rows.begin * by.columns;
  call->device->kernels->normalize(&by, nntc_floats(call->out[0]) + at, nntc_floats(call->in[X]) + at,
                                   nntc_length(rows));
}

static void group_norm_run(const nntc_call *call) {
  const norm_job job = job_of(call);
  group_statistics *statistics = call->out[1]->data;
  nntc_threads_run(call->device->threads, job.r.tasks, moments_task, &job);
  for (int64_t group = 0; group < call->in[X]->shape.dims[0] * job.groups; group++) {
    const group_statistics of = combine_moments(&job, group);
    if (statistics) statistics[group] = of;
    set_terms(&job, group, of);
  }
  nntc_threads_run(call->device->threads, job.r.tasks, normalize_task, &job);
}

static nntc_status group_norm_infer(const nntc_call *call, nntc_tensor *out) {
  const nntc_shape *shape = &call->in[X]->shape;
  const int64_t groups = ((const nntc_group_normalization *)call->params)->groups;
  if (shape->rank < 2 || groups < 1 || shape->dims[1] % groups) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "the channels of the shape %s do not divide into %" PRId64 " groups",
                     nntc_shape_format(shape).text, groups);
  }
  for (int in = GAMMA; in <= BETA; in++) {
    if (!call->in[in]->dtype || nntc_shape_equal(&call->in[in]->shape, &NNTC_SHAPE(shape->dims[1]))) continue;
    return NNTC_FAIL(NNTC_BAD_MODEL, "a weight of shape %s does not have one element for each channel of %s",
                     nntc_shape_format(&call->in[in]->shape).text, nntc_shape_format(shape).text);
  }
  out[1] = nntc_float_tensor(NNTC_SHAPE(shape->dims[0], 2 * groups));
  return NNTC_OK;
}

static const nntc_op_type group_norm = {
    .name = "group_norm",
    .params_size = sizeof(nntc_group_normalization),
    .infer = group_norm_infer,
    .gradient = group_norm_gradient,
    .scratch_bytes = scratch_bytes,
    .run = group_norm_run,
    .layout = NNTC_NEEDS_CHANNELS_LAST,
    .relu = NNTC_FUSES_RELU,
    .in_place = NNTC_OPERAND(X),
    .optional_outputs = NNTC_OPERAND(1),
    .batch = {nntc_batch_first_axis, .shared = NNTC_ALL_BUT(X)},
};

nntc_value nntc_group_norm(nntc_graph *g, nntc_value x, nntc_value gamma, nntc_value beta, int64_t groups,
                           double epsilon) {
  return NNTC_EMIT(g, &group_norm, .in = {x, gamma, beta}, .params = &(nntc_group_normalization){groups, epsilon});
}

/* An RNN, LSTM or GRU over a whole sequence, given the products of its inputs. */
#include "graph/ops/rnn.h"

#include <string.h>

enum { GATE_COST = 32 }; /* Of an activation, in multiply-adds. */

static nntc_rnn_job job_of(const nntc_call *call) {
  const nntc_rnn_settings *p = call->params;
  const nntc_shape *gates = &call->in[NNTC_RNN_GATES]->shape;
  nntc_rnn_job job = {.call = call,
                      .kernels = call->device->kernels,
                      .params = *p,
                      .samples = gates->dims[0],
                      .steps = gates->dims[2],
                      .units = p->cell.units,
                      .gates = gates->dims[3]};
  job.state = job.units * (p->kind == NNTC_LSTM ? 2 : 1);
  job.row_step = nntc_scratch_floats(job.state + job.gates);
  const int64_t work = nntc_product_work(job.samples * job.steps, job.gates, job.units + GATE_COST);
  job.tasks = nntc_min(nntc_threads_for(call->device->thread_count, work), job.samples);
  return job;
}

static int64_t packed_floats(const nntc_rnn_job *job, int64_t block) {
  if (!block) return 0;
  return nntc_max(nntc_panels_floats(job->kernels, job->units, block),
                  nntc_panels_floats(job->kernels, block, job->units));
}

static int64_t candidate_rows(const nntc_rnn_job *job) { return job->params.kind == NNTC_GRU ? job->units : 0; }

size_t nntc_rnn_scratch_bytes(const nntc_call *call) {
  const nntc_rnn_job job = job_of(call);
  const int64_t apart = candidate_rows(&job);
  return (size_t)(packed_floats(&job, job.gates - apart) + packed_floats(&job, apart) + job.samples * job.row_step) *
         sizeof(float);
}

double nntc_rnn_flop(const nntc_call *call) {
  return 2 * (double)nntc_tensor_elements(call->in[NNTC_RNN_GATES]) * (double)job_of(call).units;
}

static nntc_panels pack_block(nntc_rnn_job *job, int64_t first, int64_t block, bool backward) {
  const float *weight = nntc_floats(job->call->in[NNTC_RNN_WEIGHT]) + first * job->units;
  float *memory = job->rows;
  job->rows += packed_floats(job, block);
  return backward ? nntc_pack_matrix(job->kernels, memory, (nntc_matrix){weight, job->units, 1}, block, job->units)
                  : nntc_pack_matrix(job->kernels, memory, (nntc_matrix){weight, 1, job->units}, job->units, block);
}

void nntc_rnn_run(const nntc_call *call, bool backward, nntc_task_fn *task) {
  nntc_rnn_job job = job_of(call);
  const int64_t apart = candidate_rows(&job);
  job.rows = call->scratch;
  job.weight = pack_block(&job, 0, job.gates - apart, backward);
  if (apart) job.candidate_weight = pack_block(&job, job.gates - apart, apart, backward);
  nntc_threads_run(call->device->threads, job.tasks, task, &job);
}

void nntc_copy_row(float *to, const float *from, int64_t count) {
  if (to && from) memcpy(to, from, (size_t)count * sizeof *to);
  if (to && !from) memset(to, 0, (size_t)count * sizeof *to);
}

void nntc_rnn_drop(const nntc_rnn_job *job, float *h, int64_t sample, int64_t time) {
  const nntc_rnn_settings *p = &job->params;
  if (p->dropout_rate == 0) return;
  const uint64_t stream = p->stream + (uint64_t)(p->first_time + time);
  const int64_t first = (job->call->step->micro_batch * job->samples + sample) * job->units;
  const nntc_dropout_mask mask = nntc_dropout_mask_at(job->call->step, stream, p->dropout_rate, first);
  job->kernels->dropout(h, h, 1, job->units, &mask);
}

/* a and u are the products of the input and of the state, as in kernels/simd/cells.h. */
typedef struct {
  const float *a;
  float *saved, *extra, *h, *u;
} sample_rows;

static sample_rows rows_of(const nntc_rnn_turn *now, int64_t sample) {
  const nntc_call *call = now->job->call;
  float *h = now->job->rows + sample * now->job->row_step;
  return (sample_rows){nntc_row_at(call->in[NNTC_RNN_GATES], sample, now->time),
                       nntc_row_at(call->out[NNTC_RNN_SAVED], sample, now->time),
                       nntc_row_at(call->out[NNTC_RNN_EXTRA], sample, now->time), h, h + now->job->state};
}

/* Fills u from that column on. A null source stands for h. */
static void multiply(const nntc_rnn_turn *now, const nntc_matrix *source, nntc_panels weight, int64_t column) {
  const nntc_rnn_job *job = now->job;
  const sample_rows first = rows_of(now, now->samples.begin);
  const float *bias = job->call->in[NNTC_RNN_BIAS]->data;
  nntc_packed_product product = {.rows = nntc_length(now->samples),
                                 .a = source ? *source : (nntc_matrix){first.h, job->row_step, 1},
                                 .b = weight,
                                 .c = first.u + column,
                                 .c_row_step = job->row_step,
                                 .bias = bias ? bias + column : NULL};
  if (!column) {
    product.ahead[0] = nntc_rows_in_turn(job, job->call->in[NNTC_RNN_GATES], now->samples, now->turn);
    product.ahead[1] = nntc_rows_in_turn(job, job->call->out[NNTC_RNN_EXTRA], now->samples, now->turn);
  }
  nntc_multiply_packed(job->kernels, product);
}

static void rnn_step(const nntc_rnn_turn *now) {
  const nntc_rnn_job *job = now->job;
  const nntc_activation activation = job->params.cell.hidden;
  for (int64_t sample = now->samples.begin; sample < now->samples.end; sample++) {
    const sample_rows r = rows_of(now, sample);
    job->kernels->add(r.saved, r.a, r.u, job->units, false);
    job->kernels->activate(activation, r.h, r.saved, job->units);
    if (nntc_derivative_from_output(activation)) nntc_copy_row(r.saved, r.h, job->units);
  }
}

static void lstm_step(const nntc_rnn_turn *now) {
  const nntc_rnn_job *job = now->job;
  for (int64_t sample = now->samples.begin; sample < now->samples.end; sample++) {
    const sample_rows r = rows_of(now, sample);
    job->kernels->lstm_step(&job->params.cell, r.saved, r.a, r.u, r.h, r.h + job->units);
    nntc_copy_row(r.extra, r.h + job->units, job->units);
  }
}

/* The reset gate multiplies the candidate's product, or else h before that product. */
static void gru_step(const nntc_rnn_turn *now) {
  const nntc_rnn_job *job = now->job;
  const int64_t third = 2 * job->units;
  const bool after = job->params.reset_after;
  if (after) multiply(now, NULL, job->candidate_weight, third);
  for (int64_t sample = now->samples.begin; sample < now->samples.end; sample++) {
    const sample_rows r = rows_of(now, sample);
    if (after) nntc_copy_row(r.extra, r.u + third, job->units);
    job->kernels->gru_reset(&job->params.cell, r.saved, r.a, r.u, after ? r.u + third : r.extra, after ? r.extra : r.h);
  }
  const nntc_matrix reset_h = {rows_of(now, now->samples.begin).extra, job->steps * job->units, 1};
  if (!after) multiply(now, &reset_h, job->candidate_weight, third);
  for (int64_t sample = now->samples.begin; sample < now->samples.end; sample++) {
    const sample_rows r = rows_of(now, sample);
    job->kernels->gru_blend(&job->params.cell, r.saved, r.a, r.u, r.h);
  }
}

static void forward_task(const void *context, int64_t task, int slot) {
  static void (*const steps[])(const nntc_rnn_turn *) = {
      [NNTC_RNN] = rnn_step, [NNTC_LSTM] = lstm_step, [NNTC_GRU] = gru_step};
  const nntc_rnn_job *job = context;
  const nntc_call *call = job->call;
  nntc_rnn_turn now = {job, nntc_rnn_samples(job, task)};
  for (int64_t sample = now.samples.begin; sample < now.samples.end; sample++) {
    nntc_copy_row(rows_of(&now, sample).h, nntc_row_at(call->in[NNTC_RNN_FIRST_STATE], sample, 0), job->state);
  }
  for (now.turn = 0; now.turn < job->steps; now.turn++) {
    now.time = nntc_rnn_time(job, now.turn);
    multiply(&now, NULL, job->weight, 0);
    steps[job->params.kind](&now);
    for (int64_t sample = now.samples.begin; sample < now.samples.end; sample++) {
      float *h = job->rows + sample * job->row_step;
      nntc_rnn_drop(job, h, sample, now.time);
      nntc_copy_row(nntc_row_at(call->out[NNTC_RNN_HIDDEN], sample, now.time), h, job->units);
    }
  }
  for (int64_t sample = now.samples.begin; sample < now.samples.end; sample++) {
    nntc_copy_row(nntc_row_at(call->out[NNTC_RNN_LAST_STATE], sample, 0), rows_of(&now, sample).h, job->state);
  }
}

static void forward_run(const nntc_call *call) { nntc_rnn_run(call, false, forward_task); }

static nntc_status forward_infer(const nntc_call *call, nntc_tensor *out) {
  const nntc_rnn_settings *p = call->params;
  const int64_t samples = out[0].shape.dims[0], steps = out[0].shape.dims[2], units = p->cell.units;
  out[NNTC_RNN_HIDDEN] = nntc_float_tensor(NNTC_SHAPE(samples, 1, steps, units));
  if (p->kind != NNTC_RNN) out[NNTC_RNN_EXTRA] = out[NNTC_RNN_HIDDEN];
  out[NNTC_RNN_LAST_STATE] = nntc_float_tensor(NNTC_SHAPE(samples, 1, 1, p->kind == NNTC_LSTM ? 2 * units : units));
  return NNTC_OK;
}

static bool rnn_batch(nntc_batch_query *q) {
  const nntc_rnn_settings *settings = q->call->params;
  return settings->dropout_rate > 0 ? nntc_batch_random(q) : nntc_batch_first_axis(q);
}

static const nntc_op_type rnn = {
    .name = "rnn",
    .params_size = sizeof(nntc_rnn_settings),
    .infer = forward_infer,
    .gradient = nntc_rnn_gradient,
    .scratch_bytes = nntc_rnn_scratch_bytes,
    .flop = nntc_rnn_flop,
    .run = forward_run,
    .in_place = NNTC_OPERAND(NNTC_RNN_GATES),
    .optional_outputs = NNTC_OPERAND(NNTC_RNN_HIDDEN) | NNTC_OPERAND(NNTC_RNN_LAST_STATE),
    .batch = {rnn_batch, .shared = NNTC_OPERAND(NNTC_RNN_WEIGHT) | NNTC_OPERAND(NNTC_RNN_BIAS)},
};

nntc_sequence nntc_rnn(nntc_graph *g, nntc_value gates, nntc_value weight, nntc_value bias, nntc_value state,
                       const nntc_rnn_settings *settings) {
  const nntc_op op = nntc_emit_op(g, (nntc_op){&rnn, {gates, weight, state, bias}, .params = settings});
  return (nntc_sequence){op.out[NNTC_RNN_HIDDEN], op.out[NNTC_RNN_LAST_STATE]};
}

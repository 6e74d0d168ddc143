/* Going back through time gives the gradients of the gates. That of the weight is then one large product. */
#include "graph/ops/rnn.h"

/* The first three are numbered as in the forward op. */
enum { SAVED, WEIGHT, FIRST_STATE, HIDDEN, EXTRA, D_HIDDEN, D_LAST_STATE };
/* The last is for a GRU that resets after its product: the gradient of that product. */
enum { D_GATES, OLD_HIDDEN, D_FIRST_STATE, D_CANDIDATE };

typedef struct {
  const float *saved, *extra;
  float *da, *old_h, *dh, *spare;
} sample_rows;

static sample_rows rows_of(const nntc_rnn_turn *now, int64_t sample) {
  const nntc_call *call = now->job->call;
  float *dh = now->job->rows + sample * now->job->row_step;
  return (sample_rows){nntc_row_at(call->in[SAVED], sample, now->time),
                       nntc_row_at(call->in[EXTRA], sample, now->time),
                       nntc_row_at(call->out[D_GATES], sample, now->time),
                       nntc_row_at(call->out[OLD_HIDDEN], sample, now->time),
                       dh,
                       dh + now->job->state};
}

/* What a sequence held one turn earlier, which at first is part of the first state, or null for zeros. */
static const float *earlier(const nntc_rnn_turn *now, int sequence, int64_t sample, int64_t offset_in_state) {
  const nntc_call *call = now->job->call;
  if (now->turn) return nntc_row_at(call->in[sequence], sample, nntc_rnn_time(now->job, now->turn - 1));
  const float *state = nntc_row_at(call->in[FIRST_STATE], sample, 0);
  return state ? state + offset_in_state : NULL;
}

static void multiply(const nntc_rnn_turn *now, int output, int64_t column, nntc_panels weight, float *to,
                     bool accumulate) {
  const nntc_tensor *from = now->job->call->out[output];
  const nntc_matrix a = {nntc_row_at(from, now->samples.begin, now->time) + column,
                         now->job->steps * from->shape.dims[3], 1};
  nntc_packed_product product = {nntc_length(now->samples), a, weight, to, now->job->row_step,
                                 .accumulate = accumulate};
  if (output == D_GATES && !column) {
    product.ahead[0] = nntc_rows_in_turn(now->job, now->job->call->in[SAVED], now->samples, now->turn - 1);
    product.ahead[1] = nntc_rows_in_turn(now->job, now->job->call->in[EXTRA], now->samples, now->turn - 2);
  }
  nntc_multiply_packed(now->job->kernels, product);
}

static void rnn_step(const nntc_rnn_turn *now) {
  for (int64_t sample = now->samples.begin; sample < now->samples.end; sample++) {
    const sample_rows r = rows_of(now, sample);
    now->job->kernels->activation_gradient(now->job->params.cell.hidden, r.da, r.dh, r.saved, now->job->units);
  }
}

static void lstm_step(const nntc_rnn_turn *now) {
  const nntc_rnn_job *job = now->job;
  for (int64_t sample = now->samples.begin; sample < now->samples.end; sample++) {
    const sample_rows r = rows_of(now, sample);
    const float *old_c = earlier(now, EXTRA, sample, job->units);
    if (!old_c) nntc_copy_row(r.spare, NULL, job->units);
    job->kernels->lstm_step_gradient(&job->params.cell, r.da, r.saved, old_c ? old_c : r.spare, r.extra, r.dh,
                                     r.dh + job->units);
  }
}

static void gru_step(const nntc_rnn_turn *now) {
  const nntc_rnn_job *job = now->job;
  const nntc_cell *cell = &job->params.cell;
  const sample_rows first = rows_of(now, now->samples.begin);
  const int64_t third = 2 * job->units;
  for (int64_t sample = now->samples.begin; sample < now->samples.end; sample++) {
    const sample_rows r = rows_of(now, sample);
    job->kernels->gru_blend_gradient(cell, r.da, r.saved, r.old_h, r.dh);
    if (!job->params.reset_after) continue;
    job->kernels->gru_reset_gradient(cell, r.da, r.saved, r.da + third,
                                     nntc_row_at(job->call->out[D_CANDIDATE], sample, now->time), r.extra);
  }
  if (job->params.reset_after) {
    multiply(now, D_CANDIDATE, 0, job->candidate_weight, first.dh, true);
    return;
  }
  multiply(now, D_GATES, third, job->candidate_weight, first.spare, false);
  for (int64_t sample = now->samples.begin; sample < now->samples.end; sample++) {
    const sample_rows r = rows_of(now, sample);
    job->kernels->gru_reset_gradient(cell, r.da, r.saved, r.spare, r.spare, r.old_h);
    job->kernels->add(r.dh, r.dh, r.spare, job->units, false);
  }
}

static void enter_step(const nntc_rnn_turn *now, int64_t sample) {
  const nntc_rnn_job *job = now->job;
  const sample_rows r = rows_of(now, sample);
  const float *dy = nntc_row_at(job->call->in[D_HIDDEN], sample, now->time);
  if (dy) job->kernels->add(r.dh, r.dh, dy, job->units, false);
  nntc_rnn_drop(job, r.dh, sample, now->time);
  nntc_copy_row(r.old_h, earlier(now, HIDDEN, sample, 0), job->units);
}

static void backward_task(const void *context, int64_t task, int slot) {
  static void (*const steps[])(const nntc_rnn_turn *) = {
      [NNTC_RNN] = rnn_step, [NNTC_LSTM] = lstm_step, [NNTC_GRU] = gru_step};
  const nntc_rnn_job *job = context;
  nntc_rnn_turn now = {job, nntc_rnn_samples(job, task)};
  for (int64_t sample = now.samples.begin; sample < now.samples.end; sample++) {
    nntc_copy_row(rows_of(&now, sample).dh, nntc_row_at(job->call->in[D_LAST_STATE], sample, 0), job->state);
  }
  for (now.turn = job->steps - 1; now.turn >= 0; now.turn--) {
    now.time = nntc_rnn_time(job, now.turn);
    for (int64_t sample = now.samples.begin; sample < now.samples.end; sample++) enter_step(&now, sample);
    steps[job->params.kind](&now);
    multiply(&now, D_GATES, 0, job->weight, rows_of(&now, now.samples.begin).dh, job->params.kind == NNTC_GRU);
  }
  for (int64_t sample = now.samples.begin; sample < now.samples.end; sample++) {
    nntc_copy_row(nntc_row_at(job->call->out[D_FIRST_STATE], sample, 0), rows_of(&now, sample).dh, job->state);
  }
}

static void backward_run(const nntc_call *call) { nntc_rnn_run(call, true, backward_task); }

static nntc_status backward_infer(const nntc_call *call, nntc_tensor *out) {
  const nntc_rnn_settings *p = call->params;
  out[OLD_HIDDEN] = nntc_float_tensor(call->in[HIDDEN]->shape);
  if (call->in[FIRST_STATE]->dtype) out[D_FIRST_STATE] = nntc_float_tensor(call->in[FIRST_STATE]->shape);
  if (p->kind == NNTC_GRU && p->reset_after) out[D_CANDIDATE] = out[OLD_HIDDEN];
  return NNTC_OK;
}

static const nntc_op_type backward = {
    .name = "rnn_gradient",
    .compressible_inputs = NNTC_OPERAND(SAVED) | NNTC_OPERAND(HIDDEN) | NNTC_OPERAND(EXTRA),
    .params_size = sizeof(nntc_rnn_settings),
    .infer = backward_infer,
    .scratch_bytes = nntc_rnn_scratch_bytes,
    .flop = nntc_rnn_flop,
    .run = backward_run,
    .in_place = NNTC_OPERAND(SAVED),
    .optional_outputs = NNTC_OPERAND(D_FIRST_STATE),
};

void nntc_rnn_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  const nntc_rnn_settings *p = op->params;
  const nntc_op back = nntc_emit_op(
      g, (nntc_op){&backward,
                   {op->out[NNTC_RNN_SAVED], op->in[NNTC_RNN_WEIGHT], op->in[NNTC_RNN_FIRST_STATE],
                    op->out[NNTC_RNN_HIDDEN], op->out[NNTC_RNN_EXTRA], dy[NNTC_RNN_HIDDEN], dy[NNTC_RNN_LAST_STATE]},
                   .params = p});
  const nntc_value da = back.out[D_GATES], old_h = back.out[OLD_HIDDEN];
  const int64_t third = 2 * p->cell.units;
  dx[NNTC_RNN_GATES] = da;
  dx[NNTC_RNN_FIRST_STATE] = back.out[D_FIRST_STATE];
  nntc_value du = da; /* Of the state's product. */
  if (p->kind == NNTC_GRU && p->reset_after) {
    du = nntc_concat(g, (nntc_value[]){nntc_slice(g, da, 3, 0, third), back.out[D_CANDIDATE]}, 2, 3);
  }
  if (p->kind == NNTC_GRU && !p->reset_after) { /* Then the candidate has multiplied the h that was reset. */
    nntc_value blocks[2];
    blocks[0] = nntc_weight_gradient(g, nntc_slice(g, du, 3, 0, third), old_h);
    blocks[1] = nntc_weight_gradient(g, nntc_slice(g, du, 3, third, p->cell.units), op->out[NNTC_RNN_EXTRA]);
    dx[NNTC_RNN_WEIGHT] = nntc_concat(g, blocks, 2, 0);
  } else {
    dx[NNTC_RNN_WEIGHT] = nntc_weight_gradient(g, du, old_h);
  }
  dx[NNTC_RNN_BIAS] = nntc_sum_by_column(g, du);
}

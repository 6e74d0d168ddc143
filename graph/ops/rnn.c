/* An RNN, LSTM or GRU over a whole sequence, given the products of its inputs, and its gradient. Samples are
 * independent, so each thread runs its own through all time steps. With few samples and a large weight, each would wait
 * for all of that weight in every step, so there the threads share out the columns of each step's product instead. */
#include <string.h>

#include "graph/ops/lengths.h"
#include "tensor/kernels/packed_product.h"

/* The forward op's inputs and outputs. The extra is an LSTM's c, or what a GRU's candidate needs for its gradient. */
enum { RNN_GATES, RNN_WEIGHT, RNN_FIRST_STATE, RNN_BIAS, RNN_LENGTHS = NNTC_MAX_INPUTS - 1 };
enum { RNN_SAVED, RNN_HIDDEN, RNN_EXTRA, RNN_LAST_STATE };

typedef struct {
  const nntc_call *call;
  const nntc_kernels *kernels;
  nntc_rnn_settings params;
  int64_t samples, steps, units, gates, state; /* The last three are widths. */
  int64_t tasks;
  int64_t step_tasks;                   /* The tasks of one time step, if there is only one for the samples. */
  bool streams_weight;                  /* It does not fit the near caches, and there are few rows to multiply by it. */
  nntc_panels weight, candidate_weight; /* A GRU has its third block apart. */
  float *rows;                          /* In scratch, for each sample: its state, then room for its gates. */
  int64_t row_step;
} rnn_job;

/* One task's samples at one time. */
typedef struct {
  const rnn_job *job;
  nntc_range samples;
  int64_t iteration, time;
} rnn_step_state;

static inline nntc_range rnn_samples(const rnn_job *job, int64_t task) {
  return nntc_share(job->samples, 1, task, job->tasks);
}

/* Returns the time step that an iteration visits. */
static inline int64_t rnn_time(const rnn_job *job, int64_t iteration) {
  return job->params.reverse ? job->steps - 1 - iteration : iteration;
}

/* A step of padding leaves the state as it is, and its rows of all outputs are zeros. */
static inline bool is_padding(const rnn_job *job, int64_t sample, int64_t time) {
  const int32_t *lengths = job->call->in[RNN_LENGTHS]->data;
  return lengths && job->params.first_time + time >= lengths[sample];
}

/* The row of a sequence, or at time 0 of a state. Null if the tensor is absent. */
static inline float *row_at(const nntc_tensor *tensor, int64_t sample, int64_t time) {
  return tensor->data ? nntc_floats(tensor) + (sample * tensor->shape.dims[2] + time) * tensor->shape.dims[3] : NULL;
}

/* Gives the rows of an iteration to prefetch, if any. They are too far apart for the hardware prefetcher. */
static inline nntc_prefetch_range rnn_prefetch_rows(const rnn_job *job, const nntc_tensor *tensor, nntc_range samples,
                                                    int64_t iteration) {
  if (!tensor->data || iteration < 0 || iteration >= job->steps) return (nntc_prefetch_range){0};
  const int64_t width = tensor->shape.dims[3];
  return (nntc_prefetch_range){row_at(tensor, samples.begin, rnn_time(job, iteration)), nntc_length(samples), width,
                               job->steps * width};
}

static void rnn_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx);

enum { GATE_COST = 32 }; /* The cost of an activation, in multiply-adds. */
enum { CACHED_WEIGHTS = 98304, FEW_SAMPLES = 16 };

static rnn_job job_of(const nntc_call *call) {
  const nntc_rnn_settings *p = call->params;
  const nntc_shape *gates = &call->in[RNN_GATES]->shape;
  rnn_job job = {.call = call,
                 .kernels = call->device->kernels,
                 .params = *p,
                 .samples = gates->dims[0],
                 .steps = gates->dims[2],
                 .units = p->cell.units,
                 .gates = gates->dims[3]};
  job.state = job.units * (p->kind == NNTC_LSTM ? 2 : 1);
  job.row_step = nntc_scratch_floats(job.state + job.gates);
  const int64_t work = nntc_product_work(job.samples * job.steps, job.gates, job.units + GATE_COST);
  const int64_t threads = nntc_threads_for(call->device->thread_count, work);
  job.streams_weight = job.gates * job.units > CACHED_WEIGHTS && job.samples <= FEW_SAMPLES * threads;
  job.tasks = job.streams_weight ? 1 : nntc_min(threads, job.samples);
  job.step_tasks = job.streams_weight ? threads : 1;
  return job;
}

static int64_t packed_floats(const rnn_job *job, int64_t block) {
  if (!block) return 0;
  return nntc_max(nntc_panels_floats(job->kernels, job->units, block),
                  nntc_panels_floats(job->kernels, block, job->units));
}

static int64_t candidate_rows(const rnn_job *job) { return job->params.kind == NNTC_GRU ? job->units : 0; }

static size_t rnn_scratch_bytes(const nntc_call *call) {
  const rnn_job job = job_of(call);
  const int64_t candidate = candidate_rows(&job);
  return (size_t)(packed_floats(&job, job.gates - candidate) + packed_floats(&job, candidate) +
                  job.samples * job.row_step) *
         sizeof(float);
}

static double rnn_flop(const nntc_call *call) {
  return 2 * (double)nntc_tensor_elements(call->in[RNN_GATES]) * (double)job_of(call).units;
}

/* The panels that one task of a step packs and multiplies, and the column at which they start. */
static nntc_panels share_of_panels(const rnn_job *job, nntc_panels all, int64_t task, int64_t *first) {
  const nntc_range columns = nntc_share(all.columns, all.width, task, job->step_tasks);
  *first = columns.begin;
  return (nntc_panels){all.data + columns.begin * all.depth, all.depth, nntc_length(columns), all.width};
}

typedef struct {
  const rnn_job *job;
  nntc_panels panels;
  nntc_matrix weight;
} packing_job;

static void pack_share(const void *context, int64_t task, int slot) {
  const packing_job *packing = context;
  int64_t first;
  const nntc_panels panels = share_of_panels(packing->job, packing->panels, task, &first);
  packing->job->kernels->pack(&panels, 0, panels.depth, nntc_matrix_at(packing->weight, 0, first));
}

static nntc_panels pack_block(rnn_job *job, int64_t first, int64_t block, bool backward) {
  const nntc_matrix weight = {nntc_floats(job->call->in[RNN_WEIGHT]) + first * job->units, job->units, 1};
  const packing_job packing = {
      job, nntc_panels_for(job->kernels, job->rows, backward ? block : job->units, backward ? job->units : block),
      backward ? weight : nntc_transposed(weight)};
  job->rows += packed_floats(job, block);
  nntc_threads_run(job->call->device->threads, job->step_tasks, pack_share, &packing);
  return packing.panels;
}

/* Packs the weight for the forward or the backward pass, and runs the tasks. */
static void rnn_run(const nntc_call *call, bool backward, nntc_task_fn *task) {
  rnn_job job = job_of(call);
  const int64_t candidate = candidate_rows(&job);
  job.rows = call->scratch;
  job.weight = pack_block(&job, 0, job.gates - candidate, backward);
  if (candidate) job.candidate_weight = pack_block(&job, job.gates - candidate, candidate, backward);
  nntc_threads_run(call->device->threads, job.tasks, task, &job);
}

typedef struct {
  const rnn_step_state *now;
  const nntc_packed_product *product;
} product_job;

/* Every other step goes through the panels backwards, and so starts with those that the cache still holds. */
static void multiply_share(const void *context, int64_t task, int slot) {
  const product_job *whole = context;
  const nntc_packed_product *p = whole->product;
  int64_t first;
  const nntc_panels b = share_of_panels(whole->now->job, p->b, task, &first);
  const nntc_product part = {.rows = p->rows,
                             .columns = b.columns,
                             .depth = b.depth,
                             .a = p->a,
                             .b = b.data,
                             .b_step = b.width,
                             .panel_step = b.width * b.depth,
                             .c = p->c + first,
                             .c_step = p->c_row_step,
                             .bias = p->bias ? p->bias + first : NULL,
                             .accumulate = p->accumulate};
  whole->now->job->kernels->streaming_product(&part, whole->now->iteration % 2);
}

static void run_product(const rnn_step_state *now, const nntc_packed_product *product) {
  const rnn_job *job = now->job;
  if (job->streams_weight) {
    nntc_threads_run(job->call->device->threads, job->step_tasks, multiply_share, &(product_job){now, product});
  } else {
    nntc_multiply_packed(job->kernels, *product);
  }
}

typedef void sample_fn(const rnn_step_state *now, int64_t sample);

typedef struct {
  const rnn_step_state *now;
  sample_fn *visit;
  int64_t tasks;
} samples_job;

static void visit_share(const void *context, int64_t task, int slot) {
  const samples_job *all = context;
  const rnn_step_state *now = all->now;
  const nntc_range share = nntc_share(nntc_length(now->samples), 1, task, all->tasks);
  for (int64_t sample = now->samples.begin + share.begin; sample < now->samples.begin + share.end; sample++) {
    if (!is_padding(now->job, sample, now->time)) all->visit(now, sample);
  }
}

/* Visits the samples whose step is not padding. */
static void for_each_sample(const rnn_step_state *now, sample_fn *visit) {
  const samples_job all = {now, visit, nntc_min(now->job->step_tasks, nntc_length(now->samples))};
  nntc_threads_run(now->job->call->device->threads, all.tasks, visit_share, &all);
}

/* Copies a row. A null source writes zeros, and a null destination does nothing. */
static void copy_row(float *to, const float *from, int64_t count) {
  if (to && from) memcpy(to, from, (size_t)count * sizeof *to);
  if (to && !from) memset(to, 0, (size_t)count * sizeof *to);
}

/* Zeroes these outputs where the step is padding. Returns whether any sample is left. */
static bool clear_padding(const rnn_step_state *now, unsigned outputs) {
  bool any = false;
  for (int64_t sample = now->samples.begin; sample < now->samples.end; sample++) {
    if (!is_padding(now->job, sample, now->time)) {
      any = true;
      continue;
    }
    for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) {
      const nntc_tensor *tensor = now->job->call->out[out];
      if (outputs & NNTC_OPERAND(out)) copy_row(row_at(tensor, sample, now->time), NULL, tensor->shape.dims[3]);
    }
  }
  return any;
}

/* Applies the dropout mask of one sample and time step. */
static void rnn_dropout(const rnn_job *job, float *h, int64_t sample, int64_t time) {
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

static sample_rows rows_of(const rnn_step_state *now, int64_t sample) {
  const nntc_call *call = now->job->call;
  float *h = now->job->rows + sample * now->job->row_step;
  return (sample_rows){row_at(call->in[RNN_GATES], sample, now->time), row_at(call->out[RNN_SAVED], sample, now->time),
                       row_at(call->out[RNN_EXTRA], sample, now->time), h, h + now->job->state};
}

/* Fills u from that column on. A null source stands for h. */
static void multiply(const rnn_step_state *now, const nntc_matrix *source, nntc_panels weight, int64_t column) {
  const rnn_job *job = now->job;
  const sample_rows first = rows_of(now, now->samples.begin);
  const float *bias = job->call->in[RNN_BIAS]->data;
  nntc_packed_product product = {.rows = nntc_length(now->samples),
                                 .a = source ? *source : (nntc_matrix){first.h, job->row_step, 1},
                                 .b = weight,
                                 .c = first.u + column,
                                 .c_row_step = job->row_step,
                                 .bias = bias ? bias + column : NULL};
  if (!column) {
    product.ahead[0] = rnn_prefetch_rows(job, job->call->in[RNN_GATES], now->samples, now->iteration);
    product.ahead[1] = rnn_prefetch_rows(job, job->call->out[RNN_EXTRA], now->samples, now->iteration);
  }
  run_product(now, &product);
}

static void give_hidden_state(const rnn_step_state *now, int64_t sample, float *h) {
  rnn_dropout(now->job, h, sample, now->time);
  copy_row(row_at(now->job->call->out[RNN_HIDDEN], sample, now->time), h, now->job->units);
}

static void rnn_cell(const rnn_step_state *now, int64_t sample) {
  const rnn_job *job = now->job;
  const nntc_activation activation = job->params.cell.hidden;
  const sample_rows r = rows_of(now, sample);
  job->kernels->add(r.saved, r.a, r.u, job->units, false);
  job->kernels->activate(activation, r.h, r.saved, job->units);
  if (nntc_derivative_from_output(activation)) copy_row(r.saved, r.h, job->units);
  give_hidden_state(now, sample, r.h);
}

static void lstm_cell(const rnn_step_state *now, int64_t sample) {
  const rnn_job *job = now->job;
  const sample_rows r = rows_of(now, sample);
  job->kernels->lstm_step(&job->params.cell, r.saved, r.a, r.u, r.h, r.h + job->units);
  copy_row(r.extra, r.h + job->units, job->units);
  give_hidden_state(now, sample, r.h);
}

/* The reset gate multiplies the candidate's product, or else h before that product. */
static void gru_reset(const rnn_step_state *now, int64_t sample) {
  const rnn_job *job = now->job;
  const bool after = job->params.reset_after;
  const sample_rows r = rows_of(now, sample);
  float *candidate = r.u + 2 * job->units;
  if (after) copy_row(r.extra, candidate, job->units);
  job->kernels->gru_reset(&job->params.cell, r.saved, r.a, r.u, after ? candidate : r.extra, after ? r.extra : r.h);
}

static void gru_blend(const rnn_step_state *now, int64_t sample) {
  const sample_rows r = rows_of(now, sample);
  now->job->kernels->gru_blend(&now->job->params.cell, r.saved, r.a, r.u, r.h);
  give_hidden_state(now, sample, r.h);
}

static void forward_step(const rnn_step_state *now) {
  const rnn_job *job = now->job;
  multiply(now, NULL, job->weight, 0);
  if (job->params.kind != NNTC_GRU) {
    for_each_sample(now, job->params.kind == NNTC_LSTM ? lstm_cell : rnn_cell);
    return;
  }
  const nntc_matrix reset_h = {rows_of(now, now->samples.begin).extra, job->steps * job->units, 1};
  if (job->params.reset_after) multiply(now, NULL, job->candidate_weight, 2 * job->units);
  for_each_sample(now, gru_reset);
  if (!job->params.reset_after) multiply(now, &reset_h, job->candidate_weight, 2 * job->units);
  for_each_sample(now, gru_blend);
}

static void forward_task(const void *context, int64_t task, int slot) {
  const rnn_job *job = context;
  const nntc_call *call = job->call;
  rnn_step_state now = {job, rnn_samples(job, task)};
  for (int64_t sample = now.samples.begin; sample < now.samples.end; sample++) {
    copy_row(rows_of(&now, sample).h, row_at(call->in[RNN_FIRST_STATE], sample, 0), job->state);
  }
  for (now.iteration = 0; now.iteration < job->steps; now.iteration++) {
    now.time = rnn_time(job, now.iteration);
    if (clear_padding(&now, ~NNTC_OPERAND(RNN_LAST_STATE))) forward_step(&now);
  }
  for (int64_t sample = now.samples.begin; sample < now.samples.end; sample++) {
    copy_row(row_at(call->out[RNN_LAST_STATE], sample, 0), rows_of(&now, sample).h, job->state);
  }
}

static void forward_run(const nntc_call *call) { rnn_run(call, false, forward_task); }

static nntc_status forward_infer(const nntc_call *call, nntc_tensor *out) {
  const nntc_rnn_settings *p = call->params;
  const int64_t samples = out[0].shape.dims[0], steps = out[0].shape.dims[2], units = p->cell.units;
  out[RNN_HIDDEN] = nntc_float_tensor(NNTC_SHAPE(samples, 1, steps, units));
  if (p->kind != NNTC_RNN) out[RNN_EXTRA] = out[RNN_HIDDEN];
  out[RNN_LAST_STATE] = nntc_float_tensor(NNTC_SHAPE(samples, 1, 1, p->kind == NNTC_LSTM ? 2 * units : units));
  return NNTC_OK;
}

static bool rnn_batch(nntc_batch_query *q) {
  const nntc_rnn_settings *settings = q->call->params;
  return settings->dropout_rate > 0 ? nntc_batch_random(q) : nntc_batch_first_axis(q);
}

static const nntc_op_type rnn = {
    .name = "rnn",
    .dtypes = {[RNN_LENGTHS] = NNTC_TAKES_INT32},
    .params_size = sizeof(nntc_rnn_settings),
    .infer = forward_infer,
    .gradient = rnn_gradient,
    .scratch_bytes = rnn_scratch_bytes,
    .flop = rnn_flop,
    .run = forward_run,
    .in_place = NNTC_OPERAND(RNN_GATES),
    .optional_outputs = NNTC_OPERAND(RNN_HIDDEN) | NNTC_OPERAND(RNN_LAST_STATE),
    .batch = {rnn_batch, .shared = NNTC_OPERAND(RNN_WEIGHT) | NNTC_OPERAND(RNN_BIAS)},
};

nntc_sequence nntc_padded_rnn(nntc_graph *g, nntc_value gates, nntc_value weight, nntc_value bias, nntc_value state,
                              nntc_value lengths, const nntc_rnn_settings *settings) {
  const nntc_op op =
      nntc_emit_op(g, (nntc_op){&rnn, {gates, weight, state, bias, [RNN_LENGTHS] = lengths}, .params = settings});
  return (nntc_sequence){op.out[RNN_HIDDEN], op.out[RNN_LAST_STATE]};
}

nntc_sequence nntc_rnn(nntc_graph *g, nntc_value gates, nntc_value weight, nntc_value bias, nntc_value state,
                       const nntc_rnn_settings *settings) {
  return nntc_padded_rnn(g, gates, weight, bias, state, 0, settings);
}

/* Backpropagation through time gives the gradients of the gates, and the weight's gradient is then one large product.
 * These are its inputs, of which the first three and the lengths are numbered as in the forward op. */
enum { SAVED, WEIGHT, FIRST_STATE, HIDDEN, EXTRA, D_HIDDEN, D_LAST_STATE };
/* The last is for a GRU that resets after its product: the gradient of that product. */
enum { D_GATES, PREVIOUS_HIDDEN, D_FIRST_STATE, D_CANDIDATE };

typedef struct {
  const float *saved, *extra;
  float *da, *previous_h, *dh, *spare;
} gradient_rows;

static gradient_rows gradient_rows_of(const rnn_step_state *now, int64_t sample) {
  const nntc_call *call = now->job->call;
  float *dh = now->job->rows + sample * now->job->row_step;
  return (gradient_rows){row_at(call->in[SAVED], sample, now->time),
                         row_at(call->in[EXTRA], sample, now->time),
                         row_at(call->out[D_GATES], sample, now->time),
                         row_at(call->out[PREVIOUS_HIDDEN], sample, now->time),
                         dh,
                         dh + now->job->state};
}

/* Returns the previous time step's row. At the first step that is part of the initial state, or null for zeros. */
static const float *previous_state(const rnn_step_state *now, int sequence, int64_t sample, int64_t offset_in_state) {
  const nntc_call *call = now->job->call;
  const int64_t time = rnn_time(now->job, now->iteration - 1);
  if (now->iteration && !is_padding(now->job, sample, time)) return row_at(call->in[sequence], sample, time);
  const float *state = row_at(call->in[FIRST_STATE], sample, 0);
  return state ? state + offset_in_state : NULL;
}

static void multiply_backward(const rnn_step_state *now, int output, int64_t column, nntc_panels weight, float *to,
                              bool accumulate) {
  const nntc_tensor *from = now->job->call->out[output];
  const nntc_matrix a = {row_at(from, now->samples.begin, now->time) + column, now->job->steps * from->shape.dims[3],
                         1};
  nntc_packed_product product = {nntc_length(now->samples), a, weight, to, now->job->row_step,
                                 .accumulate = accumulate};
  if (output == D_GATES && !column) {
    product.ahead[0] = rnn_prefetch_rows(now->job, now->job->call->in[SAVED], now->samples, now->iteration - 1);
    product.ahead[1] = rnn_prefetch_rows(now->job, now->job->call->in[EXTRA], now->samples, now->iteration - 2);
  }
  run_product(now, &product);
}

/* Completes the gradient of this step's h, and fills in the previous h. */
static gradient_rows enter_step(const rnn_step_state *now, int64_t sample) {
  const rnn_job *job = now->job;
  const gradient_rows r = gradient_rows_of(now, sample);
  const float *dy = row_at(job->call->in[D_HIDDEN], sample, now->time);
  if (dy) job->kernels->add(r.dh, r.dh, dy, job->units, false);
  rnn_dropout(job, r.dh, sample, now->time);
  copy_row(r.previous_h, previous_state(now, HIDDEN, sample, 0), job->units);
  return r;
}

/* Samples in their padding keep their dh, so with lengths the step's product adds to it, and the others clear theirs.
 */
static bool has_lengths(const rnn_job *job) { return job->call->in[RNN_LENGTHS]->data; }

static void rnn_cell_backward(const rnn_step_state *now, int64_t sample) {
  const rnn_job *job = now->job;
  const gradient_rows r = enter_step(now, sample);
  job->kernels->activation_gradient(job->params.cell.hidden, r.da, r.dh, r.saved, job->units);
  if (has_lengths(job)) copy_row(r.dh, NULL, job->units);
}

static void lstm_cell_backward(const rnn_step_state *now, int64_t sample) {
  const rnn_job *job = now->job;
  const gradient_rows r = enter_step(now, sample);
  const float *previous_c = previous_state(now, EXTRA, sample, job->units);
  if (!previous_c) copy_row(r.spare, NULL, job->units);
  job->kernels->lstm_step_gradient(&job->params.cell, r.da, r.saved, previous_c ? previous_c : r.spare, r.extra, r.dh,
                                   r.dh + job->units);
  if (has_lengths(job)) copy_row(r.dh, NULL, job->units);
}

static void gru_blend_backward(const rnn_step_state *now, int64_t sample) {
  const rnn_job *job = now->job;
  const gradient_rows r = enter_step(now, sample);
  job->kernels->gru_blend_gradient(&job->params.cell, r.da, r.saved, r.previous_h, r.dh);
  if (!job->params.reset_after) return;
  job->kernels->gru_reset_gradient(&job->params.cell, r.da, r.saved, r.da + 2 * job->units,
                                   row_at(job->call->out[D_CANDIDATE], sample, now->time), r.extra);
}

/* For a GRU that resets before its product. `spare` has the gradient of the h that was reset. */
static void gru_reset_backward(const rnn_step_state *now, int64_t sample) {
  const rnn_job *job = now->job;
  const gradient_rows r = gradient_rows_of(now, sample);
  job->kernels->gru_reset_gradient(&job->params.cell, r.da, r.saved, r.spare, r.spare, r.previous_h);
  job->kernels->add(r.dh, r.dh, r.spare, job->units, false);
}

static void backward_step(const rnn_step_state *now) {
  static sample_fn *const cells[] = {
      [NNTC_RNN] = rnn_cell_backward, [NNTC_LSTM] = lstm_cell_backward, [NNTC_GRU] = gru_blend_backward};
  const rnn_job *job = now->job;
  const gradient_rows first = gradient_rows_of(now, now->samples.begin);
  const bool is_gru = job->params.kind == NNTC_GRU;
  for_each_sample(now, cells[job->params.kind]);
  if (is_gru && !job->params.reset_after) {
    multiply_backward(now, D_GATES, 2 * job->units, job->candidate_weight, first.spare, false);
    for_each_sample(now, gru_reset_backward);
  }
  if (!now->iteration && !job->call->out[D_FIRST_STATE]->data) return;
  if (is_gru && job->params.reset_after) multiply_backward(now, D_CANDIDATE, 0, job->candidate_weight, first.dh, true);
  multiply_backward(now, D_GATES, 0, job->weight, first.dh, is_gru || has_lengths(job));
}

static void backward_task(const void *context, int64_t task, int slot) {
  const rnn_job *job = context;
  rnn_step_state now = {job, rnn_samples(job, task)};
  for (int64_t sample = now.samples.begin; sample < now.samples.end; sample++) {
    copy_row(gradient_rows_of(&now, sample).dh, row_at(job->call->in[D_LAST_STATE], sample, 0), job->state);
  }
  for (now.iteration = job->steps - 1; now.iteration >= 0; now.iteration--) {
    now.time = rnn_time(job, now.iteration);
    if (clear_padding(&now, ~NNTC_OPERAND(D_FIRST_STATE))) backward_step(&now);
  }
  for (int64_t sample = now.samples.begin; sample < now.samples.end; sample++) {
    copy_row(row_at(job->call->out[D_FIRST_STATE], sample, 0), gradient_rows_of(&now, sample).dh, job->state);
  }
}

static void backward_run(const nntc_call *call) { rnn_run(call, true, backward_task); }

static nntc_status backward_infer(const nntc_call *call, nntc_tensor *out) {
  const nntc_rnn_settings *p = call->params;
  out[PREVIOUS_HIDDEN] = nntc_float_tensor(call->in[HIDDEN]->shape);
  if (call->in[FIRST_STATE]->dtype) out[D_FIRST_STATE] = nntc_float_tensor(call->in[FIRST_STATE]->shape);
  if (p->kind == NNTC_GRU && p->reset_after) out[D_CANDIDATE] = out[PREVIOUS_HIDDEN];
  return NNTC_OK;
}

static const nntc_op_type backward = {
    .name = "rnn_gradient",
    .dtypes = {[RNN_LENGTHS] = NNTC_TAKES_INT32},
    .compressible_inputs = NNTC_OPERAND(SAVED) | NNTC_OPERAND(HIDDEN) | NNTC_OPERAND(EXTRA),
    .params_size = sizeof(nntc_rnn_settings),
    .infer = backward_infer,
    .scratch_bytes = rnn_scratch_bytes,
    .flop = rnn_flop,
    .run = backward_run,
    .in_place = NNTC_OPERAND(SAVED),
    .optional_outputs = NNTC_OPERAND(D_FIRST_STATE),
};

static void rnn_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  const nntc_rnn_settings *p = op->params;
  const nntc_op back =
      nntc_emit_op(g, (nntc_op){&backward,
                                {op->out[RNN_SAVED], op->in[RNN_WEIGHT], op->in[RNN_FIRST_STATE], op->out[RNN_HIDDEN],
                                 op->out[RNN_EXTRA], dy[RNN_HIDDEN], dy[RNN_LAST_STATE], op->in[RNN_LENGTHS]},
                                .params = p});
  const nntc_value da = back.out[D_GATES], previous_h = back.out[PREVIOUS_HIDDEN];
  const int64_t candidate_offset = 2 * p->cell.units;
  dx[RNN_GATES] = da;
  dx[RNN_FIRST_STATE] = back.out[D_FIRST_STATE];
  nntc_value du = da; /* The gradient of the hidden state's product. */
  if (p->kind == NNTC_GRU && p->reset_after) {
    du = nntc_concat(g, (nntc_value[]){nntc_slice(g, da, 3, 0, candidate_offset), back.out[D_CANDIDATE]}, 2, 3);
  }
  if (p->kind == NNTC_GRU && !p->reset_after) { /* Then the candidate has multiplied the h that was reset. */
    nntc_value blocks[2];
    blocks[0] = nntc_weight_gradient(g, nntc_slice(g, du, 3, 0, candidate_offset), previous_h);
    blocks[1] = nntc_weight_gradient(g, nntc_slice(g, du, 3, candidate_offset, p->cell.units), op->out[RNN_EXTRA]);
    dx[RNN_WEIGHT] = nntc_concat(g, blocks, 2, 0);
  } else {
    dx[RNN_WEIGHT] = nntc_weight_gradient(g, du, previous_h);
  }
  dx[RNN_BIAS] = nntc_sum_by_column(g, du);
}

/* What an RNN and its gradient share. Samples never meet, so each thread takes some through all of time. */
#ifndef NNTC_GRAPH_OPS_RNN_H
#define NNTC_GRAPH_OPS_RNN_H

#include "graph/ops/ops.h"
#include "tensor/kernels/packed_product.h"

/* The forward op's inputs and outputs. The extra is an LSTM's c, or what a GRU's candidate needs for its gradient. */
enum { NNTC_RNN_GATES, NNTC_RNN_WEIGHT, NNTC_RNN_FIRST_STATE, NNTC_RNN_BIAS };
enum { NNTC_RNN_SAVED, NNTC_RNN_HIDDEN, NNTC_RNN_EXTRA, NNTC_RNN_LAST_STATE };

typedef struct {
  const nntc_call *call;
  const nntc_kernels *kernels;
  nntc_rnn_settings params;
  int64_t samples, steps, units, gates, state; /* The last three are widths. */
  int64_t tasks;
  nntc_panels weight, candidate_weight; /* A GRU has its third block apart. */
  float *rows;                          /* In scratch, for each sample: its state, then room for its gates. */
  int64_t row_step;
} nntc_rnn_job;

/* One task's samples at one time. */
typedef struct {
  const nntc_rnn_job *job;
  nntc_range samples;
  int64_t turn, time;
} nntc_rnn_turn;

size_t nntc_rnn_scratch_bytes(const nntc_call *call);
double nntc_rnn_flop(const nntc_call *call);

/* Packs the weight for the way forward or back, and runs the tasks. */
void nntc_rnn_run(const nntc_call *call, bool backward, nntc_task_fn *task);

static inline nntc_range nntc_rnn_samples(const nntc_rnn_job *job, int64_t task) {
  return nntc_share(job->samples, 1, task, job->tasks);
}

/* The time that is visited in that turn. */
static inline int64_t nntc_rnn_time(const nntc_rnn_job *job, int64_t turn) {
  return job->params.reverse ? job->steps - 1 - turn : turn;
}

/* The row of a sequence, or at time 0 of a state. Null if the tensor is absent. */
static inline float *nntc_row_at(const nntc_tensor *tensor, int64_t sample, int64_t time) {
  return tensor->data ? nntc_floats(tensor) + (sample * tensor->shape.dims[2] + time) * tensor->shape.dims[3] : NULL;
}

/* The samples' rows in that turn, which lie too far apart for the hardware to foresee. There may be none. */
static inline nntc_prefetch_range nntc_rows_in_turn(const nntc_rnn_job *job, const nntc_tensor *tensor,
                                                    nntc_range samples, int64_t turn) {
  if (!tensor->data || turn < 0 || turn >= job->steps) return (nntc_prefetch_range){0};
  const int64_t width = tensor->shape.dims[3];
  return (nntc_prefetch_range){nntc_row_at(tensor, samples.begin, nntc_rnn_time(job, turn)), nntc_length(samples),
                               width, job->steps * width};
}

/* Null stands for zeros, or for no destination. */
void nntc_copy_row(float *to, const float *from, int64_t count);

/* Applies the dropout mask of that sample and time. */
void nntc_rnn_drop(const nntc_rnn_job *job, float *h, int64_t sample, int64_t time);

void nntc_rnn_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx);

#endif

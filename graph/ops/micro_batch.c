/* The ops of the micro-batch loop. A micro-batch's samples are contiguous in every layout. */
#include <string.h>

#include "graph/ops/memory_ops.h"

nntc_status nntc_infer_as_described(const nntc_call *call, nntc_tensor *out) {
  out[0] = *(const nntc_tensor *)call->params;
  return NNTC_OK;
}

nntc_value nntc_emit_described(nntc_graph *g, const nntc_op_type *type, nntc_value x, nntc_tensor result) {
  return NNTC_EMIT(g, type, .in = {x}, .params = &result);
}

/* The markers count as checks, so that no state is written before the last micro-batch has finished. */
static nntc_status pass(const nntc_call *call) { return NNTC_OK; }

const nntc_op_type nntc_op_micro_batch_begin = {
    .name = "micro_batch_begin",
    .check = pass,
    .batch = {nntc_batch_unaffected},
};
const nntc_op_type nntc_op_micro_batch_end = {
    .name = "micro_batch_end",
    .check = pass,
    .batch = {nntc_batch_unaffected},
};

static void take_run(const nntc_call *call) {
  const size_t bytes = nntc_tensor_bytes(call->out[0]);
  memcpy(call->out[0]->data, (const char *)call->in[0]->data + (size_t)call->step->micro_batch * bytes, bytes);
}

const nntc_op_type nntc_op_take_micro_batch = {.name = "take_micro_batch", NNTC_DESCRIBED_OP, .run = take_run};

static void concat_run(const nntc_call *call) {
  const size_t bytes = nntc_tensor_bytes(call->in[0]);
  memcpy((char *)call->out[0]->data + (size_t)call->step->micro_batch * bytes, call->in[0]->data, bytes);
}

const nntc_op_type nntc_op_concat_micro_batches = {
    .name = "concat_micro_batches", NNTC_DESCRIBED_OP, .run = concat_run, .spans_micro_batches = true};

static void average_range(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const float *x = call->in[0]->data, share = 1 / (float)call->step->micro_batches;
  float *mean = call->out[0]->data;
  if (!call->step->micro_batch) memset(mean + begin, 0, (size_t)(end - begin) * sizeof *mean);
  for (int64_t i = begin; i < end; i++) mean[i] += x[i] * share;
}

static void average_run(const nntc_call *call) { nntc_split_elements(call, 3, average_range); }

const nntc_op_type nntc_op_average_micro_batches = {
    .name = "average_micro_batches", NNTC_DESCRIBED_OP, .run = average_run, .spans_micro_batches = true};

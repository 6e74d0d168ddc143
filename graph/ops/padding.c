#include "graph/ops/padding.h"

#include <string.h>

#include "graph/ops/ops.h"

static nntc_status lengths_infer(const nntc_call *call, nntc_tensor *out) {
  out[0] = (nntc_tensor){NNTC_SHAPE(call->in[0]->shape.dims[0]), &nntc_dtype_int32};
  return NNTC_OK;
}

static void lengths_run(const nntc_call *call) {
  const int64_t samples = call->in[0]->shape.dims[0], tokens = nntc_tensor_elements(call->in[0]) / samples;
  for (int64_t sample = 0; sample < samples; sample++) {
    const int32_t *labels = nntc_sample_of(call->in[0], sample);
    int64_t length = tokens;
    while (length > 0 && labels[length - 1] == NNTC_IGNORE_INDEX) length--;
    ((int32_t *)call->out[0]->data)[sample] = (int32_t)length;
  }
}

static const nntc_op_type labeled_lengths = {
    .name = "labeled_lengths",
    .dtypes = {NNTC_TAKES_INT32},
    .infer = lengths_infer,
    .run = lengths_run,
    .batch = {nntc_batch_first_axis},
    .stops_gradient = true,
};

nntc_value nntc_labeled_lengths(nntc_graph *g, nntc_value labels) {
  return NNTC_EMIT(g, &labeled_lengths, .in = {labels});
}

/* The rows of a single sample are together already. */
size_t nntc_unpadded_rows_bytes(const nntc_call *call) {
  const nntc_tensor *lengths = call->in[NNTC_LINEAR_LENGTHS];
  if (!lengths->dtype || nntc_tensor_elements(lengths) == 1) return 0;
  return nntc_align(nntc_tensor_bytes(call->in[0]), NNTC_VECTOR_ALIGNMENT);
}

static nntc_tensor first_rows(const nntc_tensor *tensor, int64_t rows) {
  nntc_tensor part = *tensor;
  part.shape = NNTC_SHAPE(rows, nntc_shape_last(&tensor->shape));
  return part;
}

static size_t row_bytes(const nntc_tensor *tensor) { return (size_t)nntc_shape_last(&tensor->shape) * sizeof(float); }

static void gather_rows(char *to, const nntc_tensor *from, const int32_t *lengths) {
  for (int64_t sample = 0; sample < from->shape.dims[0]; sample++) {
    const size_t bytes = (size_t)lengths[sample] * row_bytes(from);
    memcpy(to, nntc_sample_of(from, sample), bytes);
    to += bytes;
  }
}

/* Rows only move towards the end, so the last sample goes first. */
static void spread_rows(const nntc_tensor *tensor, const int32_t *lengths, int64_t rows) {
  const size_t sample_bytes = nntc_tensor_bytes(tensor) / (size_t)tensor->shape.dims[0];
  for (int64_t sample = tensor->shape.dims[0]; sample--;) {
    const size_t bytes = (size_t)lengths[sample] * row_bytes(tensor);
    rows -= lengths[sample];
    char *to = nntc_sample_of(tensor, sample);
    const char *from = (const char *)tensor->data + (size_t)rows * row_bytes(tensor);
    if (to != from) memmove(to, from, bytes);
    memset(to + bytes, 0, sample_bytes - bytes);
  }
}

void nntc_run_on_unpadded_rows(const nntc_call *call, void (*run)(const nntc_call *call)) {
  const nntc_tensor *x = call->in[0];
  const int32_t *lengths = call->in[NNTC_LINEAR_LENGTHS]->data;
  const int64_t samples = x->shape.dims[0], tokens = nntc_shape_product(&x->shape, 1, x->shape.rank - 1);
  int64_t rows = 0;
  bool has_gaps = false;
  for (int64_t sample = 0; sample < samples; sample++) {
    has_gaps |= lengths[sample] > 0 && rows < sample * tokens;
    rows += lengths[sample];
  }
  nntc_tensor in = first_rows(x, rows);
  const nntc_tensor out = first_rows(call->out[0], rows);
  if (has_gaps) gather_rows(in.data = call->scratch, x, lengths);
  nntc_call part = *call;
  part.in[0] = &in;
  part.out[0] = &out;
  part.scratch = (char *)call->scratch + nntc_unpadded_rows_bytes(call);
  if (rows) run(&part);
  spread_rows(call->out[0], lengths, rows);
}

/* Rescaling of model inputs. */
#include <math.h>

#include "graph/ops/ops.h"

static void rescale(float *y, const float *x, int64_t count) {
  float low = x[0], high = x[0];
  for (int64_t i = 1; i < count; i++) {
    low = x[i] < low ? x[i] : low;
    high = x[i] > high ? x[i] : high;
  }
  const double scale = high > low ? 1 / ((double)high - low) : 0;
  for (int64_t i = 0; i < count; i++) y[i] = (float)(((double)x[i] - low) * scale);
}

static void rescale_run(const nntc_call *call) {
  const int64_t count = nntc_tensor_elements(call->in[0]);
  const int64_t size = *(const bool *)call->params ? count / call->in[0]->shape.dims[0] : count;
  for (int64_t at = 0; at < count; at += size) {
    rescale(nntc_floats(call->out[0]) + at, nntc_floats(call->in[0]) + at, size);
  }
}

static bool rescale_batch(nntc_batch_query *q) {
  const bool per_sample = *(const bool *)q->call->params;
  return per_sample && nntc_batch_first_axis(q);
}

static const nntc_op_type rescale_to_unit = {
    .name = "normalization",
    .params_size = sizeof(bool),
    .run = rescale_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .in_place = NNTC_OPERAND(0),
    .batch = {rescale_batch},
};

nntc_value nntc_rescale_to_unit(nntc_graph *g, nntc_value x, bool per_sample) {
  return NNTC_EMIT(g, &rescale_to_unit, .in = {x}, .params = &per_sample);
}

static void standardize_samples(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const int64_t size = nntc_shape_product(&call->in[0]->shape, 1, call->in[0]->shape.rank);
  const double wanted_length = *(const bool *)call->params ? sqrt((double)size) : (double)size;
  for (int64_t at = begin * size; at < end * size; at += size) {
    const float *x = nntc_floats(call->in[0]) + at;
    double sum = 0, spread = 0;
    for (int64_t i = 0; i < size; i++) sum += x[i];
    const double mean = sum / (double)size;
    for (int64_t i = 0; i < size; i++) spread += (x[i] - mean) * (x[i] - mean);
    const double scale = spread > 0 ? wanted_length / sqrt(spread) : 0;
    for (int64_t i = 0; i < size; i++) nntc_floats(call->out[0])[at + i] = (float)((x[i] - mean) * scale);
  }
}

static void standardize_run(const nntc_call *call) { nntc_split_samples(call, 32, standardize_samples); }

static const nntc_op_type standardize = {
    .name = "standardization",
    .params_size = sizeof(bool),
    .run = standardize_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .in_place = NNTC_OPERAND(0),
    .batch = {nntc_batch_first_axis},
};

nntc_value nntc_standardize(nntc_graph *g, nntc_value x, bool unit_variance) {
  return NNTC_EMIT(g, &standardize, .in = {x}, .params = &unit_variance);
}

/* Classifying by the nearest mean. Neither op has a gradient. */
#include <float.h>
#include <math.h>

#include "graph/ops/ops.h"

enum { MEANS, COUNTS, X, LABEL };

static nntc_status scores_infer(const nntc_call *call, nntc_tensor *out) {
  out[0].shape = NNTC_SHAPE(call->in[X]->shape.dims[0], 1, 1, call->in[MEANS]->shape.dims[0]);
  return NNTC_OK;
}

static void scores_range(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const int64_t classes = call->in[MEANS]->shape.dims[0], size = call->in[MEANS]->shape.dims[1];
  for (int64_t i = begin; i < end; i++) {
    const double squared = call->device->kernels->squared_distance(
        nntc_floats(call->in[X]) + i / classes * size, nntc_floats(call->in[MEANS]) + i % classes * size, size);
    nntc_floats(call->out[0])[i] = nntc_floats(call->in[COUNTS])[i % classes] > 0 ? (float)-sqrt(squared) : -FLT_MAX;
  }
}

static void scores_run(const nntc_call *call) {
  nntc_split_elements(call, 2 * call->in[MEANS]->shape.dims[1], scores_range);
}

static const nntc_op_type scores = {
    .name = "centroid_scores",
    .infer = scores_infer,
    .run = scores_run,
    .batch = {nntc_batch_first_axis, .shared = NNTC_OPERAND(MEANS) | NNTC_OPERAND(COUNTS)},
};

nntc_value nntc_centroid_scores(nntc_graph *g, nntc_value means, nntc_value counts, nntc_value x) {
  return NNTC_EMIT(g, &scores, .in = {means, counts, x});
}

static void update_run(const nntc_call *call) {
  const int64_t classes = call->in[MEANS]->shape.dims[0], size = call->in[MEANS]->shape.dims[1];
  for (int64_t sample = 0; sample < call->in[X]->shape.dims[0]; sample++) {
    const float *label = nntc_floats(call->in[LABEL]) + sample * classes, *x = nntc_floats(call->in[X]) + sample * size;
    int64_t best = 0;
    for (int64_t i = 1; i < classes; i++) best = label[i] > label[best] ? i : best;
    if (label[best] == 0) continue; /* The sample has no label. */
    const float share = 1 / ++nntc_floats(call->in[COUNTS])[best];
    float *mean = nntc_floats(call->in[MEANS]) + best * size;
    for (int64_t i = 0; i < size; i++) mean[i] = (float)(mean[i] + ((double)x[i] - mean[i]) * share);
  }
}

static const nntc_op_type update = {
    .name = "centroid_update", .run = update_run, .updated_inputs = 2, .stops_gradient = true};

void nntc_update_centroids(nntc_graph *g, nntc_value means, nntc_value counts, nntc_value x, nntc_value label) {
  nntc_require_finite(g, x, "a feature");
  nntc_emit_op(g, (nntc_op){&update, {means, counts, x, label}});
}

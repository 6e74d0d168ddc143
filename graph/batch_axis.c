#include "graph/batch_axis.h"

#include <string.h>

bool nntc_batch_is_outermost(nntc_batch_dim dim, const nntc_shape *shape, int64_t samples) {
  return nntc_holds_batch(dim) && dim.axis == 0 && shape->dims[0] == samples * dim.repeat;
}

nntc_batch_dim nntc_batch_on_axis(int axis, int64_t repeat) {
  if (repeat > INT32_MAX) return (nntc_batch_dim){0};
  return (nntc_batch_dim){.kind = NNTC_BATCH_AXIS, .axis = (uint8_t)axis, .repeat = (int32_t)repeat};
}

nntc_batch_dim nntc_batch_outermost(const nntc_shape *shape, int64_t samples) {
  if (samples == 1 || !shape->rank || shape->dims[0] % samples) return (nntc_batch_dim){0};
  return nntc_batch_on_axis(0, shape->dims[0] / samples);
}

static bool is_shared(const nntc_batch_query *q, int in) { return (q->shared & NNTC_OPERAND(in)) != 0; }

/* Returns the first input that has a batch axis, or -1. */
static int first_batched_input(const nntc_batch_query *q) {
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
    if (nntc_holds_batch(q->in[in])) return in;
  }
  return -1;
}

/* An input that has other values along the batch's axis would give each place in the batch its own result. */
static bool inputs_agree(const nntc_batch_query *q, int batched) {
  const nntc_batch_dim dim = q->in[batched];
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
    const nntc_tensor *tensor = q->call->in[in];
    if (!tensor->dtype || is_shared(q, in)) continue;
    if (nntc_holds_batch(q->in[in])) {
      if (q->in[in].axis != dim.axis || q->in[in].repeat != dim.repeat) return false;
    } else if (dim.axis < tensor->shape.rank && tensor->shape.dims[dim.axis] != 1) {
      return false;
    }
  }
  return true;
}

bool nntc_batch_unaffected(nntc_batch_query *q) { return true; }

bool nntc_batch_elementwise(nntc_batch_query *q) {
  const int batched = first_batched_input(q);
  if (batched < 0) return true;
  for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) q->out[out] = q->in[batched];
  return inputs_agree(q, batched);
}

bool nntc_batch_across(nntc_batch_query *q, int axis) {
  const int batched = first_batched_input(q);
  return batched < 0 || (q->in[batched].axis != axis && nntc_batch_elementwise(q));
}

bool nntc_batch_rowwise(nntc_batch_query *q) { return nntc_batch_across(q, q->call->in[0]->shape.rank - 1); }

bool nntc_batch_first_axis(nntc_batch_query *q) {
  const int batched = first_batched_input(q);
  return batched < 0 || (q->in[batched].axis == 0 && nntc_batch_elementwise(q));
}

bool nntc_batch_per_sample(nntc_batch_query *q) {
  const int batched = first_batched_input(q);
  if (batched < 0) return true;
  return nntc_batch_is_outermost(q->in[batched], &q->call->in[batched]->shape, q->samples) && nntc_batch_elementwise(q);
}

/* Each micro-batch draws other numbers, so a value that all samples share would differ between them. */
bool nntc_batch_random(nntc_batch_query *q) {
  return q->samples == 1 || (first_batched_input(q) >= 0 && nntc_batch_per_sample(q));
}

bool nntc_batch_loss(nntc_batch_query *q) {
  if (first_batched_input(q) < 0) return true;
  const bool is_independent = nntc_batch_per_sample(q);
  q->out[0] = (nntc_batch_dim){.kind = NNTC_BATCH_MEAN};
  return is_independent;
}

/* The mean of the micro-batches' means is the batch's mean, and only an affine function preserves that. */
static bool samples_are_independent(const nntc_op_type *type, nntc_batch_query *q) {
  if (!type->batch.rule) return false;
  bool reads_mean = false;
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
    if (is_shared(q, in) && q->in[in].kind != NNTC_NO_BATCH) return false;
    reads_mean |= q->in[in].kind == NNTC_BATCH_MEAN;
  }
  if (!reads_mean || type->check) return type->batch.rule(q);
  q->out[0] = (nntc_batch_dim){.kind = NNTC_BATCH_MEAN};
  return type->batch.is_affine && !q->call->relu && first_batched_input(q) < 0;
}

/* An op that mixes samples may still give a result for each, and the ops behind it may keep those apart. */
static void propagate_batch_axis(nntc_batch_query *q) {
  memset(q->out, 0, sizeof q->out);
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
    const nntc_shape *from = &q->call->in[in]->shape;
    if (!nntc_holds_batch(q->in[in]) || q->in[in].axis != 0) continue;
    for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) {
      const nntc_shape *to = &q->call->out[out]->shape;
      if (to->rank == from->rank && to->dims[0] == from->dims[0]) q->out[out] = q->in[in];
    }
  }
}

static bool touches_gradient(const nntc_graph *g, const nntc_op *op) {
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
    if (g->values.items[op->in[in]].kind == NNTC_VALUE_GRADIENT) return true;
  }
  for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) {
    if (g->values.items[op->out[out]].kind == NNTC_VALUE_GRADIENT) return true;
  }
  return false;
}

static void propagate_through_op(const nntc_graph *g, size_t index, const nntc_batch_map *map) {
  const nntc_op *op = &g->ops.items[index];
  const nntc_call call = nntc_graph_call(g, op);
  nntc_batch_query q = {.call = &call, .samples = map->samples, .shared = op->type->batch.shared};
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) q.in[in] = map->dims[op->in[in]];
  map->mixes[index] = !samples_are_independent(op->type, &q);
  if (map->mixes[index]) propagate_batch_axis(&q);
  for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) {
    if (op->out[out]) map->dims[op->out[out]] = q.out[out];
  }
}

bool nntc_map_batch(nntc_graph *g, nntc_batch_map *map) {
  *map = (nntc_batch_map){.dims = NNTC_PER_VALUE(g, nntc_batch_dim)};
  map->mixes = nntc_pass_array(g, g->ops.count + 1, sizeof(bool));
  if (!map->dims || !map->mixes) return false;
  for (size_t value = 1; value < g->values.count; value++) {
    const nntc_value_info *info = &g->values.items[value];
    if (info->kind != NNTC_VALUE_BATCH || !info->tensor.shape.rank || g->is_unbatched) continue;
    if (!map->samples) map->samples = info->tensor.shape.dims[0];
    map->dims[value] = nntc_batch_outermost(&info->tensor.shape, map->samples);
  }
  if (!map->samples) map->samples = 1;
  for (size_t i = 0; i < g->ops.count; i++) {
    if (!touches_gradient(g, &g->ops.items[i])) propagate_through_op(g, i, map);
  }
  return true;
}

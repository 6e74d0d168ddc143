#include "nntrainer-c/schedule/liveness.h"

#include "nntrainer-c/passes/passes.h"
#include "nntrainer-c/schedule/buffers.h"
#include "nntrainer-c/schedule/cost.h"
#include "tensor/quant/groups.h"

enum { MIN_DROPPED_BYTES = 64 << 10 };
static const double MAX_DROPPING_COST = 0.03; /* A fraction of the step's cost. */

static bool is_state(const nntc_graph *g, nntc_value value) { return g->values.items[value].kind == NNTC_VALUE_STATE; }

static void describe_values(const nntc_graph *g, const nntc_value *viewed, nntc_liveness *liveness) {
  for (nntc_value value = 0; value < (nntc_value)liveness->value_count; value++) {
    const nntc_tensor *tensor = nntc_tensor_of(g, value);
    const size_t bytes = !value ? 0 : (is_state(g, value) ? nntc_tensor_footprint : nntc_tensor_bytes)(tensor);
    liveness->values[value] = (nntc_value_liveness){
        viewed[value], viewed[value], -1, bytes, .deadline = NNTC_NEVER, .is_state = is_state(g, viewed[value])};
  }
  for (int32_t time = 0; time < (int32_t)liveness->ops.count; time++) {
    const nntc_op *op = &liveness->ops.items[time];
    for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) {
      if (!op->out[out]) continue;
      nntc_value_liveness *output = &liveness->values[op->out[out]];
      output->producer = time;
      if (out >= op->type->updated_inputs) continue;
      output->root = liveness->values[op->in[out]].root;
      output->is_state = liveness->values[output->root].is_state;
      liveness->values[output->root].deadline = (int32_t)nntc_min(liveness->values[output->root].deadline, time);
    }
  }
}

/* Only counts the use while the value's array of uses is not allocated. */
static void record_use(nntc_liveness *liveness, nntc_value value, int32_t time) {
  nntc_value_liveness *root = &liveness->values[liveness->values[value].root];
  if (!value) return;
  if (root->uses) root->uses[root->use_count] = time;
  root->use_count++;
  root->last_use = time;
}

static void record_uses(const nntc_graph *g, nntc_liveness *liveness) {
  for (int32_t time = 0; time < (int32_t)liveness->ops.count; time++) {
    const nntc_op *op = &liveness->ops.items[time];
    for (int in = 0; in < NNTC_MAX_INPUTS && !op->type->is_view; in++) record_use(liveness, op->in[in], time);
  }
  for (size_t i = 0; i < g->results.count; i++) record_use(liveness, g->results.items[i], (int32_t)liveness->ops.count);
}

static nntc_value_liveness *root_of(const nntc_liveness *liveness, nntc_value value) {
  return &liveness->values[liveness->values[value].root];
}

/* Gradients are never recomputed, since that would repeat the backward pass up to them. */
static void find_recomputable(const nntc_graph *g, nntc_liveness *liveness) {
  for (size_t time = 0; time < liveness->ops.count; time++) {
    const nntc_op *op = &liveness->ops.items[time];
    int32_t deadline = NNTC_NEVER;
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
      deadline = (int32_t)nntc_min(deadline, root_of(liveness, op->in[in])->deadline);
    }
    for (int out = 0; out < NNTC_MAX_OUTPUTS && !op->type->is_view && !op->type->spans_micro_batches; out++) {
      if (!op->out[out] || g->values.items[op->out[out]].kind != NNTC_VALUE_ACTIVATION) continue;
      liveness->values[op->out[out]].is_recomputable = true;
      liveness->values[op->out[out]].deadline = deadline;
    }
  }
  for (size_t time = liveness->ops.count; time--;) {
    const nntc_op *op = &liveness->ops.items[time];
    int32_t until = 0;
    for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) {
      const nntc_value_liveness *output = &liveness->values[op->out[out]];
      if (output->is_recomputable) until = (int32_t)nntc_max(until, nntc_max(output->last_use, output->retained_until));
    }
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
      nntc_value_liveness *source = root_of(liveness, op->in[in]);
      source->retained_until = (int32_t)nntc_max(source->retained_until, until);
    }
  }
  for (nntc_value value = 0; value < (nntc_value)liveness->value_count; value++) {
    if (liveness->values[value].is_recomputable || is_state(g, value)) liveness->values[value].retained_until = 0;
    liveness->ends_retention[liveness->values[value].retained_until] = true;
  }
}

/* An output is dropped after the forward pass if one cheap op recomputes it from values that are saved anyway. */
static void choose_drops(const nntc_graph *g, nntc_liveness *liveness) {
  double allowance = 0;
  for (size_t time = 0; time < liveness->ops.count; time++) allowance += MAX_DROPPING_COST * liveness->costs[time];
  for (size_t time = 0; time < liveness->end_of_forward; time++) {
    const nntc_op *op = &liveness->ops.items[time];
    nntc_value_liveness *output = &liveness->values[op->out[0]];
    bool drops = output->is_recomputable && !op->type->flop && !op->out[1] && liveness->costs[time] <= allowance &&
                 output->bytes >= MIN_DROPPED_BYTES && output->last_use > (int32_t)liveness->end_of_forward &&
                 output->last_use < (int32_t)liveness->ops.count && output->last_use <= output->deadline;
    for (int in = 0; drops && in < NNTC_MAX_INPUTS; in++) {
      const nntc_value_liveness *source = root_of(liveness, op->in[in]);
      drops = !op->in[in] || is_state(g, op->in[in]) || (source->last_use >= output->last_use && !source->is_dropped);
    }
    output->is_dropped = drops;
    liveness->drops_any |= drops;
    allowance -= drops ? liveness->costs[time] : 0;
  }
}

nntc_status nntc_analyze_liveness(nntc_graph *g, const nntc_device *device, nntc_liveness *liveness) {
  const nntc_value *viewed = nntc_find_view_bases(g);
  *liveness = (nntc_liveness){g->ops,
                              g->values.count,
                              NNTC_PER_VALUE(g, nntc_value_liveness),
                              nntc_pass_array(g, g->ops.count, sizeof(double)),
                              nntc_pass_array(g, g->ops.count, sizeof(size_t)),
                              nntc_pass_array(g, g->ops.count + 1, sizeof(bool)),
                              nntc_end_of_forward(g)};
  if (!viewed || !liveness->values || !liveness->costs || !liveness->scratch_bytes || !liveness->ends_retention) {
    return g->status;
  }
  for (size_t time = 0; time < g->ops.count; time++) {
    liveness->costs[time] = nntc_op_cost(g, &g->ops.items[time], device);
    liveness->scratch_bytes[time] = nntc_op_scratch_bytes(g, &g->ops.items[time], device);
  }
  describe_values(g, viewed, liveness);
  record_uses(g, liveness);
  for (size_t value = 0; value < liveness->value_count; value++) {
    liveness->values[value].uses = NNTC_NEW(g->region, int32_t, (size_t)liveness->values[value].use_count);
    liveness->values[value].use_count = 0;
    if (!liveness->values[value].uses) return NNTC_NO_MEMORY;
  }
  record_uses(g, liveness);
  find_recomputable(g, liveness);
  choose_drops(g, liveness);
  return NNTC_OK;
}

size_t nntc_largest_op_bytes(const nntc_liveness *liveness, bool pages_parameters) {
  size_t largest = 1, accumulator_bytes = 0; /* Accumulators stay resident for the whole micro-batch loop. */
  for (size_t time = 0; time < liveness->ops.count; time++) {
    const nntc_op *op = &liveness->ops.items[time];
    size_t bytes = liveness->scratch_bytes[time];
    for (int in = 0; in < NNTC_MAX_INPUTS && !op->type->is_view; in++) {
      bool counts = pages_parameters || !liveness->values[op->in[in]].is_state;
      for (int other = 0; other < in; other++) {
        counts &= root_of(liveness, op->in[other]) != root_of(liveness, op->in[in]);
      }
      if (counts) bytes += root_of(liveness, op->in[in])->bytes;
    }
    for (int out = op->type->in_place ? 1 : 0;
         out < NNTC_MAX_OUTPUTS && !op->type->is_view && !op->type->updated_inputs; out++) {
      bytes += liveness->values[op->out[out]].bytes;
    }
    largest = nntc_max_bytes(largest, bytes);
    if (op->type->spans_micro_batches) accumulator_bytes += liveness->values[op->out[0]].bytes;
  }
  return nntc_max_bytes(largest, accumulator_bytes);
}

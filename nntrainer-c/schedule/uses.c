#include "nntrainer-c/schedule/uses.h"

#include "nntrainer-c/passes/passes.h"
#include "nntrainer-c/schedule/buffers.h"
#include "nntrainer-c/schedule/cost.h"
#include "tensor/quant/groups.h"

enum { FEWEST_DROPPED_BYTES = 64 << 10 };
static const double MOST_DROPPING_COST = 0.03; /* Of the step. */

static bool is_state(const nntc_graph *g, nntc_value value) { return g->values.items[value].kind == NNTC_VALUE_STATE; }

static void describe_values(const nntc_graph *g, const nntc_value *viewed, nntc_uses *u) {
  for (nntc_value value = 0; value < (nntc_value)u->value_count; value++) {
    const nntc_tensor *tensor = nntc_tensor_of(g, value);
    const size_t bytes = !value ? 0 : (is_state(g, value) ? nntc_tensor_footprint : nntc_tensor_bytes)(tensor);
    u->values[value] = (nntc_value_uses){viewed[value], viewed[value],          -1,
                                         bytes,         .deadline = NNTC_NEVER, .is_state = is_state(g, viewed[value])};
  }
  for (int32_t time = 0; time < (int32_t)u->ops.count; time++) {
    const nntc_op *op = &u->ops.items[time];
    for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) {
      if (!op->out[out]) continue;
      nntc_value_uses *made = &u->values[op->out[out]];
      made->maker = time;
      if (out >= op->type->updated_inputs) continue;
      made->root = u->values[op->in[out]].root;
      made->is_state = u->values[made->root].is_state;
      u->values[made->root].deadline = (int32_t)nntc_min(u->values[made->root].deadline, time);
    }
  }
}

/* The first round only counts. */
static void note_use(nntc_uses *u, nntc_value value, int32_t time) {
  nntc_value_uses *root = &u->values[u->values[value].root];
  if (!value) return;
  if (root->uses) root->uses[root->use_count] = time;
  root->use_count++;
  root->last_use = time;
}

static void note_uses(const nntc_graph *g, nntc_uses *u) {
  for (int32_t time = 0; time < (int32_t)u->ops.count; time++) {
    const nntc_op *op = &u->ops.items[time];
    for (int in = 0; in < NNTC_MAX_INPUTS && !op->type->is_view; in++) note_use(u, op->in[in], time);
  }
  for (size_t i = 0; i < g->results.count; i++) note_use(u, g->results.items[i], (int32_t)u->ops.count);
}

static nntc_value_uses *root_of(const nntc_uses *u, nntc_value value) { return &u->values[u->values[value].root]; }

/* Gradients are never made again: that would take the backward pass so far. */
static void find_what_can_be_redone(const nntc_graph *g, nntc_uses *u) {
  for (size_t time = 0; time < u->ops.count; time++) {
    const nntc_op *op = &u->ops.items[time];
    int32_t deadline = NNTC_NEVER;
    for (int in = 0; in < NNTC_MAX_INPUTS; in++)
      deadline = (int32_t)nntc_min(deadline, root_of(u, op->in[in])->deadline);
    for (int out = 0; out < NNTC_MAX_OUTPUTS && !op->type->is_view && !op->type->spans_micro_batches; out++) {
      if (!op->out[out] || g->values.items[op->out[out]].kind != NNTC_VALUE_ACTIVATION) continue;
      u->values[op->out[out]].can_redo = true;
      u->values[op->out[out]].deadline = deadline;
    }
  }
  for (size_t time = u->ops.count; time--;) {
    const nntc_op *op = &u->ops.items[time];
    int32_t until = 0;
    for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) {
      const nntc_value_uses *made = &u->values[op->out[out]];
      if (made->can_redo) until = (int32_t)nntc_max(until, nntc_max(made->last_use, made->kept_until));
    }
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
      nntc_value_uses *source = root_of(u, op->in[in]);
      source->kept_until = (int32_t)nntc_max(source->kept_until, until);
    }
  }
  for (nntc_value value = 0; value < (nntc_value)u->value_count; value++) {
    if (u->values[value].can_redo || is_state(g, value)) u->values[value].kept_until = 0;
    u->ends_keeping[u->values[value].kept_until] = true;
  }
}

/* An output is dropped if one cheap op makes it from what the backward pass keeps anyway. */
static void choose_drops(const nntc_graph *g, nntc_uses *u) {
  double allowance = 0;
  for (size_t time = 0; time < u->ops.count; time++) allowance += MOST_DROPPING_COST * u->costs[time];
  for (size_t time = 0; time < u->end_of_forward; time++) {
    const nntc_op *op = &u->ops.items[time];
    nntc_value_uses *made = &u->values[op->out[0]];
    bool drops = made->can_redo && !op->type->flop && !op->out[1] && u->costs[time] <= allowance &&
                 made->bytes >= FEWEST_DROPPED_BYTES && made->last_use > (int32_t)u->end_of_forward &&
                 made->last_use < (int32_t)u->ops.count && made->last_use <= made->deadline;
    for (int in = 0; drops && in < NNTC_MAX_INPUTS; in++) {
      const nntc_value_uses *source = root_of(u, op->in[in]);
      drops = !op->in[in] || is_state(g, op->in[in]) || (source->last_use >= made->last_use && !source->is_dropped);
    }
    made->is_dropped = drops;
    u->drops_any |= drops;
    allowance -= drops ? u->costs[time] : 0;
  }
}

nntc_status nntc_find_uses(nntc_graph *g, const nntc_device *device, nntc_uses *u) {
  const nntc_value *viewed = nntc_find_view_bases(g);
  *u = (nntc_uses){g->ops,
                   g->values.count,
                   NNTC_PER_VALUE(g, nntc_value_uses),
                   nntc_pass_array(g, g->ops.count, sizeof(double)),
                   nntc_pass_array(g, g->ops.count, sizeof(size_t)),
                   nntc_pass_array(g, g->ops.count + 1, sizeof(bool)),
                   nntc_end_of_forward(g)};
  if (!viewed || !u->values || !u->costs || !u->scratch_bytes || !u->ends_keeping) return g->status;
  for (size_t time = 0; time < g->ops.count; time++) {
    u->costs[time] = nntc_op_cost(g, &g->ops.items[time], device);
    u->scratch_bytes[time] = nntc_op_scratch_bytes(g, &g->ops.items[time], device);
  }
  describe_values(g, viewed, u);
  note_uses(g, u);
  for (size_t value = 0; value < u->value_count; value++) {
    u->values[value].uses = NNTC_NEW(g->region, int32_t, (size_t)u->values[value].use_count);
    u->values[value].use_count = 0;
    if (!u->values[value].uses) return NNTC_NO_MEMORY;
  }
  note_uses(g, u);
  find_what_can_be_redone(g, u);
  choose_drops(g, u);
  return NNTC_OK;
}

size_t nntc_largest_op_bytes(const nntc_uses *u, bool pages_state) {
  size_t largest = 1, filled_by_slices = 0; /* Those stay in memory throughout the loop. */
  for (size_t time = 0; time < u->ops.count; time++) {
    const nntc_op *op = &u->ops.items[time];
    size_t bytes = u->scratch_bytes[time];
    for (int in = 0; in < NNTC_MAX_INPUTS && !op->type->is_view; in++) {
      bool counts = pages_state || !u->values[op->in[in]].is_state;
      for (int other = 0; other < in; other++) counts &= root_of(u, op->in[other]) != root_of(u, op->in[in]);
      if (counts) bytes += root_of(u, op->in[in])->bytes;
    }
    for (int out = op->type->in_place ? 1 : 0;
         out < NNTC_MAX_OUTPUTS && !op->type->is_view && !op->type->updated_inputs; out++) {
      bytes += u->values[op->out[out]].bytes;
    }
    largest = nntc_max_bytes(largest, bytes);
    if (op->type->spans_micro_batches) filled_by_slices += u->values[op->out[0]].bytes;
  }
  return nntc_max_bytes(largest, filled_by_slices);
}

/* Simplifications of a graph: reordering and fusing ops, folding broadcasts, and dead code elimination. */
#include <string.h>

#include "graph/integer/ops.h"
#include "graph/ops/ops.h"
#include "nntrainer-c/passes/passes.h"

/* Swaps two consecutive elementwise ops. The values keep their order. */
static void swap_ops(nntc_graph *g, nntc_op *first, nntc_op *second) {
  const nntc_op early = *first, late = *second;
  *first = late;
  *second = early;
  first->in[0] = early.in[0];
  first->out[0] = second->in[0] = early.out[0];
  second->out[0] = late.out[0];
  g->values.items[first->out[0]].layer = first->layer;
  g->values.items[second->out[0]].layer = second->layer;
}

void nntc_relu_before_dropout(nntc_graph *g) {
  nntc_value_usage *usage = nntc_count_consumers(g);
  for (size_t i = 0; usage && i < g->ops.count; i++) {
    nntc_op *op = &g->ops.items[i];
    usage[op->out[0]].producer = op;
    while (nntc_op_is_relu(op) && usage[op->in[0]].consumers == 1) {
      nntc_op *before = usage[op->in[0]].producer;
      if (!before || !nntc_op_is_dropout(before)) break;
      swap_ops(g, before, op);
      op = before;
    }
  }
}

/* `absorb` returns whether the producer has taken over the work of its only reader. */
static void fuse_pairs(nntc_graph *g, bool (*absorb)(nntc_graph *g, nntc_op *producer, const nntc_op *reader)) {
  nntc_value_usage *usage = nntc_count_consumers(g);
  if (!usage) return;
  size_t kept = 0;
  for (size_t i = 0; i < g->ops.count; i++) {
    const nntc_op op = g->ops.items[i];
    nntc_op *producer = usage[op.in[0]].producer;
    if (usage[op.in[0]].consumers == 1 && producer && absorb(g, producer, &op)) {
      producer->out[0] = op.out[0];
      continue;
    }
    g->ops.items[kept] = op;
    usage[op.out[0]].producer = &g->ops.items[kept++];
  }
  g->ops.count = kept;
}

static bool absorb_relu(nntc_graph *g, nntc_op *producer, const nntc_op *reader) {
  const bool absorbs = nntc_op_is_relu(reader) && producer->type->relu != NNTC_NO_RELU;
  producer->relu |= absorbs;
  return absorbs;
}

static bool absorb_bounded_relu(nntc_graph *g, nntc_op *producer, const nntc_op *reader) {
  const nntc_integer_rule rule = nntc_integer_rule_of(reader);
  return rule.kernel == NNTC_INTEGER_CLAMP && rule.clamp.low == 0 && rule.clamp.high > 0 &&
         nntc_fuse_bounded_relu(g, producer, rule.clamp.high);
}

void nntc_fuse(nntc_graph *g) { fuse_pairs(g, absorb_relu); }
void nntc_fuse_bounded_relus(nntc_graph *g) { fuse_pairs(g, absorb_bounded_relu); }

/* The convolution stays where it is, so the reader's other inputs must be ready by then. */
static bool can_move_up(const nntc_graph *g, const nntc_value_usage *usage, const nntc_op *reader, int input) {
  const nntc_op *producer = usage[reader->in[input]].producer;
  if (!producer || usage[reader->in[input]].consumers != 1) return false;
  const bool adds = nntc_integer_rule_of(reader).kernel == NNTC_INTEGER_ADD;
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
    const nntc_op *other = in != input && reader->in[in] ? usage[reader->in[in]].producer : NULL;
    if (other && other >= producer) return false;
  }
  if (!adds) return input == 0;
  const nntc_tensor *a = nntc_tensor_of(g, reader->in[0]), *b = nntc_tensor_of(g, reader->in[1]);
  return nntc_shape_equal(&a->shape, &b->shape) && !nntc_value_is_weight(g, reader->in[!input]);
}

void nntc_fuse_epilogues(nntc_graph *g) {
  nntc_value_usage *usage = nntc_count_consumers(g);
  if (!usage) return;
  size_t kept = 0;
  for (size_t i = 0; i < g->ops.count; i++) {
    const nntc_op op = g->ops.items[i];
    nntc_op *place = NULL;
    for (int in = 0; !place && in < 2; in++) {
      nntc_op *producer = usage[op.in[in]].producer;
      if (op.in[in] && can_move_up(g, usage, &op, in) && nntc_conv_absorb(g, producer, &op)) place = producer;
    }
    if (place) {
      place->out[0] = op.out[0];
    } else {
      place = &g->ops.items[kept++];
      *place = op;
    }
    for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) usage[op.out[out]].producer = place;
  }
  g->ops.count = kept;
}

void nntc_fuse_prologues(nntc_graph *g, const nntc_device *device) {
  nntc_value_usage *usage = nntc_count_consumers(g);
  if (!usage) return;
  for (size_t i = 0; i < g->ops.count; i++) {
    nntc_op *op = &g->ops.items[i];
    if (nntc_op_normalizes_by_batch(op) && op->relu) usage[op->out[0]].producer = op;
    if (nntc_conv_can_normalize_input(op, device)) usage[op->in[0]].consumers--;
  }
  bool has_fused = false;
  for (size_t i = 0; i < g->ops.count; i++) {
    nntc_op *op = &g->ops.items[i];
    const nntc_value_usage input = usage[op->in[0]];
    const bool is_gradient = g->values.items[op->out[0]].kind == NNTC_VALUE_GRADIENT;
    if (!input.producer || (input.consumers && !is_gradient) || !nntc_conv_can_normalize_input(op, device)) continue;
    nntc_conv_normalize_input(g, op, input.producer);
    has_fused = true;
  }
  if (has_fused) nntc_prune(g);
}

static bool downsamples(const nntc_pooling *pooling) {
  return pooling && 2 * nntc_window_out_pixels(&pooling->window) <= nntc_window_in_pixels(&pooling->window);
}

/* The old normalization is left without a consumer, for nntc_prune to remove. */
void nntc_pool_before_normalizing(nntc_graph *g) {
  nntc_value_usage *usage = nntc_count_consumers(g);
  if (!usage) return;
  const nntc_op_list before = g->ops;
  g->ops = (nntc_op_list){0};
  for (size_t i = 0; i < before.count && g->status == NNTC_OK; i++) {
    const nntc_op *op = usage[before.items[i].out[0]].producer = &before.items[i];
    const nntc_value_usage input = usage[op->in[0]];
    if (!downsamples(nntc_max_pooling_of(op)) || input.consumers > 1 || !input.producer ||
        !nntc_op_normalizes_by_batch(input.producer)) {
      nntc_append_op(g, *op);
      continue;
    }
    g->layer = input.producer->layer;
    if (nntc_pool_then_normalize(g, input.producer, nntc_max_pooling_of(op))) {
      g->ops.items[g->ops.count - 1].out[0] = op->out[0];
    }
  }
}

/* Whether the op's output stays as it is, if that input is replaced by the smaller value that it is a broadcast of. */
static bool can_fold(const nntc_graph *g, const nntc_op *op, int input, nntc_value source) {
  const nntc_shape full = nntc_shape_of(g, op->in[input]), small = nntc_shape_of(g, source);
  for (int axis = 0; axis < full.rank; axis++) {
    if (small.dims[axis] == full.dims[axis]) continue;
    if (axis >= full.rank - op->type->core_axes) return false;
    bool is_given = false;
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
      if (in == input || (op->type->batch.shared & NNTC_OPERAND(in))) continue;
      is_given |= op->in[in] && nntc_shape_of(g, op->in[in]).dims[axis] == full.dims[axis];
    }
    if (!is_given) return false;
  }
  return true;
}

/* Graphs are built with each broadcast as an op of its own, so that gradient rules and integer kernels see equal
 * shapes. */
void nntc_fold_broadcasts(nntc_graph *g) {
  nntc_value *sources = NNTC_PER_VALUE(g, nntc_value);
  for (size_t i = 0; sources && i < g->ops.count; i++) {
    nntc_op *op = &g->ops.items[i];
    if (op->type == &nntc_op_broadcast || nntc_op_broadcasts_codes(op)) sources[op->out[0]] = op->in[0];
    for (int in = 0; op->type->broadcasts && in < NNTC_MAX_INPUTS; in++) {
      while (sources[op->in[in]] && can_fold(g, op, in, sources[op->in[in]])) op->in[in] = sources[op->in[in]];
    }
  }
}

/* Drops the optional outputs that nobody reads, and says whether the op is needed at all. */
static bool trim_outputs(nntc_op *op, const bool *read) {
  bool needed = nntc_op_has_effect(op);
  for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) {
    if (op->out[out] && read[op->out[out]]) {
      needed = true;
    } else if (op->type->optional_outputs & NNTC_OPERAND(out)) {
      op->out[out] = 0;
    }
  }
  return needed;
}

void nntc_prune(nntc_graph *g) {
  bool *read = NNTC_PER_VALUE(g, bool);
  if (!read || !g->ops.count) return;
  for (size_t i = 0; i < g->results.count; i++) read[g->results.items[i]] = true;

  size_t first_kept = g->ops.count;
  for (size_t i = g->ops.count; i--;) {
    nntc_op op = g->ops.items[i];
    if (!trim_outputs(&op, read)) continue;
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) read[op.in[in]] = true;
    g->ops.items[--first_kept] = op;
  }
  g->ops.count -= first_kept;
  memmove(g->ops.items, g->ops.items + first_kept, g->ops.count * sizeof *g->ops.items);
}

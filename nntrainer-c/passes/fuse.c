#include "graph/ops/ops.h"
#include "nntrainer-c/passes/passes.h"

typedef struct {
  nntc_op *maker;
  int readers;
} value_usage;

static value_usage *count_readers(nntc_graph *g) {
  value_usage *usage = NNTC_PER_VALUE(g, value_usage);
  if (!usage) return NULL;
  for (size_t i = 0; i < g->results.count; i++) usage[g->results.items[i]].readers++;
  for (size_t i = 0; i < g->ops.count; i++) {
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) usage[g->ops.items[i].in[in]].readers++;
  }
  return usage;
}

/* The values stay where they are. */
static void trade_places(nntc_graph *g, nntc_op *first, nntc_op *second) {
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
  value_usage *usage = count_readers(g);
  for (size_t i = 0; usage && i < g->ops.count; i++) {
    nntc_op *op = usage[g->ops.items[i].out[0]].maker = &g->ops.items[i], *before;
    for (; nntc_op_is_relu(op) && usage[op->in[0]].readers == 1; op = before) {
      before = usage[op->in[0]].maker;
      if (!before || !nntc_op_is_dropout(before)) break;
      trade_places(g, before, op);
    }
  }
}

void nntc_fuse(nntc_graph *g) {
  value_usage *usage = count_readers(g);
  if (!usage) return;
  size_t kept = 0;
  for (size_t i = 0; i < g->ops.count; i++) {
    const nntc_op op = g->ops.items[i];
    nntc_op *maker = usage[op.in[0]].maker;
    if (nntc_op_is_relu(&op) && usage[op.in[0]].readers == 1 && maker && maker->type->relu != NNTC_NO_RELU) {
      maker->relu = true;
      maker->out[0] = op.out[0];
      continue;
    }
    g->ops.items[kept] = op;
    usage[op.out[0]].maker = &g->ops.items[kept++];
  }
  g->ops.count = kept;
}

static bool shrinks(const nntc_pooling *pooling) {
  return pooling && 2 * nntc_window_out_pixels(&pooling->window) <= nntc_window_in_pixels(&pooling->window);
}

/* The old normalization is left without a reader, for pruning to remove. */
void nntc_pool_before_normalizing(nntc_graph *g) {
  value_usage *usage = count_readers(g);
  if (!usage) return;
  const nntc_op_list before = g->ops;
  g->ops = (nntc_op_list){0};
  for (size_t i = 0; i < before.count && g->status == NNTC_OK; i++) {
    const nntc_op *op = usage[before.items[i].out[0]].maker = &before.items[i];
    const value_usage input = usage[op->in[0]];
    if (!shrinks(nntc_max_pooling_of(op)) || input.readers > 1 || !input.maker ||
        !nntc_op_normalizes_by_batch(input.maker)) {
      nntc_append_op(g, *op);
      continue;
    }
    g->layer = input.maker->layer;
    if (nntc_pool_then_normalize(g, input.maker, nntc_max_pooling_of(op))) {
      g->ops.items[g->ops.count - 1].out[0] = op->out[0];
    }
  }
}

#include "nntrainer-c/passes/passes.h"

#include "base/random.h"

bool nntc_finish_graph(nntc_graph *g, const nntc_device *device, bool fuses_convolutions) {
  nntc_verify(g, NNTC_WELL_FORMED);
  nntc_fold_broadcasts(g);
  nntc_prune(g);
  nntc_fuse_epilogues(g);
  bool has_fused = fuses_convolutions && nntc_fuse_separable_convs(g, device);
  has_fused |= fuses_convolutions && nntc_fuse_convolutions(g, device);
  nntc_fuse_prologues(g, device);
  nntc_verify(g, NNTC_WELL_FORMED);
  nntc_choose_layouts(g);
  nntc_verify(g, NNTC_LAID_OUT);
  nntc_hoist_updates(g);
  nntc_verify(g, NNTC_SCHEDULED);
  return has_fused;
}

nntc_value_usage *nntc_count_consumers(nntc_graph *g) {
  nntc_value_usage *usage = NNTC_PER_VALUE(g, nntc_value_usage);
  if (!usage) return NULL;
  for (size_t i = 0; i < g->results.count; i++) usage[g->results.items[i]].consumers++;
  for (size_t i = 0; i < g->ops.count; i++) {
    const nntc_op *op = &g->ops.items[i];
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
      usage[op->in[in]].consumers++;
      usage[op->in[in]].last_consumer = op;
    }
  }
  return usage;
}

nntc_op_list nntc_take_ops(nntc_graph *g) {
  const nntc_op_list before = g->ops;
  g->ops = (nntc_op_list){0};
  nntc_graph_set_status(g, NNTC_RESERVE(g->region, &g->ops, before.count + before.count / 2));
  return before;
}

uint64_t nntc_graph_fingerprint(const nntc_graph *g) {
  uint64_t hash = g->values.count;
  for (size_t i = 0; i < g->ops.count; i++) {
    const nntc_op *op = &g->ops.items[i];
    hash = nntc_random_bits(hash, (uintptr_t)op->type);
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) hash = nntc_random_bits(hash, (uint64_t)op->in[in]);
    for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) hash = nntc_random_bits(hash, (uint64_t)op->out[out]);
  }
  return hash;
}

size_t nntc_end_of_forward(const nntc_graph *g) {
  for (size_t i = 0; i < g->ops.count; i++) {
    const nntc_op *op = &g->ops.items[i];
    if (op->type->updated_inputs || g->values.items[op->out[0]].kind == NNTC_VALUE_GRADIENT) return i;
  }
  return g->ops.count;
}

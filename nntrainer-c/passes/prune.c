#include <string.h>

#include "nntrainer-c/passes/passes.h"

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

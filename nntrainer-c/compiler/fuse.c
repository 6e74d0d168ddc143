#include "nntrainer-c/compiler/passes.h"
#include "tensor/ops/ops.h"

void nntc_fuse(nntc_graph *g) {
  struct usage {
    nntc_op *maker;
    int readers;
  } *usage = NNTC_PER_VALUE(g, struct usage);
  if (!usage) return;
  for (size_t i = 0; i < g->results.count; i++) usage[g->results.items[i]].readers++;
  for (size_t i = 0; i < g->ops.count; i++) {
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) usage[g->ops.items[i].in[in]].readers++;
  }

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

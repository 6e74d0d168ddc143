/* Graphs are built with each broadcast as an op of its own, so gradient rules and integer kernels see equal shapes. */
#include "graph/ops/ops.h"
#include "nntrainer-c/passes/passes.h"

/* Whether the op's output stays as it is, if that input is replaced by the smaller value that it is a broadcast of. */
static bool can_fold(const nntc_graph *g, const nntc_op *op, int input, nntc_value source) {
  const nntc_shape full = nntc_shape_of(g, op->in[input]), small = nntc_shape_of(g, source);
  for (int axis = 0; axis < full.rank; axis++) {
    if (small.dims[axis] == full.dims[axis]) continue;
    if (axis >= full.rank - op->type->core_axes) return false;
    bool is_given = false;
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
      is_given |= in != input && op->in[in] && nntc_shape_of(g, op->in[in]).dims[axis] == full.dims[axis];
    }
    if (!is_given) return false;
  }
  return true;
}

void nntc_fold_broadcasts(nntc_graph *g) {
  nntc_value *sources = NNTC_PER_VALUE(g, nntc_value);
  for (size_t i = 0; sources && i < g->ops.count; i++) {
    nntc_op *op = &g->ops.items[i];
    if (op->type == &nntc_op_broadcast) sources[op->out[0]] = op->in[0];
    for (int in = 0; op->type->broadcasts && in < NNTC_MAX_INPUTS; in++) {
      while (sources[op->in[in]] && can_fold(g, op, in, sources[op->in[in]])) op->in[in] = sources[op->in[in]];
    }
  }
}

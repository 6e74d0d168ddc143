#include "nntrainer-c/passes/fuse_updates.h"

#include "graph/ops/fused_update.h"
#include "graph/ops/memory_ops.h"
#include "nntrainer-c/passes/passes.h"

/* A smaller gradient stays in the cache anyway, and its product may be split along its depth, which rounds otherwise.
 */
enum { MIN_ELEMENTS = 1 << 18 };

typedef struct {
  const nntc_op *gradient; /* The op that gives the value, if that is worth fusing. */
  int readers;
} candidate;

/* The update waits for the weight's last reader, and dy and x with it. Neither may be a weight, which could change. */
static bool is_worth_fusing(const nntc_graph *sizes, const nntc_value *bases, const nntc_op *op) {
  const int64_t elements = nntc_tensor_elements(nntc_tensor_of(sizes, op->out[0]));
  int64_t operand_elements = 0;
  for (int in = 0; in < 2; in++) {
    if (nntc_value_is_weight(sizes, bases[op->in[in]])) return false;
    operand_elements += nntc_tensor_elements(nntc_tensor_of(sizes, op->in[in]));
  }
  return elements >= MIN_ELEMENTS && 2 * operand_elements <= elements;
}

void nntc_fuse_updates(nntc_graph *g, const nntc_graph *sizes) {
  const nntc_value *bases = nntc_find_view_bases(g);
  candidate *values = NNTC_PER_VALUE(g, candidate);
  if (!bases || !values) return;
  for (size_t i = 0; i < g->ops.count; i++) {
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) values[g->ops.items[i].in[in]].readers++;
  }
  const nntc_op *barrier = g->ops.items; /* No product moves past a check, or out of the micro-batch loop. */
  bool has_fused = false;
  for (size_t i = 0; i < g->ops.count; i++) {
    nntc_op *op = &g->ops.items[i];
    if (op->type->check || op->type == &nntc_op_micro_batch_end) barrier = op;
    if (nntc_op_is_weight_gradient(op) && is_worth_fusing(sizes, bases, op)) values[op->out[0]].gradient = op;
    for (int in = 0; op->type->updated_inputs && in < NNTC_MAX_INPUTS; in++) {
      const candidate *input = &values[op->in[in]];
      if (!input->gradient || input->gradient < barrier || input->readers > 1) continue;
      has_fused |= nntc_fuse_weight_gradient(g, op, input->gradient);
    }
  }
  if (has_fused) nntc_prune(g);
}

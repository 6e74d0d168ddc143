#include "nntrainer-c/passes/chunk_logits.h"

#include "graph/ops/linear_cross_entropy.h"
#include "graph/ops/ops.h"
#include "nntrainer-c/passes/passes.h"

static bool is_large_cross_entropy(const nntc_graph *g, const nntc_op *op) {
  return nntc_op_is_plain_cross_entropy(op) &&
         nntc_shape_last(&nntc_tensor_of(g, op->in[0])->shape) > NNTC_MAX_UNCHUNKED_CLASSES;
}

static int *count_readers(nntc_graph *g, const nntc_value *output) {
  int *readers = NNTC_PER_VALUE(g, int);
  if (!readers) return NULL;
  for (size_t i = 0; i < g->results.count; i++) readers[g->results.items[i]] += &g->results.items[i] != output;
  for (size_t i = 0; i < g->ops.count; i++) {
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) readers[g->ops.items[i].in[in]]++;
  }
  return readers;
}

/* Returns the linear op whose rows the logits are, if nothing else reads them. */
static const nntc_op *find_head(const nntc_graph *g, nntc_value logits, const int *readers) {
  const int64_t classes = nntc_shape_last(&nntc_tensor_of(g, logits)->shape);
  const nntc_op *op = nntc_producer_of(g, logits);
  while (op && op->type->is_view && readers[op->out[0]] == 1) op = nntc_producer_of(g, op->in[0]);
  if (!op || !nntc_op_is_linear(op) || op->relu || readers[op->out[0]] != 1) return NULL;
  return nntc_shape_of(g, op->in[1]).dims[0] == classes ? op : NULL;
}

/* The linear op is left without a reader, for nntc_prune to remove. */
void nntc_chunk_logits(nntc_graph *g, nntc_value *output) {
  bool applies = false;
  for (size_t i = 0; i < g->ops.count; i++) applies |= is_large_cross_entropy(g, &g->ops.items[i]);
  const int *readers = applies ? count_readers(g, output) : NULL;
  if (!readers) return;
  const nntc_op_list before = nntc_take_ops(g);
  for (size_t i = 0; i < before.count && g->status == NNTC_OK; i++) {
    const nntc_op *op = &before.items[i];
    const nntc_op *head = is_large_cross_entropy(g, op) ? find_head(g, op->in[0], readers) : NULL;
    if (!head) {
      nntc_append_op(g, *op);
      continue;
    }
    const nntc_op linear = *head; /* Emitting may move the list. */
    g->layer = linear.layer;
    const nntc_op fused = nntc_linear_cross_entropy(g, &linear, op);
    if (g->status != NNTC_OK) return;
    g->ops.items[g->ops.count - 1].out[0] = op->out[0];
    if (output && *output == op->in[0]) *output = fused.out[1];
  }
  g->layer = NULL;
  nntc_free_ops(g, before);
}

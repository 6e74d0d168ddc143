/* The tokens of a sequence are followed through the graph as the samples of a batch are, by the ops' batch rules. */
#include "nntrainer-c/passes/use_kv_cache.h"

#include <string.h>

#include "graph/ops/generation.h"
#include "nntrainer-c/passes/passes.h"

enum { TIME_AXIS = 2, ATTENTION_OPERANDS = 3 };

static bool has_op_name(const nntc_op *op, const char *name) { return strcmp(op->type->name, name) == 0; }

static bool is_one_sequence(const nntc_batch_query *q, int in) {
  const nntc_shape *shape = &q->call->in[in]->shape;
  return nntc_holds_batch(q->in[in]) && q->in[in].axis == TIME_AXIS && shape->dims[TIME_AXIS] == q->samples &&
         shape->dims[0] * shape->dims[1] == 1;
}

/* Sets the outputs' token axes, or returns false if the op cannot run on a part of a sequence. */
static bool follows_tokens(const nntc_op *op, nntc_batch_query *q) {
  const bool is_attention = has_op_name(op, "attention");
  if (is_attention || has_op_name(op, "rotary") || has_op_name(op, "sinusoids")) {
    q->out[0] = nntc_batch_on_axis(TIME_AXIS, 1);
    for (int in = 0; in < ATTENTION_OPERANDS; in++) {
      if (op->in[in] && !is_one_sequence(q, in)) return false;
    }
    if (is_attention) return ((const nntc_attention *)op->params)->causal && !op->in[ATTENTION_OPERANDS];
    return q->call->out[0]->shape.dims[TIME_AXIS] == q->samples;
  }
  bool reads_tokens = false;
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
    if (!nntc_holds_batch(q->in[in])) continue;
    if (q->shared & NNTC_OPERAND(in)) return false;
    reads_tokens = true;
  }
  return !reads_tokens || (op->type->batch.rule && op->type->batch.rule(q));
}

static void check_causal(nntc_graph *g, nntc_value ids, int64_t tokens, nntc_batch_dim *dims) {
  int axis = 0;
  while (nntc_shape_of(g, ids).dims[axis] != tokens) axis++;
  dims[ids] = nntc_batch_on_axis(axis, 1);
  for (size_t at = 0; at < g->ops.count; at++) {
    const nntc_op *op = &g->ops.items[at];
    const nntc_call call = nntc_graph_call(g, op);
    nntc_batch_query q = {.call = &call, .samples = tokens, .shared = op->type->batch.shared};
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) q.in[in] = dims[op->in[in]];
    if (!follows_tokens(op, &q)) {
      g->layer = op->layer;
      (void)NNTC_GRAPH_FAIL(g,
                            "its op '%s' cannot generate a token at a time: only causal attention without a mask may "
                            "mix the tokens, and positions must be rotary or sinusoidal",
                            op->type->name);
      return;
    }
    for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) {
      if (op->out[out]) dims[op->out[out]] = q.out[out];
    }
  }
}

static nntc_value logits_behind_softmax(const nntc_graph *g, nntc_value output) {
  const nntc_op *op = nntc_producer_of(g, output);
  while (op && op->type->is_view) op = nntc_producer_of(g, op->in[0]);
  return op && nntc_op_is_softmax(op) ? op->in[0] : output;
}

/* The check that an output is finite would keep all that computes it. Sampling makes that check instead. */
static bool checks_result(const nntc_graph *g, const nntc_op *op) {
  for (size_t i = 0; op->type->check && i < g->results.count; i++) {
    if (op->in[0] == g->results.items[i]) return true;
  }
  return false;
}

static int64_t floats_for_scores(const nntc_graph *g) {
  int64_t floats = 0;
  for (size_t at = 0; at < g->ops.count; at++) {
    const nntc_op *op = &g->ops.items[at];
    if (has_op_name(op, "attention")) floats = nntc_max(floats, nntc_cache_floats_for_scores(g, op));
  }
  return floats;
}

static bool has_row_for_each_token(const nntc_graph *g, nntc_value x, const nntc_batch_dim *dims, int64_t tokens) {
  const nntc_shape shape = nntc_shape_of(g, x);
  return nntc_shape_product(&shape, 0, shape.rank - 1) == tokens && (tokens == 1 || nntc_holds_batch(dims[x]));
}

int64_t nntc_use_kv_cache(const nntc_trace *trace, nntc_generation_stage stage, int thread_count) {
  nntc_graph *g = trace->graph;
  const int64_t tokens = trace->sizes.length;
  nntc_fold_broadcasts(g);
  nntc_prune(g);
  nntc_batch_dim *dims = NNTC_PER_VALUE(g, nntc_batch_dim);
  if (dims && stage == NNTC_PREFILL) check_causal(g, trace->inputs[0], tokens, dims);
  if (!dims || g->status != NNTC_OK) return 0;

  const nntc_value logits = stage == NNTC_DECODE ? logits_behind_softmax(g, trace->outputs[0]) : 0;
  int64_t floats = thread_count * floats_for_scores(g);
  const nntc_op_list before = nntc_take_ops(g);
  for (size_t at = 0; at < before.count && g->status == NNTC_OK; at++) {
    const nntc_op *op = &before.items[at];
    nntc_value replacement = 0;
    g->layer = op->layer;
    if (has_op_name(op, "attention")) {
      replacement = nntc_attend_with_cache(g, op, floats);
      floats += nntc_cache_floats_for_layer(g, op);
    } else if (nntc_op_is_linear(op) && has_row_for_each_token(g, op->in[0], dims, tokens)) {
      replacement = nntc_linear_by_token(g, op);
    } else if (!checks_result(g, op)) {
      nntc_append_op(g, *op);
    }
    if (replacement) g->ops.items[g->ops.count - 1].out[0] = op->out[0];
  }
  g->layer = NULL;
  g->results.items[0] = logits;
  g->results.count = 1;
  nntc_free_ops(g, before);
  return floats;
}

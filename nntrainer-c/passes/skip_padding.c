/* Walks back from a language model's loss to find the values whose padding nothing depends on. Such a value holds the
 * same number of elements for each token, in the order of the labels. */
#include <string.h>

#include "graph/ops/ops.h"
#include "graph/ops/padding.h"
#include "nntrainer-c/passes/passes.h"

enum { MIN_SIDE = 32 }; /* With a narrower weight, moving the rows takes as long as multiplying them. */
enum { LOSS_LABELS = 3, ATTENTION_MASK = 3, ATTENTION_OPERANDS = 3 };

typedef struct {
  nntc_graph *g;
  int64_t samples, tokens;
  int *readers; /* By value: the readers that are not known to ignore its padding. */
} analysis;

static bool is_named(const nntc_op *op, const char *name) { return strcmp(op->type->name, name) == 0; }

static int64_t elements_of(const analysis *a, nntc_value value) {
  return value ? nntc_tensor_elements(nntc_tensor_of(a->g, value)) : 0;
}

static bool has_row_for_each_token(const analysis *a, nntc_value value) {
  const nntc_shape shape = nntc_shape_of(a->g, value);
  return shape.rank >= 3 && shape.dims[0] == a->samples && shape.dims[shape.rank - 2] == a->tokens &&
         elements_of(a, value) == a->samples * a->tokens * nntc_shape_last(&shape);
}

static bool is_causal_attention(const nntc_op *op) {
  if (!is_named(op, "attention")) return false;
  const nntc_attention *settings = op->params;
  return settings->causal && settings->dropout_rate == 0 && !op->in[ATTENTION_MASK];
}

/* Returns the inputs whose padding reaches only the output's. These ops also keep zeros finite, as the gradients of
 * their weights need. */
static unsigned inputs_by_token(const analysis *a, const nntc_op *op) {
  const int64_t elements = elements_of(a, op->out[0]);
  if (op->type->is_view || is_named(op, "activation") || is_named(op, "scale")) return NNTC_OPERAND(0);
  if (is_named(op, "add") || (is_named(op, "binary") && *(const nntc_binary_op *)op->params == NNTC_MUL)) {
    return (elements_of(a, op->in[0]) == elements ? NNTC_OPERAND(0) : 0) |
           (elements_of(a, op->in[1]) == elements ? NNTC_OPERAND(1) : 0);
  }
  if (is_named(op, "layer_norm")) {
    const int64_t width = nntc_tensor_elements(nntc_tensor_of(a->g, op->in[1]));
    return elements % (a->samples * a->tokens * width) ? 0 : NNTC_OPERAND(0);
  }
  if (nntc_op_is_linear(op) || is_named(op, "rotary")) {
    return has_row_for_each_token(a, op->in[0]) ? NNTC_OPERAND(0) : 0;
  }
  const bool attends =
      is_causal_attention(op) && has_row_for_each_token(a, op->in[0]) && has_row_for_each_token(a, op->in[1]);
  return attends ? NNTC_OPERAND(ATTENTION_OPERANDS) - 1 : 0;
}

/* Returns the input that takes the lengths, or 0 if the op gains nothing from them. */
static int input_for_lengths(const nntc_graph *g, const nntc_op *op) {
  if (is_causal_attention(op)) return NNTC_ATTENTION_LENGTHS;
  if (!nntc_op_is_linear(op)) return 0;
  const nntc_shape weight = nntc_shape_of(g, op->in[1]);
  return nntc_min(weight.dims[0], weight.dims[1]) >= MIN_SIDE ? NNTC_LINEAR_LENGTHS : 0;
}

/* Returns the loss of a model that has causal attention, or null. */
static const nntc_op *find_loss(const nntc_graph *g) {
  bool attends = false;
  for (size_t i = 0; i < g->ops.count; i++) {
    attends |= is_causal_attention(&g->ops.items[i]);
    if (attends && is_named(&g->ops.items[i], "linear_cross_entropy")) return &g->ops.items[i];
  }
  return NULL;
}

/* The lengths come first in the program, so they need the labels as the batch has them. */
static nntc_value find_labels(const nntc_graph *g, nntc_value labels) {
  const nntc_op *op;
  while ((op = nntc_producer_of(g, labels)) && op->type->is_view) labels = op->in[0];
  return op ? 0 : labels;
}

static void count_readers(const analysis *a) {
  for (size_t i = 0; i < a->g->results.count; i++) a->readers[a->g->results.items[i]]++;
  for (size_t i = 0; i < a->g->ops.count; i++) {
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) a->readers[a->g->ops.items[i].in[in]]++;
  }
}

void nntc_skip_padding(nntc_graph *g) {
  const nntc_op *loss = g->status == NNTC_OK ? find_loss(g) : NULL;
  const nntc_value labels = loss ? find_labels(g, loss->in[LOSS_LABELS]) : 0;
  analysis a = {g, .readers = labels ? NNTC_PER_VALUE(g, int) : NULL};
  if (!a.readers) return;
  a.samples = nntc_shape_of(g, labels).dims[0];
  a.tokens = elements_of(&a, labels) / a.samples;
  count_readers(&a);
  a.readers[loss->in[0]]--;

  const nntc_op_list ops = nntc_take_ops(g);
  g->layer = NULL;
  const nntc_value lengths = nntc_labeled_lengths(g, labels);
  for (size_t i = ops.count; i--;) {
    nntc_op *op = &ops.items[i];
    const unsigned inputs = op->out[0] && !a.readers[op->out[0]] ? inputs_by_token(&a, op) : 0;
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) a.readers[op->in[in]] -= (inputs & NNTC_OPERAND(in)) != 0;
    if (inputs && input_for_lengths(g, op)) op->in[input_for_lengths(g, op)] = lengths;
  }
  for (size_t i = 0; i < ops.count; i++) nntc_append_op(g, ops.items[i]);
  nntc_free_ops(g, ops);
}

#include "nntrainer-c/schedule/compress_activations.h"

#include "graph/ops/memory_ops.h"
#include "graph/ops/ops.h"
#include "nntrainer-c/passes/passes.h"

enum { FEWEST_ELEMENTS = 512 }; /* Of a full batch. Below this there is too little to gain. */

/* About the memory of one activation. */
typedef struct {
  bool is_gate, is_read, needs_exact; /* In the backward pass: by a ReLU's gradient, by another op, and exactly. */
  size_t last_forward_use;
  nntc_value signs, small, expanded;
} waiting;

typedef struct {
  nntc_graph *g;
  const nntc_dtype *dtype;
  const nntc_value *viewed;
  waiting *of;
  const nntc_graph *sizes; /* This graph, or one with the same values for larger sizes. */
  double fewest_elements;
} shrinker;

static bool is_gate(const nntc_op *op, int in) { return in == 1 && nntc_op_is_relu_gradient(op); }

static void find_uses(const shrinker *s, size_t backward) {
  const nntc_graph *g = s->g;
  for (size_t i = 0; i < g->ops.count; i++) {
    const nntc_op *op = &g->ops.items[i];
    for (int out = 0; i < backward && out < NNTC_MAX_OUTPUTS; out++)
      s->of[s->viewed[op->out[out]]].last_forward_use = i + 1;
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
      waiting *w = &s->of[s->viewed[op->in[in]]];
      if (i < backward) {
        w->last_forward_use = i + 1;
      } else if (is_gate(op, in)) {
        w->is_gate = true;
      } else {
        w->is_read = true;
        w->needs_exact |= !(op->type->compressible_inputs & NNTC_OPERAND(in));
      }
    }
  }
  for (size_t i = 0; i < g->results.count; i++) s->of[s->viewed[g->results.items[i]]].needs_exact = true;
}

/* Rounding would close gates that are barely open, so those always go by their signs. */
static void put_away(const shrinker *s, nntc_value value, size_t time) {
  nntc_graph *g = s->g;
  waiting *w = &s->of[value];
  const nntc_value_info *info = &g->values.items[value];
  if (!value || w->last_forward_use != time + 1 || info->kind != NNTC_VALUE_ACTIVATION ||
      info->tensor.dtype != &nntc_dtype_fp32 ||
      (double)nntc_tensor_elements(nntc_tensor_of(s->sizes, value)) < s->fewest_elements || w->needs_exact ||
      (w->is_read && !s->dtype)) {
    return;
  }
  w->last_forward_use = 0;
  g->layer = info->layer;
  if (w->is_gate) w->signs = nntc_relu_mask(g, value);
  if (w->is_read) w->small = nntc_compress(g, value, s->dtype);
}

static void bring_back(const shrinker *s, nntc_op *op, int in) {
  nntc_graph *g = s->g;
  const nntc_value value = op->in[in], home = s->viewed[value];
  waiting *w = &s->of[home];
  if (w->signs && is_gate(op, in)) {
    *op = (nntc_op){&nntc_op_masked_relu_gradient, {op->in[0], w->signs}, {op->out[0]}, .layer = op->layer};
  } else if (w->small) {
    g->layer = op->layer;
    if (!w->expanded) w->expanded = nntc_emit_described(g, &nntc_op_decompress, w->small, *nntc_tensor_of(g, home));
    op->in[in] = nntc_reshape(g, w->expanded, nntc_shape_of(g, value));
  }
}

void nntc_compress_activations(nntc_program *program, const nntc_compiler *compiler) {
  nntc_graph *g = &program->graph;
  const nntc_program *sizes = program->variant.pattern;
  if (!sizes || sizes->lowered_fingerprint != program->lowered_fingerprint) sizes = program;
  /* Scaled, so that a smaller batch or a slice compresses the same activations as a full batch. */
  const double samples = (double)sizes->sizes.batch / (double)sizes->graph.micro_batches;
  const double share = samples / (double)compiler->module.max_sizes.batch;
  const shrinker s = {g,
                      program->variant.ignores_saved_dtype ? NULL : compiler->saved_dtype,
                      nntc_find_view_bases(g),
                      NNTC_PER_VALUE(g, waiting),
                      &sizes->graph,
                      share * (FEWEST_ELEMENTS - 0.5)};
  const size_t backward = nntc_end_of_forward(g);
  if (!s.viewed || !s.of) return;
  find_uses(&s, backward);
  const nntc_op_list before = nntc_take_ops(g);
  g->kind = NNTC_VALUE_ACTIVATION;
  for (size_t i = 0; i < before.count; i++) {
    nntc_op op = before.items[i];
    for (int in = NNTC_MAX_INPUTS - 1; i >= backward && in >= 0; in--) bring_back(&s, &op, in);
    nntc_append_op(g, op);
    for (int in = 0; i < backward && in < NNTC_MAX_INPUTS; in++) put_away(&s, s.viewed[op.in[in]], i);
    for (int out = 0; i < backward && out < NNTC_MAX_OUTPUTS; out++) put_away(&s, s.viewed[op.out[out]], i);
  }
}

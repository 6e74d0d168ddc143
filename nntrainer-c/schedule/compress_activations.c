#include "nntrainer-c/schedule/compress_activations.h"

#include "graph/ops/layout_view.h"
#include "graph/ops/memory_ops.h"
#include "graph/ops/ops.h"
#include "nntrainer-c/passes/passes.h"

enum { MIN_ELEMENTS = 512 }; /* Activations with fewer elements in a full batch are not worth compressing. */

/* How the backward pass reads one activation, and the compressed values that replace it. */
typedef struct {
  bool is_relu_mask; /* A ReLU's gradient reads it. */
  bool is_read;      /* Another op reads it. */
  bool needs_exact;  /* Some consumer does not tolerate rounding. */
  size_t last_forward_use;
  nntc_value signs, compressed, decompressed;
} saved_activation;

typedef struct {
  nntc_graph *g;
  const nntc_dtype *dtype;
  const nntc_value *viewed;
  saved_activation *of;
  const nntc_graph *sizes; /* The graph whose sizes decide what is compressed: this one, or that of larger sizes. */
  double min_elements;
} compressor;

static bool is_relu_mask(const nntc_op *op, int in) { return in == 1 && nntc_op_is_relu_gradient(op); }

static void find_uses(const compressor *c, size_t backward) {
  const nntc_graph *g = c->g;
  for (size_t i = 0; i < g->ops.count; i++) {
    const nntc_op *op = &g->ops.items[i];
    for (int out = 0; i < backward && out < NNTC_MAX_OUTPUTS; out++) {
      c->of[c->viewed[op->out[out]]].last_forward_use = i + 1;
    }
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
      saved_activation *saved = &c->of[c->viewed[op->in[in]]];
      if (i < backward) {
        saved->last_forward_use = i + 1;
      } else if (is_relu_mask(op, in)) {
        saved->is_relu_mask = true;
      } else {
        saved->is_read = true;
        saved->needs_exact |= !(op->type->compressible_inputs & NNTC_OPERAND(in));
      }
    }
  }
  for (size_t i = 0; i < g->results.count; i++) c->of[c->viewed[g->results.items[i]]].needs_exact = true;
}

/* Compresses a value after its last forward use. A ReLU's mask always keeps the signs, since rounding could turn a
 * small positive value into zero. */
static void compress(const compressor *c, nntc_value value, size_t time) {
  nntc_graph *g = c->g;
  saved_activation *saved = &c->of[value];
  const nntc_value_info *info = &g->values.items[value];
  if (!value || saved->last_forward_use != time + 1 || info->kind != NNTC_VALUE_ACTIVATION ||
      info->tensor.dtype != &nntc_dtype_fp32 ||
      (double)nntc_tensor_elements(nntc_tensor_of(c->sizes, value)) < c->min_elements || saved->needs_exact ||
      (saved->is_read && !c->dtype)) {
    return;
  }
  saved->last_forward_use = 0;
  g->layer = info->layer;
  if (saved->is_relu_mask) saved->signs = nntc_relu_mask(g, value);
  if (saved->is_read) saved->compressed = nntc_compress(g, value, c->dtype);
}

static void decompress(const compressor *c, nntc_op *op, int in) {
  nntc_graph *g = c->g;
  const nntc_value value = op->in[in], home = c->viewed[value];
  saved_activation *saved = &c->of[home];
  if (saved->signs && is_relu_mask(op, in)) {
    *op = (nntc_op){&nntc_op_masked_relu_gradient, {op->in[0], saved->signs}, {op->out[0]}, .layer = op->layer};
  } else if (saved->compressed) {
    g->layer = op->layer;
    if (!saved->decompressed) {
      saved->decompressed = nntc_emit_described(g, &nntc_op_decompress, saved->compressed, *nntc_tensor_of(g, home));
    }
    op->in[in] = value == home ? saved->decompressed : nntc_view_like(g, saved->decompressed, value);
  }
}

void nntc_compress_activations(nntc_program *program, const nntc_compiler *compiler) {
  nntc_graph *g = &program->graph;
  const nntc_program *sizes = nntc_program_reference(program);
  /* The threshold is scaled, so that a smaller batch or a micro-batch compresses what a full batch does. */
  const double samples = (double)sizes->sizes.batch / (double)sizes->graph.micro_batches;
  const double fraction = samples / (double)compiler->module.max_sizes.batch;
  const compressor c = {g,
                        program->variant.ignores_saved_dtype ? NULL : compiler->saved_dtype,
                        nntc_find_view_bases(g),
                        NNTC_PER_VALUE(g, saved_activation),
                        &sizes->graph,
                        fraction * (MIN_ELEMENTS - 0.5)};
  const size_t backward = nntc_end_of_forward(g);
  if (!c.viewed || !c.of) return;
  find_uses(&c, backward);
  const nntc_op_list before = nntc_take_ops(g);
  g->kind = NNTC_VALUE_ACTIVATION;
  for (size_t i = 0; i < before.count; i++) {
    nntc_op op = before.items[i];
    for (int in = NNTC_MAX_INPUTS - 1; i >= backward && in >= 0; in--) decompress(&c, &op, in);
    nntc_append_op(g, op);
    for (int in = 0; i < backward && in < NNTC_MAX_INPUTS; in++) compress(&c, c.viewed[op.in[in]], i);
    for (int out = 0; i < backward && out < NNTC_MAX_OUTPUTS; out++) compress(&c, c.viewed[op.out[out]], i);
  }
  nntc_free_ops(g, before);
}

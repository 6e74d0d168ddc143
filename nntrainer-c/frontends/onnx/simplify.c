/* Cleans up the ops of a trace. Files transpose operands into the order that ONNX's operators want, and our ops often
 * want them back, so two transposes with only reshapes between them become one or none. */
#include "nntrainer-c/frontends/onnx/tracer.h"

enum { MAX_FACTORS = 2 * NNTC_MAX_RANK };

/* A way through a tensor's memory: nested loops, the outermost first. */
typedef struct {
  struct {
    int64_t size, stride;
  } loops[MAX_FACTORS];
  int count;
} walk;

/* A loop that goes on where the one around it would is merged with that. */
static void add_loop(walk *w, int64_t size, int64_t stride) {
  if (size == 1) return;
  if (w->count && w->loops[w->count - 1].stride == size * stride) size *= w->loops[--w->count].size;
  w->loops[w->count].size = size;
  w->loops[w->count++].stride = stride;
}

/* Views the walk's elements in a shape, and reorders those axes. It fails where an axis cuts across a loop. */
static bool permute_walk(walk *w, const nntc_shape *shape, const nntc_axes *order) {
  walk axes[NNTC_MAX_RANK] = {0};
  for (int axis = 0, loop = 0; axis < shape->rank; axis++) {
    for (int64_t rest = shape->dims[axis]; rest > 1;) {
      const int64_t size = w->loops[loop].size, taken = rest < size ? rest : size;
      if (size % taken || rest % taken) return false;
      w->loops[loop].size /= taken;
      add_loop(&axes[axis], taken, w->loops[loop].size * w->loops[loop].stride);
      loop += w->loops[loop].size == 1;
      rest /= taken;
    }
  }
  w->count = 0;
  for (int axis = 0; axis < shape->rank; axis++) {
    const walk *part = &axes[order->items[axis]];
    for (int i = 0; i < part->count; i++) add_loop(w, part->loops[i].size, part->loops[i].stride);
  }
  return w->count <= NNTC_MAX_RANK;
}

static nntc_value emit_walk(nntc_graph *g, nntc_value x, const walk *w) {
  if (w->count < 2) return x;
  nntc_shape shape = {w->count};
  nntc_axes order = {0};
  for (int i = 0; i < w->count; i++) {
    for (int j = 0; j < w->count; j++) order.items[i] += w->loops[j].stride > w->loops[i].stride;
    shape.dims[order.items[i]] = w->loops[i].size;
  }
  return nntc_permute(g, nntc_reshape(g, x, shape), order);
}

/* Returns the value that replaces the op's output, or none. */
static nntc_value merge_with_earlier(nntc_onnx_tracer *t, const nntc_op *op) {
  nntc_graph *g = t->g;
  const bool is_reshape = nntc_onnx_op_is(op, "reshape");
  if (!is_reshape && !nntc_onnx_op_is(op, "permute")) return 0;
  const nntc_shape result = nntc_shape_of(g, op->out[0]);
  nntc_op earlier = nntc_onnx_producer(t, op->in[0]);
  if (nntc_onnx_op_is(&earlier, "reshape")) {
    if (is_reshape) return nntc_reshape(g, earlier.in[0], result);
    earlier = nntc_onnx_producer(t, earlier.in[0]);
  }
  if (is_reshape || !nntc_onnx_op_is(&earlier, "permute")) return 0;
  const nntc_shape first = nntc_shape_of(g, earlier.in[0]), second = nntc_shape_of(g, op->in[0]);
  walk w = {0};
  add_loop(&w, nntc_shape_elements(&first), 1);
  if (!permute_walk(&w, &first, earlier.params) || !permute_walk(&w, &second, op->params)) return 0;
  return nntc_reshape(g, emit_walk(g, earlier.in[0], &w), result);
}

static void merge_views(nntc_onnx_tracer *t, nntc_value *replacements) {
  nntc_graph *g = t->g;
  const size_t count = g->ops.count - t->first_op;
  const nntc_op *ops = count ? nntc_region_copy(t->work, g->ops.items + t->first_op, count * sizeof *ops) : NULL;
  if (!count || !nntc_graph_set_status(g, ops ? NNTC_OK : NNTC_NO_MEMORY)) return;
  g->ops.count = t->indexed_ops = t->first_op;
  t->producers.count = 0;
  for (size_t i = 0; i < count && g->status == NNTC_OK; i++) {
    nntc_op op = ops[i];
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) op.in[in] = replacements[op.in[in]];
    g->layer = op.layer;
    const nntc_value merged = merge_with_earlier(t, &op);
    if (merged) {
      replacements[op.out[0]] = merged;
    } else {
      nntc_append_op(g, op);
    }
  }
}

/* Later passes count the readers of a value, so the ops that fusions have replaced must go now. */
static void drop_unread_ops(nntc_onnx_tracer *t, bool *is_read) {
  nntc_graph *g = t->g;
  size_t first_kept = g->ops.count;
  for (size_t i = g->ops.count; i-- > t->first_op;) {
    const nntc_op op = g->ops.items[i];
    bool is_needed = nntc_op_has_effect(&op);
    for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) is_needed |= op.out[out] && is_read[op.out[out]];
    if (!is_needed) continue;
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) is_read[op.in[in]] = true;
    g->ops.items[--first_kept] = op;
  }
  const size_t kept = g->ops.count - first_kept;
  if (kept) memmove(g->ops.items + t->first_op, g->ops.items + first_kept, kept * sizeof *g->ops.items);
  g->ops.count = t->first_op + kept;
}

void nntc_onnx_simplify(nntc_onnx_tracer *t, nntc_value *outputs, nntc_value *layer_outputs) {
  nntc_graph *g = t->g;
  const nntc_backbone *backbone = &t->model->backbone;
  nntc_value *replacements = NNTC_NEW(t->work, nntc_value, g->values.count);
  if (!nntc_graph_set_status(g, replacements ? NNTC_OK : NNTC_NO_MEMORY) || !replacements) return;
  for (size_t i = 0; i < g->values.count; i++) replacements[i] = (nntc_value)i;
  merge_views(t, replacements);

  bool *is_read = NNTC_NEW(t->work, bool, g->values.count);
  if (!nntc_graph_set_status(g, is_read ? NNTC_OK : NNTC_NO_MEMORY) || !is_read) return;
  for (size_t i = 0; i < backbone->outputs.count; i++) {
    outputs[i] = replacements[outputs[i]];
    is_read[outputs[i]] = true;
  }
  drop_unread_ops(t, is_read);
  for (size_t i = 0; i < backbone->layers.count; i++) {
    const nntc_value y = replacements[layer_outputs[i]];
    layer_outputs[i] = is_read[y] ? y : 0;
  }
  for (size_t i = 0; i < t->placeholders.count; i++) {
    if (!is_read[t->placeholders.items[i]]) continue;
    g->layer = g->values.items[t->placeholders.items[i]].layer;
    (void)NNTC_GRAPH_FAIL(g,
                          "RandomUniformLike is only supported as dropout or stochastic depth: x * (random < p) / p");
  }
}

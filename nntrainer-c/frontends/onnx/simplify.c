/* Cleans up the ops of a trace. Files transpose operands into the order that ONNX's operators want, and our ops often
 * want them back. So transposes move behind linear ops and slices, and two that meet become one or none. */
#include <assert.h>

#include "graph/ops/params.h"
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

/* Views the walk's elements in a shape, and gives each axis its loops. It fails where an axis cuts across a loop. */
static bool split_walk(walk w, const nntc_shape *shape, walk axes[NNTC_MAX_RANK]) {
  for (int axis = 0, loop = 0; axis < shape->rank; axis++) {
    axes[axis].count = 0;
    for (int64_t rest = shape->dims[axis]; rest > 1;) {
      const int64_t size = w.loops[loop].size, taken = rest < size ? rest : size;
      assert(taken > 1);
      if (size % taken || rest % taken) return false;
      w.loops[loop].size /= taken;
      add_loop(&axes[axis], taken, w.loops[loop].size * w.loops[loop].stride);
      loop += w.loops[loop].size == 1;
      rest /= taken;
    }
  }
  return true;
}

static walk join_walks(const walk *axes, const nntc_axes *order, int rank) {
  walk w = {0};
  for (int axis = 0; axis < rank; axis++) {
    const walk *part = &axes[order ? order->items[axis] : axis];
    for (int i = 0; i < part->count; i++) add_loop(&w, part->loops[i].size, part->loops[i].stride);
  }
  return w;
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

/* An op's first input as a transpose, perhaps reshaped, of another value. */
typedef struct {
  nntc_value base;
  int rank;
  walk axes[NNTC_MAX_RANK]; /* By axis of the input. */
} transposed_input;

static bool find_transpose(nntc_onnx_tracer *t, nntc_value input, transposed_input *x) {
  nntc_op earlier = nntc_onnx_producer(t, input);
  if (nntc_onnx_op_is(&earlier, "reshape")) earlier = nntc_onnx_producer(t, earlier.in[0]);
  if (!nntc_onnx_op_is(&earlier, "permute")) return false;
  const nntc_shape before = nntc_shape_of(t->g, earlier.in[0]), after = nntc_shape_of(t->g, input);
  *x = (transposed_input){earlier.in[0], after.rank};
  walk in_order = {0};
  add_loop(&in_order, nntc_shape_elements(&before), 1);
  return split_walk(in_order, &before, x->axes) &&
         split_walk(join_walks(x->axes, earlier.params, before.rank), &after, x->axes) &&
         join_walks(x->axes, NULL, x->rank).count <= NNTC_MAX_RANK;
}

/* Gives the transpose of a value that is like the base, but has another size along an axis of one loop. */
static nntc_value transpose_resized(nntc_graph *g, transposed_input *x, int axis, nntc_value resized, int64_t size) {
  const int64_t old_size = x->axes[axis].loops[0].size, stride = x->axes[axis].loops[0].stride;
  for (walk *other = x->axes; other < x->axes + x->rank; other++) {
    for (int i = 0; i < other->count; i++) {
      if (other->loops[i].stride > stride) other->loops[i].stride = other->loops[i].stride / old_size * size;
    }
  }
  x->axes[axis].loops[0].size = size;
  const walk w = join_walks(x->axes, NULL, x->rank);
  return w.count <= NNTC_MAX_RANK ? emit_walk(g, resized, &w) : 0;
}

/* A linear op treats all rows alike, so it can come before a transpose that only reorders them. */
static nntc_value linear_first(nntc_graph *g, const nntc_op *op, transposed_input *x) {
  const walk *row = &x->axes[x->rank - 1];
  if (row->count != 1 || row->loops[0].stride != 1) return 0;
  nntc_shape rows = nntc_shape_of(g, x->base);
  const int64_t width = row->loops[0].size;
  if (nntc_shape_last(&rows) != width) rows = NNTC_SHAPE(nntc_shape_elements(&rows) / width, width);
  const nntc_value y = nntc_linear(g, nntc_reshape(g, x->base, rows), op->in[1], op->in[2]);
  return transpose_resized(g, x, x->rank - 1, y, nntc_shape_of(g, op->in[1]).dims[0]);
}

static nntc_value slice_first(nntc_graph *g, const nntc_part_params *part, transposed_input *x) {
  const walk *along = &x->axes[part->axis];
  if (along->count != 1) return 0;
  const int64_t size = along->loops[0].size, stride = along->loops[0].stride;
  const int64_t outer = nntc_tensor_elements(nntc_tensor_of(g, x->base)) / (size * stride);
  const nntc_value rows = nntc_reshape(g, x->base, NNTC_SHAPE(outer, size, stride));
  return transpose_resized(g, x, part->axis, nntc_slice(g, rows, 1, part->begin, part->size), part->size);
}

/* Returns a value with the elements of the op's output, or none if the op is to stay. */
static nntc_value rewrite(nntc_onnx_tracer *t, const nntc_op *op) {
  if (nntc_onnx_op_is(op, "reshape")) {
    const nntc_op earlier = nntc_onnx_producer(t, op->in[0]);
    return nntc_onnx_op_is(&earlier, "reshape") ? earlier.in[0] : 0;
  }
  const bool is_permute = nntc_onnx_op_is(op, "permute"), is_linear = nntc_op_is_linear(op);
  transposed_input x;
  if (!(is_permute || is_linear || nntc_onnx_op_is(op, "slice")) || !find_transpose(t, op->in[0], &x)) return 0;
  if (!is_permute) return is_linear ? linear_first(t->g, op, &x) : slice_first(t->g, op->params, &x);
  const walk w = join_walks(x.axes, op->params, x.rank);
  return w.count <= NNTC_MAX_RANK ? emit_walk(t->g, x.base, &w) : 0;
}

/* It never leaves one reshape behind another. */
static nntc_value reshape_once(nntc_onnx_tracer *t, nntc_value x, nntc_shape shape) {
  const nntc_op earlier = nntc_onnx_producer(t, x);
  return nntc_reshape(t->g, nntc_onnx_op_is(&earlier, "reshape") ? earlier.in[0] : x, shape);
}

static void move_transposes(nntc_onnx_tracer *t, nntc_value *replacements) {
  nntc_graph *g = t->g;
  const size_t count = g->ops.count - t->first_op;
  const nntc_op *ops = count ? nntc_region_copy(t->work, g->ops.items + t->first_op, count * sizeof *ops) : NULL;
  if (!count || !nntc_graph_set_status(g, ops ? NNTC_OK : NNTC_NO_MEMORY) || !ops) return;
  g->ops.count = t->indexed_ops = t->first_op;
  t->producers.count = 0;
  for (size_t i = 0; i < count && g->status == NNTC_OK; i++) {
    nntc_op op = ops[i];
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) op.in[in] = replacements[op.in[in]];
    g->layer = op.layer;
    const nntc_value merged = rewrite(t, &op);
    if (merged) {
      replacements[op.out[0]] = reshape_once(t, merged, nntc_shape_of(g, op.out[0]));
    } else {
      nntc_append_op(g, op);
    }
  }
}

static bool is_needed(const nntc_op *op, const bool *is_read) {
  for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) {
    if (op->out[out] && is_read[op->out[out]]) return true;
  }
  return nntc_op_has_effect(op);
}

/* A layer whose last transpose has gone is known by the value before that. */
static nntc_value last_read_value(nntc_onnx_tracer *t, nntc_value y, const bool *is_read) {
  while (y && !is_read[y]) {
    const nntc_op op = nntc_onnx_producer(t, y);
    y = op.type && (op.type->is_view || nntc_onnx_op_is(&op, "permute")) ? op.in[0] : 0;
  }
  return y;
}

/* Later passes count the readers of a value, so the ops that fusions have replaced must go now. */
static void drop_unread_ops(nntc_onnx_tracer *t, bool *is_read, nntc_value *layer_outputs) {
  nntc_graph *g = t->g;
  for (size_t i = g->ops.count; i-- > t->first_op;) {
    if (!is_needed(&g->ops.items[i], is_read)) continue;
    for (int in = 0; in < NNTC_MAX_INPUTS; in++) is_read[g->ops.items[i].in[in]] = true;
  }
  for (size_t i = 0; i < t->model->backbone.layers.count; i++)
    layer_outputs[i] = last_read_value(t, layer_outputs[i], is_read);
  size_t kept = t->first_op;
  for (size_t i = t->first_op; i < g->ops.count; i++) {
    if (is_needed(&g->ops.items[i], is_read)) g->ops.items[kept++] = g->ops.items[i];
  }
  g->ops.count = kept;
}

void nntc_onnx_simplify(nntc_onnx_tracer *t, nntc_value *outputs, nntc_value *layer_outputs) {
  nntc_graph *g = t->g;
  const nntc_backbone *backbone = &t->model->backbone;
  nntc_value *replacements = NNTC_NEW(t->work, nntc_value, g->values.count);
  if (!nntc_graph_set_status(g, replacements ? NNTC_OK : NNTC_NO_MEMORY) || !replacements) return;
  for (size_t i = 0; i < g->values.count; i++) replacements[i] = (nntc_value)i;
  move_transposes(t, replacements);

  bool *is_read = NNTC_NEW(t->work, bool, g->values.count);
  if (!nntc_graph_set_status(g, is_read ? NNTC_OK : NNTC_NO_MEMORY) || !is_read) return;
  for (size_t i = 0; i < backbone->outputs.count; i++) {
    outputs[i] = replacements[outputs[i]];
    is_read[outputs[i]] = true;
  }
  for (size_t i = 0; i < backbone->layers.count; i++) layer_outputs[i] = replacements[layer_outputs[i]];
  drop_unread_ops(t, is_read, layer_outputs);
  for (size_t i = 0; i < t->placeholders.count; i++) {
    if (!is_read[t->placeholders.items[i]]) continue;
    g->layer = g->values.items[t->placeholders.items[i]].layer;
    (void)NNTC_GRAPH_FAIL(g,
                          "RandomUniformLike is only supported as dropout or stochastic depth: x * (random < p) / p");
  }
}

/* What the batch size does to a trace. Both matters here are settled by a second trace at another batch size.
 *
 * A file with a fixed batch size has that size in its constants. It is traced at that size first. The real trace keeps
 * those constants, and only resizes the axis of each value that holds the samples. That is right if no op mixes them.
 *
 * A file with a free batch size may compute with it, as in x / x.shape[0]. A micro-batch would then give another
 * result, so such a node is marked as mixing samples. */
#include <inttypes.h>
#include <stdio.h>

#include "graph/batch_axis.h"
#include "nntrainer-c/frontends/onnx/patterns.h"

typedef struct {
  nntc_graph graph;
  nntc_parameters table;
  nntc_parameter_scope scope;
  nntc_builder builder;
  nntc_onnx_tracer tracer;
} second_trace;

/* The inputs that hold the batch are declared as the first one is. */
static bool holds_samples(const nntc_onnx_tracer *t, size_t input) {
  const nntc_onnx_declaration *inputs = t->model->inputs.items;
  const nntc_shape *declared = &inputs[input].shape, *actual = &t->values[inputs[input].symbol].shape;
  return declared->rank && actual->rank && declared->dims[0] == inputs[0].shape.dims[0] &&
         actual->dims[0] == t->samples;
}

/* The trace goes into a graph and a table of its own. It is null if there is no memory for it. */
static nntc_onnx_tracer *trace_at(nntc_onnx_tracer *t, int64_t samples) {
  second_trace *s = NNTC_NEW(t->work, second_trace, 1);
  nntc_value *inputs = NNTC_NEW(t->work, nntc_value, t->model->inputs.count);
  const nntc_status status = s && inputs ? nntc_graph_init(&s->graph, t->work, t->work) : NNTC_NO_MEMORY;
  if (!nntc_graph_set_status(t->g, status) || !s || !inputs) return NULL;
  for (size_t i = 0; i < t->model->inputs.count; i++) {
    nntc_tensor input = *nntc_tensor_of(t->g, t->b->inputs[i]);
    if (holds_samples(t, i)) input.shape.dims[0] = samples;
    inputs[i] = nntc_graph_add_batch(&s->graph, input.shape, input.dtype);
  }
  s->table = (nntc_parameters){.region = t->work, .is_provisional = true};
  s->scope.table = &s->table;
  s->builder = (nntc_builder){&s->graph,        &s->scope,        .name = t->b->name,
                              .inputs = inputs, .batch = samples, .full_batch = samples};
  s->tracer =
      (nntc_onnx_tracer){t->model, &s->builder, .work = t->work, .is_other = true, .frees_batch = t->frees_batch};
  nntc_onnx_trace_nodes(&s->tracer);
  if (s->graph.status == NNTC_NO_MEMORY) nntc_graph_set_status(t->g, NNTC_NO_MEMORY);
  return &s->tracer;
}

/* No axis holds a batch of one, so the batch is followed in the file's own trace only if that has several samples. */
static bool follows_batch(const nntc_onnx_tracer *t) {
  return t->frees_batch && (t->is_other ? t->samples > 1 : t->other->samples == 1);
}

static nntc_batch_dim batch_dim_of(const nntc_onnx_tracer *t, size_t symbol) {
  if (!follows_batch(t)) t = t->other;
  const nntc_value value = t->values[symbol].value;
  const bool is_known = t->model->symbols.items[symbol].varies && (size_t)value < t->batch_dims.count;
  return is_known ? t->batch_dims.items[value] : (nntc_batch_dim){0};
}

static bool cover_values(nntc_onnx_tracer *t) {
  while (t->g->status == NNTC_OK && t->batch_dims.count < t->g->values.count) {
    nntc_graph_set_status(t->g, NNTC_APPEND_FREEING(t->work, &t->batch_dims, (nntc_batch_dim){0}));
  }
  return t->g->status == NNTC_OK;
}

/* A broadcast of a value that all samples share counts as that value, which fits a batch on any axis. */
static bool keeps_samples_apart(nntc_onnx_tracer *t, nntc_op op) {
  nntc_batch_query q = {.samples = t->samples, .shared = op.type->batch.shared};
  bool has_batch = false;
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
    q.in[in] = t->batch_dims.items[op.in[in]];
    has_batch |= nntc_holds_batch(q.in[in]);
    if (nntc_holds_batch(q.in[in]) && (q.shared & NNTC_OPERAND(in))) return false;
    const nntc_op producer = nntc_onnx_producer(t, op.in[in]);
    if (!nntc_holds_batch(q.in[in]) && producer.type == &nntc_op_broadcast) op.in[in] = producer.in[0];
  }
  if (!has_batch) return true;
  const nntc_call call = nntc_graph_call(t->g, &op);
  q.call = &call;
  if (!op.type->batch.rule || !op.type->batch.rule(&q)) return false;
  for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) {
    if (op.out[out]) t->batch_dims.items[op.out[out]] = q.out[out];
  }
  return true;
}

static bool follow_new_ops(nntc_onnx_tracer *t) {
  bool are_apart = cover_values(t);
  for (; are_apart && t->followed_ops < t->g->ops.count; t->followed_ops++) {
    are_apart = keeps_samples_apart(t, t->g->ops.items[t->followed_ops]);
  }
  t->followed_ops = t->g->ops.count;
  return are_apart;
}

void nntc_onnx_start_batch(nntc_onnx_tracer *t) {
  const nntc_onnx_declaration *inputs = t->model->inputs.items;
  if (!t->model->inputs.count || !inputs[0].shape.rank || t->g->status != NNTC_OK) return;
  const int64_t fixed = inputs[0].shape.dims[0];
  t->samples = t->values[inputs[0].symbol].shape.dims[0];
  if (!t->is_other && fixed > 0 && fixed != t->samples) {
    t->frees_batch = true;
    t->other = trace_at(t, fixed);
    if (!t->other || t->other->g->status != NNTC_OK) {
      if (t->other) t->g->layer = t->other->g->layer;
      if (t->other) nntc_graph_set_status(t->g, t->other->g->status);
      t->frees_batch = false;
    }
  }
  if (!follows_batch(t) || !follow_new_ops(t)) return;
  for (size_t i = 0; i < t->model->inputs.count; i++) {
    if (holds_samples(t, i)) t->batch_dims.items[t->values[inputs[i].symbol].value] = nntc_batch_on_axis(0, 1);
  }
}

/* Returns the shape that a symbol must have, given the axis that holds its samples. */
static nntc_shape resized(const nntc_onnx_tracer *t, size_t symbol, nntc_batch_dim dim) {
  nntc_shape shape = t->other->values[symbol].shape;
  if (nntc_holds_batch(dim)) shape.dims[dim.axis] = shape.dims[dim.axis] / t->other->samples * t->samples;
  return shape;
}

/* Chooses the axis of one sample's new shape that takes the batch. Several may fit, and a wrong choice only leads to a
 * refusal later. The best is one of size 1, and the worst is the last, which holds features. */
static nntc_batch_dim place_batch(const nntc_shape *from, nntc_batch_dim dim, const nntc_shape *to) {
  const int64_t sample_stride = dim.repeat * nntc_shape_product(from, dim.axis + 1, from->rank);
  nntc_batch_dim best = {0};
  int best_score = 0;
  for (int axis = 0; axis < to->rank; axis++) {
    const int64_t stride = nntc_shape_product(to, axis + 1, to->rank);
    if (sample_stride % stride || to->dims[axis] % (sample_stride / stride)) continue;
    const int64_t repeat = sample_stride / stride;
    int score = repeat == to->dims[axis] ? 3 : 2;
    if (to->dims[axis] == 1) score = axis == dim.axis ? 5 : 4;
    if (axis == to->rank - 1) score = 1;
    if (score <= best_score) continue;
    best = nntc_batch_on_axis(axis, repeat);
    best_score = score;
  }
  return best;
}

static void reshape_samples(nntc_onnx_call *c, nntc_batch_dim dim) {
  nntc_onnx_tracer *t = c->tracer;
  const size_t output = c->node->outputs[0];
  const nntc_batch_dim placed =
      follows_batch(t) ? place_batch(&c->in[0].shape, dim, &t->other->values[output].shape) : batch_dim_of(t, output);
  c->out[0] = nntc_onnx_dynamic(c, c->in[0].type, nntc_reshape(c->g, c->in[0].value, resized(t, output, placed)));
  if (follows_batch(t) && follow_new_ops(t)) t->batch_dims.items[c->out[0].value] = placed;
}

/* Replaces the size of the batch's axis in a list of the output's sizes. */
static void resize_list(const nntc_onnx_call *c, nntc_onnx_value *list, nntc_batch_dim dim) {
  const nntc_onnx_value fixed = *list;
  const int64_t count = fixed.kind ? nntc_onnx_elements(&fixed) : 0, at = count - c->in[0].shape.rank + dim.axis;
  if (at < 0 || !count || nntc_onnx_is_float(fixed.type)) return;
  if (nntc_onnx_integer_at(&fixed, at) != c->tracer->other->values[c->node->inputs[0]].shape.dims[dim.axis]) return;
  nntc_onnx_number *sizes = nntc_onnx_new_constant(c, fixed.type, fixed.shape, list);
  for (int64_t i = 0; sizes && i < count; i++) sizes[i] = nntc_onnx_at(&fixed, i);
  if (sizes) sizes[at].integer = c->in[0].shape.dims[dim.axis];
}

/* Gives each sample its copy of a value that they all share, such as a class token. */
static void repeat_for_samples(const nntc_onnx_call *c, nntc_onnx_value *x, nntc_batch_dim dim, int64_t size) {
  nntc_onnx_tracer *t = c->tracer;
  nntc_value one = nntc_onnx_emit(c, x);
  const nntc_op producer = nntc_onnx_producer(t, one);
  if (producer.type == &nntc_op_broadcast) one = producer.in[0];
  if (!one || nntc_shape_of(c->g, one).dims[dim.axis] != 1) return;
  nntc_shape shape = x->shape;
  shape.dims[dim.axis] = size;
  *x = nntc_onnx_dynamic(c, x->type, nntc_broadcast_to(c->g, one, shape));
  if (follows_batch(t) && follow_new_ops(t)) t->batch_dims.items[x->value] = dim;
}

static void repeat_shared_inputs(const nntc_onnx_call *c, nntc_onnx_value *in, size_t batched, nntc_batch_dim dim) {
  const nntc_onnx_tracer *t = c->tracer, *fixed = t->is_other ? t : t->other;
  const int64_t fixed_size = fixed->values[c->node->inputs[batched]].shape.dims[dim.axis];
  if (fixed_size == 1 && !nntc_onnx_node_is(c->node, "Concat")) return;
  const unsigned settings = c->node->op->constant_inputs | c->node->op->type_inputs;
  for (size_t i = 0; i < c->input_count; i++) {
    if (nntc_onnx_input_of(t->model, c->node, i)->varies || nntc_onnx_has_operand(settings, i)) continue;
    if (in[i].shape.rank != in[batched].shape.rank || in[i].shape.dims[dim.axis] != fixed_size) continue;
    if (nntc_onnx_elements(&in[i])) repeat_for_samples(c, &in[i], dim, in[batched].shape.dims[dim.axis]);
  }
}

bool nntc_onnx_adapt_to_batch(nntc_onnx_call *c, nntc_onnx_value *in) {
  const nntc_onnx_tracer *t = c->tracer;
  const nntc_onnx_node *node = c->node;
  if (!t->frees_batch || (t->is_other && t->samples == 1)) return false;
  nntc_batch_dim dim = {0};
  size_t batched = 0;
  for (size_t i = c->input_count; i--;) {
    if (nntc_onnx_has_operand(node->op->type_inputs, i)) {
      if (!t->is_other) in[i].shape = t->other->values[node->inputs[i]].shape;
    } else if (nntc_holds_batch(batch_dim_of(t, node->inputs[i]))) {
      dim = batch_dim_of(t, node->inputs[i]);
      batched = i;
    }
  }
  if (!nntc_holds_batch(dim)) return false;
  repeat_shared_inputs(c, in, batched, dim);
  if (t->is_other || batched) return false;
  if (nntc_onnx_node_is(node, "Expand")) resize_list(c, &in[1], dim);
  if (nntc_onnx_node_is(node, "Resize")) resize_list(c, &in[3], dim);
  const bool reshapes =
      nntc_onnx_node_is(node, "Reshape") || nntc_onnx_node_is(node, "Flatten") || nntc_onnx_node_is(node, "Squeeze");
  if (!reshapes || node->match) return false;
  reshape_samples(c, dim);
  return true;
}

/* In training these treat a batch as a whole, just as they did in the model that was exported. */
static bool depends_on_mode(const nntc_onnx_node *node) {
  return nntc_onnx_node_is(node, "BatchNormalization") || nntc_onnx_node_is(node, "Dropout") ||
         (node->match && node->match->fusion == nntc_onnx_dropout_fusions);
}

static void check_samples(nntc_onnx_call *c) {
  nntc_onnx_tracer *t = c->tracer;
  const nntc_onnx_node *node = c->node;
  const bool are_apart = !follows_batch(t) || follow_new_ops(t);
  if (!are_apart && !depends_on_mode(node)) (void)NNTC_GRAPH_FAIL(c->g, "it would mix the samples of a batch");
  for (size_t i = 0; i < c->output_count && !nntc_onnx_failed(c); i++) {
    const nntc_onnx_value *y = &c->out[i];
    if (y->kind != NNTC_ONNX_DYNAMIC || !nntc_onnx_wants_output(c, i)) continue;
    t->values[node->outputs[i]] = *y;
    if (!are_apart)
      t->batch_dims.items[y->value] =
          batch_dim_of(t, node->inputs[node->match && !nntc_onnx_input_of(t->model, node, 0)->varies]);
    if (t->is_other) continue;
    const nntc_shape expected = resized(t, node->outputs[i], batch_dim_of(t, node->outputs[i]));
    if (!nntc_shape_equal(&y->shape, &expected)) (void)NNTC_GRAPH_FAIL(c->g, "it would mix the samples of a batch");
  }
}

/* It has no batch rule, and so counts as mixing samples. */
static const nntc_op_type batch_dependent = {
    .name = "batch_dependent",
    .params_size = sizeof(nntc_shape),
    .infer = nntc_infer_stated_shape,
    .gradient = nntc_identity_gradient,
    .is_view = true,
    .dtypes = {NNTC_TAKES_PLAIN},
};

/* A constant that has an element for each sample, such as their indices, is left to the batch rules of its readers. */
static bool changes_with_batch(const nntc_onnx_call *c, size_t symbol) {
  nntc_onnx_tracer *t = c->tracer;
  const nntc_onnx_value *x = &t->values[symbol];
  if (!nntc_onnx_is_constant(x) || !t->model->symbols.items[symbol].needs_sizes) return false;
  if (!t->has_tried_other) t->other = trace_at(t, t->samples / 2);
  t->has_tried_other = true;
  if (!t->other || !t->other->values || !nntc_onnx_is_constant(&t->other->values[symbol])) return true;
  const nntc_onnx_value full = nntc_onnx_without_repeats(c, x),
                        half = nntc_onnx_without_repeats(c, &t->other->values[symbol]);
  if (nntc_onnx_failed(c) || !nntc_shape_equal(&full.shape, &half.shape)) return false;
  for (int64_t i = nntc_onnx_elements(&full); i--;) {
    if (nntc_onnx_at(&full, i).integer != nntc_onnx_at(&half, i).integer) return true;
  }
  return false;
}

static bool computes_with_batch_size(const nntc_onnx_call *c) {
  const nntc_onnx_node *node = c->node;
  for (size_t i = 0; i < c->input_count; i++) {
    const bool decides_shape = nntc_onnx_has_operand(node->op->constant_inputs | node->op->type_inputs, i);
    if (!decides_shape && changes_with_batch(c, node->inputs[i])) return true;
  }
  for (size_t i = 0; node->match && i < NNTC_ONNX_CAPTURES; i++) {
    const nntc_onnx_operand *captured = &node->match->captures[i];
    if (captured->node && changes_with_batch(c, captured->node->inputs[captured->input])) return true;
  }
  return false;
}

void nntc_onnx_follow_batch(nntc_onnx_call *c) {
  const nntc_onnx_tracer *t = c->tracer;
  if (t->frees_batch) {
    check_samples(c);
    return;
  }
  const bool may_be_split = !t->is_other && t->samples > 1 && t->model->inputs.items[0].shape.dims[0] < 0;
  if (!may_be_split || c->out[0].kind != NNTC_ONNX_DYNAMIC || !computes_with_batch_size(c)) return;
  const nntc_value y = nntc_onnx_emit(c, &c->out[0]);
  c->out[0].value = NNTC_EMIT(c->g, &batch_dependent, .in = {y}, .params = &c->out[0].shape);
}

void nntc_onnx_finish_batch(nntc_onnx_tracer *t) {
  if (!t->frees_batch || (t->is_other && t->samples == 1)) return;
  for (size_t i = 0; i < t->model->outputs.count && t->g->status == NNTC_OK && !t->is_other; i++) {
    const nntc_onnx_declaration *output = &t->model->outputs.items[i];
    const nntc_shape *shape = &t->values[output->symbol].shape;
    if (nntc_batch_is_outermost(batch_dim_of(t, output->symbol), shape, t->samples)) continue;
    (void)NNTC_GRAPH_FAIL(t->g, "the output '%s' would not have the samples along its first axis", output->name);
  }
  if (t->g->status != NNTC_BAD_MODEL) return;
  char advice[NNTC_MESSAGE_BYTES / 4];
  (void)snprintf(advice, sizeof advice,
                 "the file has a fixed batch size of %" PRId64
                 ", so use that, or export it with a free one: by nntc.from_torch, or with dynamic_shapes",
                 t->model->inputs.items[0].shape.dims[0]);
  nntc_error_append(advice);
}

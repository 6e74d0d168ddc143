/* Traces a model's nodes in order, for inputs of known sizes. */
#include "base/sizes.h"
#include "nntrainer-c/frontends/onnx/patterns.h"

enum { MAX_OPS = 200000 }; /* One node can ask for any number of them. */

nntc_op nntc_onnx_producer(nntc_onnx_tracer *t, nntc_value value) {
  const nntc_graph *g = t->g;
  while (g->status == NNTC_OK && t->producers.count < g->values.count) {
    nntc_graph_set_status(t->g, NNTC_APPEND_FREEING(t->work, &t->producers, 0));
  }
  if (g->status != NNTC_OK) return (nntc_op){0};
  for (; t->indexed_ops < g->ops.count; t->indexed_ops++) {
    t->producers.items[g->ops.items[t->indexed_ops].out[0]] = t->indexed_ops + 1;
  }
  return value && t->producers.items[value] ? g->ops.items[t->producers.items[value] - 1] : (nntc_op){0};
}

/* The operands go into the work region only where they do not fit the caller's array. */
static nntc_onnx_value *operands(nntc_onnx_call *c, size_t count, nntc_onnx_value *room) {
  if (room && count <= NNTC_ONNX_PADDED_OPERANDS) return room;
  return nntc_onnx_allocate(c, nntc_max_bytes(count, NNTC_ONNX_PADDED_OPERANDS), sizeof *room);
}

static nntc_onnx_call call_with(nntc_onnx_tracer *t, const nntc_onnx_node *node, nntc_onnx_value **in) {
  nntc_onnx_call c = {.g = t->g,
                      .input_count = node->input_count,
                      .output_count = node->output_count,
                      .variant = node->op->variant,
                      .opset = t->model->opset,
                      .node = node,
                      .tracer = t};
  c.in = *in = operands(&c, node->input_count, *in);
  if (!c.in) return (nntc_onnx_call){0};
  for (size_t i = 0; i < node->input_count; i++) (*in)[i] = t->values[node->inputs[i]];
  return c;
}

nntc_onnx_call nntc_onnx_call_of(nntc_onnx_tracer *t, const nntc_onnx_node *node) {
  return call_with(t, node, &(nntc_onnx_value *){NULL});
}

static void check_kinds(const nntc_onnx_call *c) {
  const nntc_onnx_operator *op = c->node->op;
  for (size_t i = 0; i < c->input_count; i++) {
    const nntc_onnx_kind kind = c->in[i].kind;
    const char *name = nntc_onnx_input_of(c->tracer->model, c->node, i)->name;
    if (kind && (kind == NNTC_ONNX_SEQUENCE) != nntc_onnx_has_operand(op->sequence_inputs, i)) {
      (void)NNTC_GRAPH_FAIL(c->g, "its input '%s' must be a %s", name,
                            kind == NNTC_ONNX_SEQUENCE ? "tensor" : "sequence");
    }
    if (kind == NNTC_ONNX_DYNAMIC && nntc_onnx_has_operand(op->constant_inputs, i)) {
      (void)NNTC_GRAPH_FAIL(c->g, "its input '%s' must follow from constants and shapes, but depends on data", name);
    }
  }
}

static void run_operator(nntc_onnx_call *c) {
  nntc_onnx_value y = {0};
  if (c->node->match) y = c->node->match->fusion->trace(c);
  if (nntc_onnx_node_is(c->node, "Gather")) y = nntc_onnx_embed(c);
  if (!y.kind && !nntc_onnx_failed(c)) {
    c->tracer->read_attributes = 0;
    y = c->node->op->trace(c);
    nntc_onnx_check_attributes(c);
  }
  c->out[0] = y;
}

static void trace_node(nntc_onnx_tracer *t, const nntc_onnx_node *node) {
  nntc_onnx_value room[NNTC_ONNX_PADDED_OPERANDS] = {0}, out[NNTC_ONNX_PADDED_OPERANDS] = {0}, *in = room;
  nntc_onnx_declare_inputs(t, node);
  nntc_onnx_call c = call_with(t, node, &in);
  if (!c.node) return;
  c.out = operands(&c, node->output_count, out);
  check_kinds(&c);
  if (nntc_onnx_failed(&c)) return;
  if (!nntc_onnx_adapt_to_batch(&c, in) && !nntc_onnx_failed(&c)) run_operator(&c);
  if (t->g->ops.count > MAX_OPS) (void)NNTC_GRAPH_FAIL(t->g, "too many ops: the limit is %d in all", MAX_OPS);
  if (!nntc_onnx_failed(&c)) nntc_onnx_follow_batch(&c);
  for (size_t i = 0; i < node->output_count; i++) {
    if (!nntc_onnx_wants_output(&c, i)) continue;
    if (!c.out[i].kind) (void)NNTC_GRAPH_FAIL(t->g, "its output %zu is not supported", i);
    t->values[node->outputs[i]] = c.out[i];
  }
}

void nntc_onnx_trace_nodes(nntc_onnx_tracer *t) {
  const nntc_onnx_model *model = t->model;
  nntc_graph *g = t->g = t->b->graph;
  t->first_op = t->indexed_ops = t->followed_ops = g->ops.count;
  t->values = NNTC_NEW(t->work, nntc_onnx_value, model->symbols.count);
  if (!nntc_graph_set_status(g, t->values ? NNTC_OK : NNTC_NO_MEMORY)) return;
  for (size_t i = 0; i < model->inputs.count; i++) {
    const nntc_onnx_declaration *input = &model->inputs.items[i];
    const nntc_value x = nntc_cast(g, t->b->inputs[i], nntc_onnx_compute_dtype(input->type));
    t->values[input->symbol] =
        (nntc_onnx_value){NNTC_ONNX_DYNAMIC, (nntc_onnx_type)input->type, nntc_shape_of(g, x), x};
  }
  nntc_onnx_start_batch(t);
  for (size_t i = 0; i < model->order.count && g->status == NNTC_OK; i++) {
    const nntc_onnx_node *node = model->order.items[i];
    g->layer = model->backbone.layers.items[node->layer].name;
    trace_node(t, node);
    if (g->status == NNTC_OK) continue;
    nntc_error_context("the %s node '%s'", node->type,
                       *node->name ? node->name : model->symbols.items[node->outputs[0]].name);
  }
  nntc_onnx_finish_batch(t);
}

static void emit_outputs(nntc_onnx_tracer *t, nntc_value *outputs, nntc_value *layer_outputs) {
  const nntc_onnx_model *model = t->model;
  const nntc_onnx_call c = {t->g, .tracer = t};
  if (!model->order.count) t->g->layer = model->backbone.layers.items[0].name;
  for (size_t i = 0; i < model->outputs.count && t->g->status == NNTC_OK; i++) {
    const nntc_onnx_declaration *output = &model->outputs.items[i];
    nntc_onnx_declare_symbol(t, output->symbol);
    outputs[i] = nntc_onnx_emit(&c, &t->values[output->symbol]);
    if (t->g->status != NNTC_OK) nntc_error_context("the output '%s'", output->name);
  }
  for (size_t i = 0; i < model->backbone.layers.count; i++) layer_outputs[i] = 0;
  for (size_t i = 0; i < model->order.count; i++) {
    const nntc_onnx_node *node = model->order.items[i];
    const nntc_onnx_value *y = &t->values[node->outputs[0]];
    if (node->ends_layer && y->kind == NNTC_ONNX_DYNAMIC) layer_outputs[node->layer] = y->value;
  }
}

/* Each new compilation declares the parameters again, so the warning is cleared once it has been given. */
static void warn_of_damage(const nntc_onnx_tracer *t, size_t first_parameter) {
  const nntc_parameters *table = t->b->parameters->table;
  const char **warning = t->model->training_warning;
  if (!*warning || !t->g->region->context->log || table->is_complete || table->is_provisional || !table->for_training)
    return;
  for (size_t i = first_parameter; i < table->list.count; i++) {
    if (!nntc_parameter_is_trained(&table->list.items[i]) && !nntc_has_adapters(&table->list.items[i])) continue;
    nntc_warn(t->g->region->context, "%s was exported for inference: %s",
              t->model->path ? t->model->path : "the ONNX model", *warning);
    *warning = NULL;
    return;
  }
}

void nntc_onnx_forward(const nntc_backbone *backbone, nntc_builder *b, nntc_value *outputs, nntc_value *layer_outputs) {
  nntc_graph *g = b->graph;
  if (g->status != NNTC_OK) return;
  const nntc_context silent = nntc_context_without_log(g->region->context);
  nntc_region work = {.context = &silent};
  nntc_onnx_tracer t = {(const nntc_onnx_model *)backbone, b, .work = &work};
  const size_t first_parameter = b->parameters->table->list.count;
  nntc_onnx_trace_nodes(&t);
  if (g->status == NNTC_OK) emit_outputs(&t, outputs, layer_outputs);
  if (g->status == NNTC_OK) nntc_onnx_simplify(&t, outputs, layer_outputs);
  if (g->status == NNTC_OK) warn_of_damage(&t, first_parameter);
  nntc_region_release(&work);
}

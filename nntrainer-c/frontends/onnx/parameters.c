/* Declares a file's weights, buffers and large constants as parameters, when a trace first reads them. */
#include "nntrainer-c/frontends/onnx/qdq.h"
#include "nntrainer-c/frontends/onnx/tracer.h"

static nntc_value declare(nntc_onnx_tracer *t, const nntc_onnx_symbol *symbol, nntc_parameter_spec spec) {
  const nntc_builder *b = t->b;
  const nntc_onnx_tensor *tensor = symbol->tensor;
  spec.name = symbol->parameter;
  spec.role = symbol->may_be_buffer ? NNTC_ROLE_VECTOR : symbol->role;
  spec.may_be_buffer = symbol->may_be_buffer;
  if (!b->prefix) spec.tied_names = (nntc_texts){symbol->tied_names.items, symbol->tied_names.count};
  spec.shape = symbol->is_transposed ? NNTC_SHAPE(tensor->shape.dims[1], tensor->shape.dims[0]) : tensor->shape;
  spec.nntrainer.shape = NNTC_SHAPE(1, 1, 1, nntc_shape_elements(&spec.shape));
  spec.is_literal = symbol->is_literal;
  spec.comes_transposed = symbol->is_transposed;
  spec.is_transposed = symbol->is_transposed && !symbol->is_renamed;
  spec.frozen |= symbol->mark == NNTC_ONNX_FROZEN_PARAMETER || t->model->is_quantized;
  nntc_weight_storage storage = b->storage;
  if (tensor->quantized && !storage.own.dtype) storage.own = nntc_onnx_quantized_format(tensor, symbol->is_transposed);
  nntc_parameter parameter = {.layer = t->g->layer,
                              .spec = &spec,
                              .storage = &storage,
                              .frozen = nntc_backbone_layer_is_frozen(b, b->graph->layer) || spec.frozen,
                              .max_gradient_norm = b->max_gradient_norm};
  if (!nntc_onnx_is_float(tensor->type))
    parameter.tensor = (nntc_tensor){spec.shape, nntc_onnx_stored_dtype(tensor->type)};
  return nntc_declare_parameter(t->g, b->parameters, b->prefix, parameter);
}

static void declare_as(nntc_onnx_tracer *t, size_t index, nntc_parameter_spec spec) {
  const nntc_onnx_symbol *symbol = &t->model->symbols.items[index];
  if (!symbol->tensor || t->values[index].kind) return;
  if (!symbol->parameter && !symbol->transpose_of) {
    t->values[index] = nntc_onnx_constant_of(symbol->tensor);
    return;
  }
  if (symbol->transpose_of) nntc_onnx_declare_symbol(t, symbol->transpose_of);
  nntc_value value = symbol->transpose_of ? t->values[symbol->transpose_of].value : declare(t, symbol, spec);
  /* Products read the matrix itself, so these ops are dropped again. */
  if (symbol->is_transposed) value = nntc_permute(t->g, nntc_decoded(t->g, value), (nntc_axes){{1, 0}});
  t->values[index] = (nntc_onnx_value){NNTC_ONNX_DYNAMIC, symbol->tensor->type, symbol->tensor->shape, value};
}

void nntc_onnx_declare_symbol(nntc_onnx_tracer *t, size_t symbol) {
  declare_as(t, symbol, (nntc_parameter_spec){.frozen = t->model->symbols.items[symbol].role == NNTC_ROLE_STATISTIC});
}

/* The session expects a mean, its variance and then their scale. */
static void declare_statistics(nntc_onnx_tracer *t, const nntc_onnx_node *node) {
  const nntc_shape *x = &t->values[node->inputs[0]].shape;
  declare_as(t, node->inputs[3],
             (nntc_parameter_spec){.is_running_mean = true,
                                   .has_explicit_momentum = true,
                                   .needs_two_samples = nntc_shape_product(x, 2, x->rank) == 1});
  declare_as(t, node->inputs[4], (nntc_parameter_spec){.non_negative = true});
}

void nntc_onnx_declare_inputs(nntc_onnx_tracer *t, const nntc_onnx_node *node) {
  if (nntc_onnx_node_is(node, "BatchNormalization")) declare_statistics(t, node);
  for (size_t i = 0; i < node->input_count; i++) nntc_onnx_declare_symbol(t, node->inputs[i]);
}

nntc_value nntc_onnx_emit_weight(const nntc_onnx_call *c, const nntc_onnx_value *x) {
  if (x->kind != NNTC_ONNX_DYNAMIC) return nntc_onnx_emit(c, x);
  const nntc_op producer = nntc_onnx_producer(c->tracer, x->value);
  return nntc_op_is_decode(&producer) ? producer.in[0] : x->value;
}

/* Writers of the ops that work on each element, and of softmax. */
#include <math.h>

#include "nntrainer-c/frontends/onnx/export/exporter.h"

static nntc_symbol *like(nntc_symbol *y, const nntc_symbol *x) { return nntc_with_dims(y, x->dims); }

nntc_symbol *nntc_write_activation(nntc_graph_builder *b, nntc_symbol *x, nntc_activation activation) {
  switch (activation) {
    case NNTC_IDENTITY: break;
    case NNTC_RELU: return NNTC_NODE(b, "Relu", x);
    case NNTC_LEAKY_RELU: return NNTC_NODE(b, "LeakyRelu", x);
    case NNTC_SIGMOID: return NNTC_NODE(b, "Sigmoid", x);
    case NNTC_TANH: return NNTC_NODE(b, "Tanh", x);
    case NNTC_SWISH: return NNTC_NODE(b, "Mul", x, NNTC_NODE(b, "Sigmoid", x));
    case NNTC_GELU: return NNTC_NODE(b, "Gelu", x);
    case NNTC_TANH_GELU: return nntc_with_string(b, NNTC_NODE(b, "Gelu", x), "approximate", "tanh");
    case NNTC_SIGMOID_GELU: {
      nntc_symbol *scaled = NNTC_NODE(b, "Mul", x, nntc_float_literal(b, 1.702f));
      return NNTC_NODE(b, "Mul", x, NNTC_NODE(b, "Sigmoid", scaled));
    }
    case NNTC_SOFTPLUS: return NNTC_NODE(b, "Softplus", x);
    case NNTC_ELU: return NNTC_NODE(b, "Elu", x);
    case NNTC_SELU: return NNTC_NODE(b, "Selu", x);
    case NNTC_MISH: return NNTC_NODE(b, "Mish", x);
    case NNTC_HARD_SIGMOID: return nntc_with_float(b, NNTC_NODE(b, "HardSigmoid", x), "alpha", 1.0f / 6);
    case NNTC_HARD_SWISH: return NNTC_NODE(b, "HardSwish", x);
  }
  return x;
}

static nntc_symbol *write_activation(nntc_exporter *e, const nntc_op *op) {
  nntc_symbol *x = nntc_symbol_of(e, op->in[0]);
  return like(nntc_write_activation(e->b, x, *(const nntc_activation *)op->params), x);
}

static nntc_symbol *write_leaky_relu(nntc_exporter *e, const nntc_op *op) {
  nntc_symbol *x = nntc_symbol_of(e, op->in[0]);
  return like(nntc_with_float(e->b, NNTC_NODE(e->b, "LeakyRelu", x), "alpha", *(const float *)op->params), x);
}

static nntc_symbol *write_clip(nntc_exporter *e, const nntc_op *op) {
  const nntc_interval *bounds = op->params;
  nntc_symbol *x = nntc_symbol_of(e, op->in[0]), *low = nntc_float_in_params(e, op, &bounds->low);
  return like(NNTC_NODE(e->b, "Clip", x, low, nntc_float_in_params(e, op, &bounds->high)), x);
}

/* Whether the op divides the sums of another by the number of their terms. */
static bool completes_mean(nntc_exporter *e, const nntc_op *op, const nntc_op *sum) {
  if (!nntc_op_is_named(sum, "sum") || e->values[op->in[0]].consumers > 1) return false;
  for (int i = 0; i < e->trace_count; i++) {
    const nntc_call call = nntc_graph_call(&e->traces[i]->graph, nntc_op_in_trace(e, sum, i));
    const double terms = (double)nntc_tensor_elements(call.in[0]) / (double)nntc_tensor_elements(call.out[0]);
    if (fabs(*(const float *)nntc_op_in_trace(e, op, i)->params * terms - 1) > 1e-6) return false;
  }
  return true;
}

static nntc_symbol *write_scale(nntc_exporter *e, const nntc_op *op) {
  nntc_symbol *x = nntc_symbol_of(e, op->in[0]);
  if (e->b->status == NNTC_OK && completes_mean(e, op, e->values[op->in[0]].producer)) {
    x->node->op_type = "ReduceMean";
    return x;
  }
  return like(NNTC_NODE(e->b, "Mul", x, nntc_float_in_params(e, op, op->params)), x);
}

/* A denormal times 2^149 is the integer that has its bits. The factor is too large for one float. */
static nntc_symbol *as_count(nntc_graph_builder *b, nntc_symbol *x) {
  nntc_symbol *is_denormal = NNTC_NODE(b, "Less", NNTC_NODE(b, "Abs", x), nntc_float_literal(b, 0x1p-126f));
  nntc_symbol *scaled = NNTC_NODE(b, "Mul", x, nntc_float_literal(b, 0x1p100f));
  return NNTC_NODE(b, "Where", is_denormal, NNTC_NODE(b, "Mul", scaled, nntc_float_literal(b, 0x1p49f)), x);
}

static nntc_symbol *unary_node(nntc_exporter *e, const nntc_op *op, nntc_symbol *x) {
  static const char *const op_types[] = {
      [NNTC_ADD_SCALAR] = "Add", [NNTC_POW_SCALAR] = "Pow", [NNTC_SQRT] = "Sqrt",   [NNTC_EXP] = "Exp",
      [NNTC_LOG] = "Log",        [NNTC_ABS] = "Abs",        [NNTC_ERF] = "Erf",     [NNTC_SIN] = "Sin",
      [NNTC_COS] = "Cos",        [NNTC_TAN] = "Tan",        [NNTC_FLOOR] = "Floor", [NNTC_CEIL] = "Ceil",
      [NNTC_ROUND] = "Round",    [NNTC_SIGN] = "Sign"};
  nntc_graph_builder *b = e->b;
  const nntc_unary_params *p = op->params;
  if (p->function == NNTC_AS_COUNT) return as_count(b, x);
  if (p->function == NNTC_STEP) {
    return nntc_cast_node(b, NNTC_NODE(b, "GreaterOrEqual", x, nntc_float_literal(b, 0)), NNTC_ONNX_FLOAT);
  }
  if (p->function >= NNTC_COUNT(op_types) || !op_types[p->function]) return NULL;
  const bool has_operand = p->function == NNTC_ADD_SCALAR || p->function == NNTC_POW_SCALAR;
  return NNTC_NODE(b, op_types[p->function], x, has_operand ? nntc_float_in_params(e, op, &p->k) : NULL);
}

static nntc_symbol *write_unary(nntc_exporter *e, const nntc_op *op) {
  nntc_symbol *x = nntc_symbol_of(e, op->in[0]), *y = unary_node(e, op, x);
  return y ? like(y, x) : NULL;
}

static nntc_symbol *write_cast(nntc_exporter *e, const nntc_op *op) {
  nntc_symbol *x = nntc_symbol_of(e, op->in[0]);
  return like(nntc_cast_node(e->b, x, nntc_computed_type(nntc_tensor_of(e->g, op->out[0])->dtype)), x);
}

static nntc_symbol *write_round_to(nntc_exporter *e, const nntc_op *op) {
  nntc_symbol *x = nntc_symbol_of(e, op->in[0]);
  const nntc_onnx_type type = nntc_element_type_of(*(const nntc_dtype *const *)op->params);
  if (!type) return x; /* The dtype is wider than fp32. */
  return like(nntc_cast_node(e->b, nntc_cast_node(e->b, x, type), NNTC_ONNX_FLOAT), x);
}

/* Gives the inputs so that they broadcast together, and returns the dimensions of the result. */
static nntc_dims broadcast_operands(nntc_exporter *e, const nntc_op *op, int count, nntc_symbol **x) {
  const nntc_dims result = nntc_dims_of(e, op->out[0]);
  bool are_alike = true;
  for (int in = 0; in < count; in++) {
    const nntc_dims dims = nntc_dims_of(e, op->in[in]);
    x[in] = nntc_symbol_of(e, op->in[in]);
    are_alike &= nntc_same_dims(&dims, &result) && nntc_same_dims(&x[in]->dims, &x[0]->dims);
  }
  if (are_alike) return x[0]->dims;
  const unsigned spare = nntc_spare_axes(e, op, count, 0);
  const nntc_dims dims = nntc_dims_without(e, op->out[0], spare);
  int rank = 0;
  for (int in = 0; in < count; in++) {
    x[in] = nntc_broadcast_operand(e, op->in[in], spare);
    rank = (int)nntc_max(rank, x[in]->dims.rank);
  }
  if (rank < dims.rank) x[0] = nntc_operand_without(e, op->in[0], spare);
  return dims;
}

static nntc_symbol *write_add(nntc_exporter *e, const nntc_op *op) {
  nntc_symbol *x[2];
  const nntc_dims dims = broadcast_operands(e, op, 2, x);
  return nntc_with_dims(nntc_append_node(e->b, "Add", x, 2), dims);
}

static nntc_symbol *truncated_remainder(nntc_graph_builder *b, nntc_symbol *x, nntc_symbol *y) {
  return nntc_with_int(b, NNTC_NODE(b, "Mod", x, y), "fmod", 1);
}

/* ONNX has Python's remainder only for integers. */
static nntc_symbol *floor_remainder(nntc_graph_builder *b, nntc_symbol *x, nntc_symbol *y, bool is_float) {
  if (!is_float) return NNTC_NODE(b, "Mod", x, y);
  nntc_symbol *remainder = truncated_remainder(b, x, y);
  nntc_symbol *signs = NNTC_NODE(b, "Mul", remainder, NNTC_NODE(b, "Sign", y));
  nntc_symbol *differs = NNTC_NODE(b, "Less", signs, nntc_float_literal(b, 0));
  return NNTC_NODE(b, "Where", differs, NNTC_NODE(b, "Add", remainder, y), remainder);
}

static nntc_symbol *binary_node(nntc_graph_builder *b, nntc_binary_op how, nntc_symbol **x, bool is_float) {
  static const char *const op_types[] = {[NNTC_SUB] = "Sub", [NNTC_MUL] = "Mul",     [NNTC_DIV] = "Div",
                                         [NNTC_POW] = "Pow", [NNTC_MAXIMUM] = "Max", [NNTC_MINIMUM] = "Min"};
  if (how == NNTC_FMOD) return truncated_remainder(b, x[0], x[1]);
  if (how == NNTC_FLOOR_MOD) return floor_remainder(b, x[0], x[1], is_float);
  if (how == NNTC_FLOOR_DIV) {
    nntc_symbol *multiple = NNTC_NODE(b, "Sub", x[0], floor_remainder(b, x[0], x[1], is_float));
    nntc_symbol *quotient = NNTC_NODE(b, "Div", multiple, x[1]);
    return is_float ? NNTC_NODE(b, "Round", quotient) : quotient;
  }
  return how < NNTC_COUNT(op_types) && op_types[how] ? nntc_append_node(b, op_types[how], x, 2) : NULL;
}

static nntc_symbol *write_binary(nntc_exporter *e, const nntc_op *op) {
  nntc_symbol *x[2];
  const nntc_dims dims = broadcast_operands(e, op, 2, x);
  const bool is_float = nntc_tensor_of(e->g, op->out[0])->dtype == &nntc_dtype_fp32;
  nntc_symbol *y = binary_node(e->b, *(const nntc_binary_op *)op->params, x, is_float);
  return y ? nntc_with_dims(y, dims) : NULL;
}

/* ONNX orders only numbers, and has logic only for bools. */
static nntc_symbol *write_compare(nntc_exporter *e, const nntc_op *op) {
  static const char *const op_types[] = {[NNTC_EQUAL] = "Equal",     [NNTC_NOT_EQUAL] = "Equal",
                                         [NNTC_LESS] = "Less",       [NNTC_LESS_EQUAL] = "LessOrEqual",
                                         [NNTC_GREATER] = "Greater", [NNTC_GREATER_EQUAL] = "GreaterOrEqual",
                                         [NNTC_LOGICAL_AND] = "And", [NNTC_LOGICAL_OR] = "Or"};
  nntc_graph_builder *b = e->b;
  const nntc_comparison how = *(const nntc_comparison *)op->params;
  const bool is_logic = how == NNTC_LOGICAL_AND || how == NNTC_LOGICAL_OR;
  const bool has_bools = nntc_tensor_of(e->g, op->in[0])->dtype == &nntc_dtype_bool;
  nntc_symbol *x[2];
  const nntc_dims dims = broadcast_operands(e, op, 2, x);
  for (int in = 0; in < 2 && is_logic != has_bools && how != NNTC_EQUAL && how != NNTC_NOT_EQUAL; in++) {
    x[in] = nntc_cast_node(b, x[in], is_logic ? NNTC_ONNX_BOOL : NNTC_ONNX_INT64);
  }
  nntc_symbol *y = nntc_append_node(b, op_types[how], x, 2);
  return nntc_with_dims(how == NNTC_NOT_EQUAL ? NNTC_NODE(b, "Not", y) : y, dims);
}

/* ONNX Runtime does not choose among bools. */
static nntc_symbol *write_where(nntc_exporter *e, const nntc_op *op) {
  nntc_graph_builder *b = e->b;
  const bool has_bools = nntc_tensor_of(e->g, op->out[0])->dtype == &nntc_dtype_bool;
  nntc_symbol *x[3];
  const nntc_dims dims = broadcast_operands(e, op, 3, x);
  for (int in = 1; has_bools && in < 3; in++) x[in] = nntc_cast_node(b, x[in], NNTC_ONNX_INT64);
  nntc_symbol *y = nntc_append_node(b, "Where", x, 3);
  return nntc_with_dims(has_bools ? nntc_cast_node(b, y, NNTC_ONNX_BOOL) : y, dims);
}

nntc_symbol *nntc_softmax_node(nntc_graph_builder *b, nntc_symbol *x, bool is_masked) {
  nntc_symbol *y = nntc_with_int(b, NNTC_NODE(b, "Softmax", x), "axis", -1);
  if (!is_masked) return y;
  nntc_symbol *is_nan = NNTC_NODE(b, "IsNaN", y);
  return NNTC_NODE(b, "Where", is_nan, nntc_float_literal(b, 0), y);
}

static nntc_symbol *write_softmax(nntc_exporter *e, const nntc_op *op) {
  const nntc_ports inputs = e->request->compiler->module.ports[NNTC_PORT_INPUT];
  const nntc_op *producer = e->values[op->in[0]].producer;
  bool is_masked = false;
  for (size_t i = 0; i < inputs.count; i++) is_masked |= inputs.items[i].is_mask;
  is_masked &= !producer || !nntc_op_is_linear(producer);
  const int last = (int)nntc_max(nntc_shape_of(e->g, op->in[0]).rank - 1, 0);
  nntc_symbol *x = nntc_operand_without(e, op->in[0], nntc_spare_axes(e, op, 1, NNTC_AXIS(last)));
  return like(nntc_softmax_node(e->b, x, is_masked && !x->qdq), x);
}

static nntc_symbol *write_log_softmax(nntc_exporter *e, const nntc_op *op) {
  nntc_symbol *y = NNTC_NODE(e->b, "LogSoftmax", nntc_operand_without(e, op->in[0], 0));
  return nntc_with_int(e->b, y, "axis", ((const nntc_resized_axis *)op->params)->axis);
}

const nntc_op_writer_row nntc_elementwise_writers[] = {
    {"activation", write_activation},
    {"leaky_relu", write_leaky_relu},
    {"clip", write_clip},
    {"scale", write_scale},
    {"unary", write_unary},
    {"cast", write_cast},
    {"round_to", write_round_to},
    {"add", write_add},
    {"binary", write_binary},
    {"compare", write_compare},
    {"where", write_where},
    {"softmax", write_softmax},
    {"log_softmax", write_log_softmax},
    {0},
};

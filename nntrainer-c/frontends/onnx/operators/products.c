/* MatMul, Gemm, and Gather from an embedding. A product with a weight becomes our linear op, which LoRA adapts and
 * which reads quantized weights. */
#include "nntrainer-c/frontends/onnx/operators/values.h"
#include "nntrainer-c/frontends/onnx/patterns.h"

static nntc_value transpose(nntc_graph *g, nntc_value matrices) {
  const int last = nntc_shape_of(g, matrices).rank - 1;
  nntc_axes order = {{0, 1, 2, 3, 4, 5}};
  order.items[last - 1] = last;
  order.items[last] = last - 1;
  return nntc_permute(g, matrices, order);
}

/* Returns the matrix that x is the transpose of, or none. Transposing a single row or column only reshapes it. */
static nntc_value transposed_from(const nntc_onnx_call *c, const nntc_onnx_value *x) {
  if (x->kind != NNTC_ONNX_DYNAMIC || x->shape.rank != 2) return 0;
  const nntc_op op = nntc_onnx_producer(c->tracer, x->value);
  const nntc_shape from = nntc_shape_of(c->g, op.in[0]);
  const bool is_thin = x->shape.dims[0] == 1 || x->shape.dims[1] == 1;
  if (!nntc_onnx_op_is(&op, is_thin ? "reshape" : "permute")) return 0;
  if (!nntc_shape_equal(&from, &NNTC_SHAPE(x->shape.dims[1], x->shape.dims[0]))) return 0;
  return nntc_onnx_emit_weight(c, &(nntc_onnx_value){NNTC_ONNX_DYNAMIC, x->type, from, op.in[0]});
}

/* Gives the right operand of a product as [out, in], if it is a weight that is held so. */
static nntc_value weight_of(const nntc_onnx_call *c, const nntc_onnx_value *right) {
  const nntc_value matrix = transposed_from(c, right);
  return nntc_value_is_weight(c->g, matrix) ? matrix : 0;
}

static bool is_bias_for(const nntc_onnx_value *bias, int64_t features, int rank) {
  return nntc_onnx_elements(bias) == features && nntc_shape_last(&bias->shape) == features && bias->shape.rank <= rank;
}

static nntc_value emit_bias(const nntc_onnx_call *c, const nntc_onnx_value *bias) {
  return nntc_reshape(c->g, nntc_onnx_emit(c, bias), NNTC_SHAPE(nntc_onnx_elements(bias)));
}

static nntc_onnx_value trace_matmul(nntc_onnx_call *c) {
  if (!nntc_onnx_require_floats(c, 2)) return (nntc_onnx_value){0};
  const nntc_value x = nntc_onnx_emit(c, &c->in[0]), weight = weight_of(c, &c->in[1]);
  if (weight) return nntc_onnx_dynamic(c, c->in[0].type, nntc_linear(c->g, x, weight, 0));
  return nntc_onnx_dynamic(c, c->in[0].type, nntc_batch_matmul(c->g, x, false, nntc_onnx_emit(c, &c->in[1]), false));
}

static nntc_onnx_value trace_linear(nntc_onnx_call *c) {
  const nntc_onnx_value *x = nntc_onnx_captured(c, 'x'), *bias = nntc_onnx_captured(c, 'B');
  const nntc_value weight = weight_of(c, nntc_onnx_captured(c, 'W'));
  if (!weight || !nntc_onnx_is_float(bias->type) ||
      !is_bias_for(bias, nntc_shape_of(c->g, weight).dims[0], x->shape.rank)) {
    return (nntc_onnx_value){0};
  }
  return nntc_onnx_dynamic(c, x->type, nntc_linear(c->g, nntc_onnx_emit(c, x), weight, emit_bias(c, bias)));
}

static nntc_value scale_by(nntc_graph *g, nntc_value x, float factor) {
  return factor == 1 ? x : nntc_scale(g, x, factor);
}

static nntc_onnx_value trace_gemm(nntc_onnx_call *c) {
  nntc_graph *g = c->g;
  const nntc_onnx_value *left = &c->in[0], *right = &c->in[1], *addend = &c->in[2];
  const float alpha = nntc_onnx_float(c, "alpha", 1), beta = nntc_onnx_float(c, "beta", 1);
  const bool transposes_left = nntc_onnx_int(c, "transA", 0), transposes_right = nntc_onnx_int(c, "transB", 0);
  if (!nntc_onnx_require_floats(c, 3)) return (nntc_onnx_value){0};
  const int rank = left->shape.rank;
  if (!rank || right->shape.rank != 2) return NNTC_ONNX_REFUSE(c, "A must have an axis, and B must be a matrix");

  nntc_value x = nntc_onnx_emit(c, left);
  if (transposes_left && rank > 1) x = transpose(g, x);
  const nntc_value weight = transposes_right ? nntc_onnx_emit_weight(c, right) : weight_of(c, right);
  const bool adds = addend->kind && beta != 0 && !nntc_onnx_is_filled_with(addend, 0);
  const bool has_bias = adds && weight && alpha == 1 && is_bias_for(addend, right->shape.dims[!transposes_right], rank);
  const nntc_value bias = has_bias ? scale_by(g, emit_bias(c, addend), beta) : 0;
  nntc_value y =
      weight ? nntc_linear(g, x, weight, bias) : nntc_batch_matmul(g, x, false, nntc_onnx_emit(c, right), false);
  y = scale_by(g, y, alpha);
  if (adds && !has_bias) {
    const nntc_value scaled = scale_by(g, nntc_onnx_emit(c, addend), beta);
    y = nntc_add(g, y, nntc_broadcast_to(g, scaled, nntc_shape_of(g, y)));
  }
  return nntc_onnx_dynamic(c, left->type, y);
}

nntc_onnx_value nntc_onnx_embed(nntc_onnx_call *c) {
  const nntc_onnx_value *table = &c->in[0], *indices = &c->in[1];
  const nntc_onnx_symbol *symbol = nntc_onnx_input_of(c->tracer->model, c->node, 0);
  const int64_t axis = nntc_onnx_int(c, "axis", 0);
  if (!symbol->parameter || symbol->role == NNTC_ROLE_STATISTIC || table->shape.rank != 2 ||
      (axis != 0 && axis != -2) || !nntc_onnx_elements(indices) ||
      nntc_onnx_compute_dtype(indices->type) != &nntc_dtype_int32) {
    return (nntc_onnx_value){0};
  }
  const nntc_onnx_value wrapped = nntc_onnx_wrap_indices(c, *indices, table->shape.dims[0]);
  const nntc_value rows = nntc_onnx_emit(c, &wrapped);
  return nntc_onnx_dynamic(c, table->type, nntc_onnx_skip_padding_row(c, rows, nntc_embed(c->g, rows, table->value)));
}

const nntc_onnx_operator nntc_onnx_product_operators[] = {
    {"Gemm", trace_gemm, 2, 3},
    {"MatMul", trace_matmul, 2, 2},
    {0},
};

const nntc_onnx_fusion nntc_onnx_product_fusions[] = {
    {"Linear", "Add(MatMul(x,W),B)", trace_linear, "B"},
    {0},
};

/* Writers of matrix products and of attention. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "graph/ops/rotary.h"
#include "nntrainer-c/frontends/onnx/export/exporter.h"

static nntc_symbol *transposed(nntc_graph_builder *b, nntc_symbol *x, int rank) {
  nntc_axes order = {0};
  for (int axis = 0; axis < rank; axis++) order.items[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
  return nntc_transpose_node(b, x, order, rank);
}

/* Runtimes fold the transposition of a float weight. A quantized one must reach its operator unchanged, so then the
 * rows become a matrix for Gemm. */
static nntc_symbol *write_linear(nntc_exporter *e, const nntc_op *op) {
  nntc_graph_builder *b = e->b;
  const nntc_dims all = nntc_dims_of(e, op->in[0]);
  const int last = (int)nntc_max(all.rank - 1, 0);
  nntc_dims dims = nntc_dims_without(e, op->in[0], nntc_unit_axes(&all) & ~NNTC_AXIS(last));
  if (nntc_tensor_of(e->g, op->in[1])->dtype != &nntc_dtype_fp32 || e->values[op->in[1]].rounded || dims.rank < 2) {
    dims = NNTC_DIMS(nntc_dims_product(e, &all, 0, last), all.dims[last]);
  }
  nntc_symbol *x = nntc_operand_as(e, op->in[0], dims);
  const nntc_product_operands with = nntc_weight_and_bias(e, op, x);
  dims.dims[dims.rank - 1] = nntc_dims_of(e, op->in[1]).dims[0];
  const nntc_graph_node *node = with.weight->node;
  nntc_symbol *in_by_out = node && strcmp(node->op_type, "Transpose") == 0 ? node->inputs[0] : NULL;
  if (dims.rank == 2) {
    nntc_symbol *y = NNTC_NODE(b, "Gemm", x, in_by_out ? in_by_out : with.weight, with.bias);
    return nntc_with_dims(nntc_with_int(b, y, "transB", !in_by_out), dims);
  }
  nntc_symbol *y = NNTC_NODE(b, "MatMul", x, in_by_out ? in_by_out : transposed(b, with.weight, 2));
  return nntc_with_dims(with.bias ? NNTC_NODE(b, "Add", y, with.bias) : y, dims);
}

static nntc_symbol *write_matmul(nntc_exporter *e, const nntc_op *op) {
  const bool *transposes = nntc_matmul_transposes_of(op);
  const int rank = nntc_shape_of(e->g, op->out[0]).rank;
  const unsigned spare = nntc_spare_axes(e, op, 2, NNTC_AXIS(rank - 2) | NNTC_AXIS(rank - 1));
  nntc_symbol *x[2];
  for (int in = 0; in < 2; in++) {
    x[in] = nntc_operand_without(e, op->in[in], spare);
    if (transposes[in]) x[in] = transposed(e->b, x[in], x[in]->dims.rank);
  }
  return nntc_with_dims(nntc_append_node(e->b, "MatMul", x, 2), nntc_dims_without(e, op->out[0], spare));
}

enum { QUERY, KEY, VALUE, MASK };

/* Repeats each head of samples:steps:heads:width, until there are that many. */
static nntc_symbol *repeat_heads(nntc_graph_builder *b, nntc_symbol *x, int64_t count, int64_t group) {
  int64_t *indices = nntc_builder_allocate(b, (size_t)count, sizeof *indices);
  if (!indices) return x;
  for (int64_t i = 0; i < count; i++) indices[i] = i / group;
  return nntc_with_int(b, NNTC_NODE(b, "Gather", x, nntc_ints_literal(b, indices, (int)count)), "axis", 2);
}

/* Gives samples:heads:steps:width, or for the keys the last two the other way round. */
static nntc_symbol *by_head(nntc_exporter *e, const nntc_op *op, int input) {
  const nntc_dims dims = nntc_dims_of(e, op->in[input]);
  const int64_t count = ((const nntc_attention *)op->params)->heads;
  if (count == 1) {
    nntc_symbol *x = nntc_operand_as(e, op->in[input], dims);
    return input == KEY ? transposed(e->b, x, 4) : x;
  }
  const int64_t group =
      input == QUERY ? 1 : nntc_shape_of(e->g, op->in[QUERY]).dims[3] / nntc_shape_of(e->g, op->in[KEY]).dims[3];
  nntc_size heads = nntc_fixed_size(e, count / group), width = nntc_combine_sizes(e, dims.dims[3], '/', heads);
  nntc_symbol *x =
      nntc_operand_as(e, op->in[input], NNTC_DIMS(nntc_dims_product(e, &dims, 0, 2), dims.dims[2], heads, width));
  if (group > 1) x = repeat_heads(e->b, x, count, group);
  return nntc_transpose_node(e->b, x, input == KEY ? (nntc_axes){{0, 2, 3, 1}} : (nntc_axes){{0, 2, 1, 3}}, 4);
}

static nntc_symbol *mask_of(nntc_exporter *e, const nntc_op *op) {
  const nntc_op *producer = e->values[op->in[MASK]].producer;
  const nntc_dims query = nntc_dims_of(e, op->in[QUERY]);
  const int64_t heads = ((const nntc_attention *)op->params)->heads;
  nntc_dims dims = nntc_dims_of(e, op->in[MASK]);
  if (heads > 1 && !nntc_size_is(query.dims[1], 1)) {
    if (dims.dims[1]->in_trace[0] != heads * query.dims[1]->in_trace[0]) {
      return nntc_builder_fail(e->b, "a mask that several channels of heads share cannot be exported");
    }
    dims.dims[0] = nntc_dims_product(e, &query, 0, 2);
    dims.dims[1] = nntc_fixed_size(e, heads);
    return nntc_operand_as(e, op->in[MASK], dims);
  }
  return nntc_operand_without(e, nntc_op_is_named(producer, "broadcast") ? producer->in[0] : op->in[MASK], 0);
}

static nntc_symbol *causal_mask(nntc_exporter *e, nntc_size queries, nntc_size keys) {
  nntc_graph_builder *b = e->b;
  nntc_symbol *rows = nntc_range_symbol(e, queries), *columns = nntc_range_symbol(e, keys);
  rows = NNTC_NODE(b, "Unsqueeze", rows, NNTC_INTS(b, 1));
  nntc_symbol *is_seen = NNTC_NODE(b, "LessOrEqual", columns, rows), *zero = nntc_float_literal(b, 0);
  return NNTC_NODE(b, "Where", is_seen, zero, nntc_float_literal(b, -INFINITY));
}

static nntc_symbol *write_attention(nntc_exporter *e, const nntc_op *op) {
  nntc_graph_builder *b = e->b;
  const nntc_attention *p = op->params;
  const nntc_dims result = nntc_dims_of(e, op->out[0]);
  nntc_symbol *queries = by_head(e, op, QUERY), *keys = by_head(e, op, KEY), *values = by_head(e, op, VALUE);
  nntc_symbol *scores = NNTC_NODE(b, "MatMul", queries, keys);
  scores = NNTC_NODE(b, "Mul", scores, nntc_float_in_params(e, op, &p->scale));
  nntc_symbol *mask = op->in[MASK] ? mask_of(e, op) : NULL;
  if (p->causal) {
    nntc_symbol *causal = causal_mask(e, result.dims[2], nntc_dims_of(e, op->in[KEY]).dims[2]);
    mask = mask ? NNTC_NODE(b, "Add", mask, causal) : causal;
  }
  if (mask) scores = NNTC_NODE(b, "Add", scores, mask);
  nntc_symbol *y = NNTC_NODE(b, "MatMul", nntc_softmax_node(b, scores, op->in[MASK]), values);
  if (p->heads == 1) return y;
  nntc_size heads = nntc_fixed_size(e, p->heads), samples = nntc_dims_product(e, &result, 0, 2);
  y = nntc_transpose_node(b, y, (nntc_axes){{0, 2, 1, 3}}, 4);
  nntc_with_dims(y, NNTC_DIMS(samples, result.dims[2], heads, nntc_combine_sizes(e, result.dims[3], '/', heads)));
  return nntc_reshaped(e, y, NNTC_DIMS(samples, result.dims[2], result.dims[3]));
}

static nntc_symbol *write_rotary(nntc_exporter *e, const nntc_op *op) {
  nntc_graph_builder *b = e->b;
  const nntc_rotary *p = op->params;
  const nntc_dims dims = nntc_dims_of(e, op->in[0]);
  const int64_t half = p->head_size / 2;
  if (dims.dims[3]->is_free) return nntc_builder_fail(b, "rotary positions over a free width cannot be exported");
  float *frequencies = nntc_builder_allocate(b, (size_t)half, sizeof *frequencies);
  if (!frequencies) return &b->placeholder;
  for (int64_t i = 0; i < half; i++) frequencies[i] = nntc_rotary_frequency(p, i);
  nntc_symbol *positions = nntc_cast_node(b, nntc_range_symbol(e, dims.dims[2]), NNTC_ONNX_FLOAT);
  if (p->first_position) positions = NNTC_NODE(b, "Add", positions, nntc_float_literal(b, (float)p->first_position));
  positions = NNTC_NODE(b, "Unsqueeze", positions, NNTC_INTS(b, 1, 2));
  nntc_symbol *angles =
      NNTC_NODE(b, "Mul", positions, nntc_bytes_literal(b, NNTC_ONNX_FLOAT, NNTC_SHAPE(half), frequencies));
  nntc_symbol *cosines = NNTC_NODE(b, "Cos", angles), *sines = NNTC_NODE(b, "Sin", angles);

  nntc_size head = nntc_fixed_size(e, p->head_size), samples = nntc_dims_product(e, &dims, 0, 2);
  const nntc_dims split = NNTC_DIMS(samples, dims.dims[2], nntc_combine_sizes(e, dims.dims[3], '/', head), head);
  nntc_symbol *x = nntc_operand_as(e, op->in[0], split);
  nntc_symbol *first = nntc_slice_node(b, x, 3, 0, half), *second = nntc_slice_node(b, x, 3, half, 2 * half);
  nntc_symbol *low = NNTC_NODE(b, "Mul", first, cosines), *high = NNTC_NODE(b, "Mul", second, cosines);
  low = NNTC_NODE(b, "Sub", low, NNTC_NODE(b, "Mul", second, sines));
  high = NNTC_NODE(b, "Add", high, NNTC_NODE(b, "Mul", first, sines));
  return nntc_with_dims(nntc_with_int(b, NNTC_NODE(b, "Concat", low, high), "axis", 3), split);
}

/* A class that has had no sample gets the lowest score. */
static nntc_symbol *write_centroid_scores(nntc_exporter *e, const nntc_op *op) {
  nntc_graph_builder *b = e->b;
  nntc_symbol *means = nntc_operand_without(e, op->in[0], 0);
  const nntc_dims table = nntc_dims_of(e, op->in[0]);
  nntc_size samples = nntc_dims_of(e, op->in[2]).dims[0], one = nntc_fixed_size(e, 1);
  nntc_symbol *counts = nntc_operand_as(e, op->in[1], NNTC_DIMS(table.dims[0], one));
  nntc_symbol *offsets =
      NNTC_NODE(b, "Sub", nntc_operand_as(e, op->in[2], NNTC_DIMS(samples, one, table.dims[1])), means);
  nntc_symbol *squares = nntc_reduce_node(b, "ReduceSum", NNTC_NODE(b, "Mul", offsets, offsets), NNTC_AXIS(2));
  nntc_symbol *scores = NNTC_NODE(b, "Neg", NNTC_NODE(b, "Sqrt", squares));
  nntc_symbol *is_seen = NNTC_NODE(b, "Greater", counts, nntc_float_literal(b, 0));
  nntc_symbol *y = NNTC_NODE(b, "Where", is_seen, scores, nntc_float_literal(b, -FLT_MAX));
  return nntc_with_dims(y, NNTC_DIMS(samples, table.dims[0], one));
}

const nntc_op_writer_row nntc_product_writers[] = {
    {"linear", write_linear},
    {"matmul", write_matmul},
    {"attention", write_attention},
    {"rotary", write_rotary},
    {"centroid_scores", write_centroid_scores},
    {0},
};

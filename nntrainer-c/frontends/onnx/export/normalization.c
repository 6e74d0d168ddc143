/* Writers of the ops that normalize. */
#include "nntrainer-c/frontends/onnx/export/exporter.h"

static nntc_symbol *write_batch_norm(nntc_exporter *e, const nntc_op *op) {
  enum { X, MEAN, VARIANCE, GAMMA, BETA };
  static const int order[] = {X, GAMMA, BETA, MEAN, VARIANCE};
  if (nntc_norm_is_folded(e, op)) return nntc_symbol_of(e, op->in[X]);
  nntc_symbol *in[NNTC_COUNT(order)] = {nntc_operand_without(e, op->in[X], nntc_spare_axes(e, op, 1, NNTC_AXIS(1)))};
  const nntc_dims channels = NNTC_DIMS(nntc_dims_of(e, op->in[X]).dims[1]);
  for (size_t i = 1; i < NNTC_COUNT(order); i++) in[i] = nntc_operand_as(e, op->in[order[i]], channels);
  nntc_symbol *y = nntc_append_node(e->b, "BatchNormalization", in, NNTC_COUNT(in));
  return nntc_with_dims(nntc_with_float(e->b, y, "epsilon", (float)nntc_integer_rule_of(op).epsilon), in[X]->dims);
}

/* The axes that are normalized take the dimensions of the scale. ONNX has no RMS normalization in this opset, so that
 * is spelled out in the way that runtimes recognize. */
static nntc_symbol *write_layer_norm(nntc_exporter *e, const nntc_op *op) {
  nntc_graph_builder *b = e->b;
  const nntc_row_normalization *p = op->params;
  const nntc_dims all = nntc_dims_of(e, op->in[0]);
  nntc_dims row = nntc_dims_of(e, op->in[1]), dims = {0};
  nntc_size columns = nntc_dims_product(e, &row, 0, row.rank);
  int first = all.rank;
  while (first && nntc_dims_product(e, &all, first, all.rank) != columns) first--;
  for (int axis = 0; axis < first; axis++) {
    if (!axis || !nntc_size_is(all.dims[axis], 1)) dims.dims[dims.rank++] = all.dims[axis];
  }
  if (!row.rank || dims.rank + row.rank > NNTC_MAX_RANK) row = NNTC_DIMS(columns);
  if (nntc_dims_product(e, &all, first, all.rank) != columns || dims.rank == NNTC_MAX_RANK) {
    dims = NNTC_DIMS(nntc_combine_sizes(e, nntc_dims_product(e, &all, 0, all.rank), '/', columns));
    row = NNTC_DIMS(columns);
  }
  const unsigned axes = NNTC_AXIS(dims.rank + row.rank) - NNTC_AXIS(dims.rank);
  for (int axis = 0; axis < row.rank; axis++) dims.dims[dims.rank++] = row.dims[axis];

  nntc_symbol *x = nntc_operand_as(e, op->in[0], dims), *gamma = nntc_operand_as(e, op->in[1], row);
  nntc_symbol *beta = nntc_operand_as(e, op->in[2], row);
  if (p->centered) {
    nntc_symbol *y = nntc_with_int(b, NNTC_NODE(b, "LayerNormalization", x, gamma, beta), "axis", -row.rank);
    return nntc_with_dims(nntc_with_float(b, y, "epsilon", p->epsilon), dims);
  }
  nntc_symbol *squares = nntc_reduce_node(b, "ReduceMean", NNTC_NODE(b, "Pow", x, nntc_float_literal(b, 2)), axes);
  nntc_symbol *root = NNTC_NODE(b, "Sqrt", NNTC_NODE(b, "Add", squares, nntc_float_literal(b, p->epsilon)));
  nntc_symbol *y = NNTC_NODE(b, "Mul", NNTC_NODE(b, "Div", x, root), gamma);
  return nntc_with_dims(beta ? NNTC_NODE(b, "Add", y, beta) : y, dims);
}

static nntc_symbol *filled_vector(nntc_graph_builder *b, int64_t count, float value) {
  float *values = nntc_builder_allocate(b, (size_t)count, sizeof *values);
  for (int64_t i = 0; values && i < count; i++) values[i] = value;
  return values ? nntc_bytes_literal(b, NNTC_ONNX_FLOAT, NNTC_SHAPE(count), values) : &b->placeholder;
}

/* As in PyTorch's files, each group is one channel of an instance normalization. */
static nntc_symbol *write_group_norm(nntc_exporter *e, const nntc_op *op) {
  nntc_graph_builder *b = e->b;
  const nntc_group_normalization *p = op->params;
  const nntc_dims dims = nntc_dims_without(e, op->in[0], nntc_spare_axes(e, op, 1, NNTC_AXIS(1)));
  nntc_size groups = nntc_fixed_size(e, p->groups);
  nntc_size rest = nntc_combine_sizes(e, nntc_dims_product(e, &dims, 1, dims.rank), '/', groups);
  const nntc_dims grouped = NNTC_DIMS(dims.dims[0], groups, rest);
  nntc_symbol *x = nntc_reshaped(e, nntc_operand_as(e, op->in[0], dims), grouped);
  nntc_symbol *ones = filled_vector(b, p->groups, 1), *zeros = filled_vector(b, p->groups, 0);
  nntc_symbol *y =
      nntc_with_float(b, NNTC_NODE(b, "InstanceNormalization", x, ones, zeros), "epsilon", (float)p->epsilon);
  y = nntc_reshaped(e, nntc_with_dims(y, grouped), dims);
  nntc_dims by_channel = {dims.rank - 1, {dims.dims[1]}};
  for (int axis = 1; axis < by_channel.rank; axis++) by_channel.dims[axis] = nntc_fixed_size(e, 1);
  if (op->in[1]) y = NNTC_NODE(b, "Mul", y, nntc_operand_as(e, op->in[1], by_channel));
  if (op->in[2]) y = NNTC_NODE(b, "Add", y, nntc_operand_as(e, op->in[2], by_channel));
  return nntc_with_dims(y, dims);
}

static nntc_symbol *with_samples_first(nntc_exporter *e, const nntc_op *op) {
  return nntc_operand_without(e, op->in[0], nntc_spare_axes(e, op, 1, NNTC_AXIS(3)));
}

/* Gives x / spread, or 0 if there is no spread. */
static nntc_symbol *divided_by_spread(nntc_graph_builder *b, nntc_symbol *x, nntc_symbol *spread) {
  nntc_symbol *zero = nntc_float_literal(b, 0), *has_spread = NNTC_NODE(b, "Greater", spread, zero);
  return NNTC_NODE(b, "Where", has_spread, NNTC_NODE(b, "Div", x, spread), zero);
}

static nntc_symbol *write_rescale_to_unit(nntc_exporter *e, const nntc_op *op) {
  nntc_graph_builder *b = e->b;
  nntc_symbol *x = with_samples_first(e, op);
  const unsigned axes = NNTC_AXIS(x->dims.rank) - (*(const bool *)op->params ? 2 : 1);
  nntc_symbol *low = nntc_reduce_node(b, "ReduceMin", x, axes), *shifted = NNTC_NODE(b, "Sub", x, low);
  return nntc_with_dims(divided_by_spread(b, shifted, nntc_reduce_node(b, "ReduceMax", shifted, axes)), x->dims);
}

/* Subtracting the minimum first leaves a constant sample exactly at zero, which a rounded mean would not. */
static nntc_symbol *write_standardize(nntc_exporter *e, const nntc_op *op) {
  nntc_graph_builder *b = e->b;
  nntc_symbol *x = with_samples_first(e, op);
  const unsigned axes = NNTC_AXIS(x->dims.rank) - 2;
  nntc_symbol *y = NNTC_NODE(b, "Sub", x, nntc_reduce_node(b, "ReduceMin", x, axes));
  y = NNTC_NODE(b, "Sub", y, nntc_reduce_node(b, "ReduceMean", y, axes));
  nntc_symbol *variance = nntc_reduce_node(b, "ReduceMean", NNTC_NODE(b, "Mul", y, y), axes);
  if (!*(const bool *)op->params) {
    nntc_symbol *count = nntc_scalar_symbol(e, nntc_dims_product(e, &x->dims, 1, x->dims.rank));
    variance = NNTC_NODE(b, "Div", variance, nntc_cast_node(b, count, NNTC_ONNX_FLOAT));
  }
  return nntc_with_dims(divided_by_spread(b, y, NNTC_NODE(b, "Sqrt", variance)), x->dims);
}

const nntc_op_writer_row nntc_normalization_writers[] = {
    {"batch_norm", write_batch_norm},         {"layer_norm", write_layer_norm},       {"group_norm", write_group_norm},
    {"normalization", write_rescale_to_unit}, {"standardization", write_standardize}, {0},
};

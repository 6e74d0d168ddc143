/* Writers of the ops that move, join or reduce elements. */
#include "nntrainer-c/frontends/onnx/export/exporter.h"

/* A symbol may have any dimensions, and that of a weight is in floats already. */
static nntc_symbol *write_nothing(nntc_exporter *e, const nntc_op *op) { return nntc_symbol_of(e, op->in[0]); }

nntc_symbol *nntc_transpose_node(nntc_graph_builder *b, nntc_symbol *x, nntc_axes order, int rank) {
  int64_t axes[NNTC_MAX_RANK];
  for (int axis = 0; axis < rank; axis++) axes[axis] = order.items[axis];
  return nntc_with_ints(b, NNTC_NODE(b, "Transpose", x), "perm", axes, rank);
}

/* The axes of size 1 stay out if the input lacks any. */
static nntc_symbol *write_permute(nntc_exporter *e, const nntc_op *op) {
  const nntc_axes *order = op->params;
  const nntc_dims from = nntc_dims_of(e, op->in[0]);
  const unsigned spare = nntc_same_dims(&nntc_symbol_of(e, op->in[0])->dims, &from) ? 0 : nntc_unit_axes(&from);
  nntc_axes shorter = {0};
  nntc_dims to = {0};
  for (int axis = 0; axis < from.rank; axis++) {
    if (spare & NNTC_AXIS(order->items[axis])) continue;
    shorter.items[to.rank] = nntc_axis_without(order->items[axis], spare);
    to.dims[to.rank++] = from.dims[order->items[axis]];
  }
  return nntc_with_dims(nntc_transpose_node(e->b, nntc_operand_without(e, op->in[0], spare), shorter, to.rank), to);
}

static nntc_symbol *write_broadcast(nntc_exporter *e, const nntc_op *op) {
  const unsigned spare = nntc_spare_axes(e, op, 1, 0);
  const nntc_dims dims = nntc_dims_without(e, op->out[0], spare);
  nntc_symbol *x = nntc_broadcast_operand(e, op->in[0], spare);
  return nntc_with_dims(NNTC_NODE(e->b, "Expand", x, nntc_dims_symbol(e, &dims)), dims);
}

nntc_symbol *nntc_slice_node(nntc_graph_builder *b, nntc_symbol *x, int axis, int64_t begin, int64_t end) {
  nntc_symbol *starts = NNTC_INTS(b, begin), *ends = NNTC_INTS(b, end);
  return NNTC_NODE(b, "Slice", x, starts, ends, NNTC_INTS(b, axis));
}

/* An index that keeps its distance from the end of a free axis counts from there. */
static nntc_symbol *index_symbol(nntc_exporter *e, nntc_size index, nntc_size length) {
  nntc_size from_end = nntc_combine_sizes(e, index, '-', length);
  if (!index->is_free || from_end->is_free) return nntc_size_symbol(e, index);
  return NNTC_INTS(e->b, from_end->in_trace[0] ? from_end->in_trace[0] : INT64_MAX);
}

/* The symbol of an LSTM's last state joins h and c. Returns null unless the slice is one of them. */
static nntc_symbol *half_of_lstm_state(nntc_exporter *e, const nntc_op *op) {
  enum { LAST_STATE = 3 };
  const nntc_part_params *p = op->params;
  const nntc_op *rnn = e->values[op->in[0]].producer;
  if (!nntc_op_is_named(rnn, "rnn") || rnn->out[LAST_STATE] != op->in[0] || p->axis != 3) return NULL;
  const nntc_rnn_settings *settings = rnn->params;
  if (settings->kind != NNTC_LSTM || p->size != settings->cell.units || p->begin % p->size) return NULL;
  return e->values[op->in[0]].symbol->node->inputs[p->begin / p->size];
}

static nntc_symbol *write_slice(nntc_exporter *e, const nntc_op *op) {
  const nntc_part_params *p = op->params;
  nntc_size begin = nntc_size_in_params(e, op, &p->begin), size = nntc_size_in_params(e, op, &p->size);
  nntc_size length = nntc_dims_of(e, op->in[0]).dims[p->axis];
  nntc_symbol *half = half_of_lstm_state(e, op);
  if (half) return half;
  const unsigned spare = nntc_spare_axes(e, op, 1, 0);
  nntc_symbol *x = nntc_operand_without(e, op->in[0], spare);
  nntc_symbol *starts = index_symbol(e, begin, length);
  nntc_symbol *ends = index_symbol(e, nntc_combine_sizes(e, begin, '+', size), length);
  nntc_symbol *y = NNTC_NODE(e->b, "Slice", x, starts, ends, NNTC_INTS(e->b, nntc_axis_without(p->axis, spare)));
  return nntc_with_dims(y, nntc_dims_without(e, op->out[0], spare));
}

/* A concatenation is a chain of ops, each of which places a part in what the one before it gives. The last writes it.
 */
static nntc_symbol *write_place(nntc_exporter *e, const nntc_op *op) {
  const nntc_part_params *p = op->params;
  if (p->adds) return NULL;
  if (p->begin + nntc_shape_of(e->g, op->in[0]).dims[p->axis] < p->size) return &e->b->placeholder;
  size_t count = 0;
  for (const nntc_op *part = op; part; part = e->values[part->in[1]].producer) count++;
  nntc_symbol **parts = nntc_builder_allocate(e->b, count, sizeof(nntc_symbol *));
  if (!parts) return &e->b->placeholder;
  const unsigned spare = nntc_spare_axes(e, op, 1, 0);
  size_t at = count;
  for (const nntc_op *part = op; part; part = e->values[part->in[1]].producer) {
    parts[--at] = nntc_operand_without(e, part->in[0], spare);
  }
  nntc_symbol *y = nntc_append_node(e->b, "Concat", parts, count);
  nntc_with_int(e->b, y, "axis", nntc_axis_without(p->axis, spare));
  return nntc_with_dims(y, nntc_dims_without(e, op->out[0], spare));
}

nntc_symbol *nntc_reduce_node(nntc_graph_builder *b, const char *op_type, nntc_symbol *x, unsigned axes) {
  int64_t list[NNTC_MAX_RANK] = {0};
  int count = 0;
  for (int axis = 0; axis < NNTC_MAX_RANK; axis++) {
    if (axes & NNTC_AXIS(axis)) list[count++] = axis;
  }
  return NNTC_NODE(b, op_type, x, nntc_ints_literal(b, list, count));
}

/* ONNX Runtime reduces bools only in its later versions. */
static nntc_symbol *write_reduction(nntc_exporter *e, const nntc_op *op, const char *op_type) {
  const unsigned spare = nntc_spare_axes(e, op, 1, 0);
  const nntc_dims to = nntc_dims_without(e, op->out[0], spare);
  const bool has_bools = nntc_tensor_of(e->g, op->out[0])->dtype == &nntc_dtype_bool;
  nntc_symbol *x = nntc_operand_without(e, op->in[0], spare);
  unsigned axes = 0;
  for (int axis = 0; axis < to.rank; axis++) axes |= x->dims.dims[axis] != to.dims[axis] ? NNTC_AXIS(axis) : 0;
  nntc_symbol *y = nntc_reduce_node(e->b, op_type, has_bools ? nntc_cast_node(e->b, x, NNTC_ONNX_FLOAT) : x, axes);
  return nntc_with_dims(has_bools ? nntc_cast_node(e->b, y, NNTC_ONNX_BOOL) : y, to);
}

static nntc_symbol *write_sum(nntc_exporter *e, const nntc_op *op) { return write_reduction(e, op, "ReduceSum"); }

static nntc_symbol *write_reduce(nntc_exporter *e, const nntc_op *op) {
  const nntc_reducer reducer = ((const nntc_reduce_params *)op->params)->reducer;
  if (reducer == NNTC_SUM) return write_sum(e, op);
  return write_reduction(e, op, reducer == NNTC_MAX ? "ReduceMax" : "ReduceMin");
}

static nntc_symbol *write_cumsum(nntc_exporter *e, const nntc_op *op) {
  nntc_graph_builder *b = e->b;
  const nntc_cumsum_params *p = op->params;
  nntc_symbol *x = nntc_operand_without(e, op->in[0], 0);
  nntc_symbol *y = NNTC_NODE(b, "CumSum", x, nntc_int_literal(b, p->along.axis));
  return nntc_with_int(b, nntc_with_int(b, y, "exclusive", p->exclusive), "reverse", p->reverse);
}

const nntc_op_writer_row nntc_shaping_writers[] = {
    {"reshape", write_nothing},
    {"decode", write_nothing},
    {"forbid_gradient", write_nothing},
    {"batch_dependent", write_nothing},
    {"permute", write_permute},
    {"broadcast", write_broadcast},
    {"slice", write_slice},
    {"place", write_place},
    {"sum", write_sum},
    {"reduce", write_reduce},
    {"cumsum", write_cumsum},
    {0},
};

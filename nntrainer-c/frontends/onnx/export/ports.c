/* The graph's inputs and outputs, with the preprocessing that the schema holds. */
#include <math.h>

#include "nntrainer-c/frontends/onnx/export/exporter.h"

static bool slides_window(const nntc_op *op) {
  return op->type->layout == NNTC_NEEDS_CHANNELS_LAST && !nntc_op_is_named(op, "batch_norm");
}

static void spread_mark(const nntc_graph *g, const nntc_op *op, bool *marks) {
  const nntc_shape result = nntc_shape_of(g, op->out[0]);
  const bool resizes_axis = nntc_op_is_named(op, "slice") || nntc_op_is_named(op, "place");
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
    const bool is_alike =
        resizes_axis || (nntc_shape_equal(&nntc_tensor_of(g, op->in[in])->shape, &result) && !nntc_op_is_linear(op));
    if (!op->in[in] || !(is_alike || slides_window(op))) continue;
    marks[op->in[in]] = marks[op->out[0]] = marks[op->in[in]] || marks[op->out[0]] || slides_window(op);
  }
}

/* Returns whether the value has channels: a convolution or a pooling reads or writes it, or one with the same axes. */
static bool has_channels(nntc_exporter *e, nntc_value value) {
  const nntc_graph *g = e->g;
  bool *marks = nntc_builder_allocate(e->b, g->values.count, sizeof *marks);
  if (!marks) return false;
  for (size_t i = 0; i < g->ops.count; i++) spread_mark(g, &g->ops.items[i], marks);
  for (size_t i = g->ops.count; i--;) spread_mark(g, &g->ops.items[i], marks);
  return marks[value];
}

/* An INI layer's N:C:H:W loses the axes of size 1 that PyTorch would not have. */
static nntc_dims port_dims(nntc_exporter *e, nntc_value value, const nntc_port_info *port) {
  enum { C = NNTC_AXIS(1), H = NNTC_AXIS(2), W = NNTC_AXIS(3) };
  const nntc_dims all = nntc_dims_of(e, value);
  const unsigned units = nntc_unit_axes(&all);
  if (port->is_imported || all.rank != 4) return all;
  if ((units & H) && (units & W)) return nntc_dims_without(e, value, H | W);
  return nntc_dims_without(e, value, units & (has_channels(e, value) ? H : C | H));
}

/* Gives a constant that has one of the numbers for each element of a sample, or for each index of its first axis. */
static nntc_symbol *statistic(nntc_exporter *e, const char *name, nntc_reals numbers, nntc_shape shape) {
  const int64_t count = nntc_shape_elements(&shape);
  float *values = nntc_builder_allocate(e->b, (size_t)count, sizeof *values);
  for (int64_t i = 0; values && i < count; i++) values[i] = (float)numbers.items[(size_t)i % numbers.count];
  nntc_symbol *x = nntc_new_initializer(e->b, name, NNTC_ONNX_FLOAT, shape);
  x->bytes = values;
  return x;
}

static nntc_symbol *normalize_image(nntc_exporter *e, const nntc_schema *schema, const nntc_port_info *input,
                                    nntc_symbol *x) {
  const bool is_channels_last = nntc_image_is_channels_last(input);
  const int64_t channels = (int64_t)nntc_max_bytes(schema->mean.count, schema->deviation.count);
  nntc_dims dims = x->dims;
  if (!is_channels_last && channels > 1 && (dims.rank < 2 || !nntc_size_is(dims.dims[1], channels))) {
    nntc_size count = nntc_fixed_size(e, channels), elements = nntc_dims_product(e, &dims, 1, dims.rank);
    if (elements->in_trace[0] % channels) {
      return nntc_builder_fail(e->b, "the weights are for images of %lld channels", (long long)channels);
    }
    dims = NNTC_DIMS(dims.dims[0], count, nntc_combine_sizes(e, elements, '/', count));
  }
  nntc_shape shape = {(int)nntc_max(dims.rank - 1, 1), {channels, 1, 1, 1, 1, 1}};
  if (is_channels_last) shape = NNTC_SHAPE(channels);
  x = nntc_reshaped(e, x, dims);
  if (schema->mean.count) x = NNTC_NODE(e->b, "Sub", x, statistic(e, "image_mean", schema->mean, shape));
  if (schema->deviation.count) x = NNTC_NODE(e->b, "Div", x, statistic(e, "image_deviation", schema->deviation, shape));
  return nntc_with_dims(x, dims);
}

static nntc_shape fixed_sample_shape(nntc_exporter *e, const nntc_symbol *x) {
  nntc_shape shape = {0};
  for (int axis = 1; axis < x->dims.rank; axis++) {
    if (x->dims.dims[axis]->is_free) {
      nntc_builder_fail(e->b, "each element of a sample is standardized by itself, so the length cannot be free");
    }
    shape.dims[shape.rank++] = x->dims.dims[axis]->in_trace[0];
  }
  return shape;
}

/* What fp32 rounds off a mean matters if that is far larger than the deviation, as it is for timestamps. */
static nntc_symbol *standardize(nntc_exporter *e, nntc_symbol *x, nntc_reals mean, nntc_reals deviation) {
  nntc_graph_builder *b = e->b;
  const nntc_shape shape = fixed_sample_shape(e, x);
  double *rest = nntc_builder_allocate(b, mean.count, sizeof *rest);
  if (!rest) return x;
  bool needs_rest = false;
  for (size_t i = 0; i < mean.count; i++) {
    rest[i] = mean.items[i] - (float)mean.items[i];
    needs_rest |= fabs(rest[i]) > 1e-6 * deviation.items[i];
  }
  nntc_symbol *y = NNTC_NODE(b, "Sub", x, statistic(e, "column_mean", mean, shape));
  if (needs_rest) y = NNTC_NODE(b, "Sub", y, statistic(e, "column_mean_rest", (nntc_reals){rest, mean.count}, shape));
  return nntc_with_dims(NNTC_NODE(b, "Div", y, statistic(e, "column_deviation", deviation, shape)), x->dims);
}

/* A NaN stands for a missing cell, and becomes what that cell would in a table. */
static nntc_symbol *fill_missing(nntc_exporter *e, const nntc_table_encoding *table, nntc_ports ports, size_t index,
                                 nntc_symbol *x) {
  const nntc_port *port = &ports.items[index];
  if (nntc_encoded_sample_elements(table) != nntc_ports_elements(ports) || port->length_axes) return x;
  const int64_t rows = nntc_max(table->window, 1), width = port->info.elements / rows;
  double *row = nntc_builder_allocate(e->b, (size_t)nntc_row_elements(table), sizeof *row);
  double *fills = nntc_builder_allocate(e->b, (size_t)port->info.elements, sizeof *fills);
  if (!row || !fills || !width) return x;
  nntc_encode_missing_row(table, row);
  row += nntc_ports_elements((nntc_ports){ports.items, index}) / rows;
  const bool is_time_last = nntc_has_time_last(&port->info.shape, rows, width);
  for (int64_t i = 0; i < rows * width; i++) fills[i] = row[is_time_last ? i / rows : i % width];
  nntc_symbol *fill =
      statistic(e, "column_fill", (nntc_reals){fills, (size_t)port->info.elements}, fixed_sample_shape(e, x));
  nntc_symbol *is_missing = NNTC_NODE(e->b, "IsNaN", x);
  return nntc_with_dims(NNTC_NODE(e->b, "Where", is_missing, fill, x), x->dims);
}

static nntc_symbol *preprocess(nntc_exporter *e, size_t index, nntc_symbol *x) {
  const nntc_schema *schema = &e->request->compiler->store->schema;
  const nntc_ports ports = e->request->compiler->module.ports[NNTC_PORT_INPUT];
  if (schema->table.count) x = fill_missing(e, &schema->table, ports, index, x);
  if (!index && (schema->mean.count || schema->deviation.count)) x = normalize_image(e, schema, &ports.items->info, x);
  if (!schema->column_mean.count) return x;
  if (schema->column_mean.count != (size_t)nntc_ports_elements(ports)) {
    return nntc_builder_fail(e->b, "the weights standardize %zu columns, which the inputs lack",
                             schema->column_mean.count);
  }
  const int64_t first = nntc_ports_elements((nntc_ports){ports.items, index});
  const size_t count = (size_t)ports.items[index].info.elements;
  return standardize(e, x, (nntc_reals){schema->column_mean.items + first, count},
                     (nntc_reals){schema->column_deviation.items + first, count});
}

static nntc_onnx_type computed_type_of(const nntc_exporter *e, nntc_value value) {
  return nntc_computed_type(nntc_tensor_of(e->g, value)->dtype);
}

static nntc_symbol *add_port(nntc_exporter *e, nntc_symbols *list, nntc_value value, const nntc_port_info *port,
                             nntc_declared_port declared) {
  nntc_symbol *x = nntc_new_symbol(e->b, port->layer);
  x->type = declared.onnx_type ? (nntc_onnx_type)declared.onnx_type : computed_type_of(e, value);
  x->dims = port_dims(e, value, port);
  x->is_port = true;
  if (e->b->status == NNTC_OK) e->b->status = NNTC_APPEND(e->b->region, list, x);
  return x;
}

static nntc_symbol *move_axis(nntc_graph_builder *b, nntc_symbol *x, int from, int to) {
  if (from == to) return x;
  nntc_axes order = {0};
  nntc_dims dims = x->dims;
  for (int axis = 0, next = 0; axis < dims.rank; axis++) {
    if (axis != to && next == from) next++;
    order.items[axis] = axis == to ? from : next++;
    dims.dims[axis] = x->dims.dims[order.items[axis]];
  }
  return nntc_with_dims(nntc_transpose_node(b, x, order, dims.rank), dims);
}

/* The outputs take their names here too, before any weight or node can. */
void nntc_write_inputs(nntc_exporter *e) {
  nntc_graph_builder *b = e->b;
  const nntc_ports *ports = e->request->compiler->module.ports;
  const nntc_value *inputs = e->traces[0]->trace.inputs;
  for (size_t i = 0; i < ports[NNTC_PORT_INPUT].count; i++)
    add_port(e, &b->inputs, inputs[i], &ports[NNTC_PORT_INPUT].items[i].info, e->request->inputs[i]);
  for (size_t i = 0; i < ports[NNTC_PORT_OUTPUT].count; i++) {
    add_port(e, &b->outputs, e->g->results.items[i], &ports[NNTC_PORT_OUTPUT].items[i].info, e->request->outputs[i]);
  }
  for (size_t i = 0; i < b->inputs.count && b->status == NNTC_OK; i++) {
    nntc_symbol *port = b->inputs.items[i];
    if (&ports[NNTC_PORT_INPUT].items[i] == e->image) {
      const nntc_image_axes axes = nntc_image_axes_of(e->image);
      b->height = port->dims.dims[1 + axes.height];
      b->width = port->dims.dims[1 + axes.width];
    }
    const int batch_axis = e->request->inputs[i].batch_axis;
    nntc_dims dims = port->dims;
    for (int axis = 0; axis <= batch_axis && batch_axis; axis++)
      dims.dims[axis] = port->dims.dims[(axis + 1) % (batch_axis + 1)];
    nntc_symbol *x = move_axis(b, nntc_with_dims(port, dims), batch_axis, 0);
    const nntc_onnx_type computed = computed_type_of(e, inputs[i]);
    if (port->type != computed) x = nntc_with_dims(nntc_cast_node(b, x, computed), x->dims);
    e->values[inputs[i]].symbol = computed == NNTC_ONNX_FLOAT ? preprocess(e, i, x) : x;
  }
}

static nntc_symbol *restore_target_units(nntc_exporter *e, nntc_symbol *y) {
  const nntc_schema *schema = &e->request->compiler->store->schema;
  const nntc_port *port = e->request->compiler->module.ports[NNTC_PORT_OUTPUT].items;
  if (port->dtype != &nntc_dtype_fp32 || (size_t)port->info.elements != schema->target_mean.count) return y;
  const nntc_shape shape = fixed_sample_shape(e, y);
  y = NNTC_NODE(e->b, "Mul", y, statistic(e, "target_deviation", schema->target_deviation, shape));
  return NNTC_NODE(e->b, "Add", y, statistic(e, "target_mean", schema->target_mean, shape));
}

/* The node's own output becomes the port, unless it is one already. */
void nntc_write_outputs(nntc_exporter *e) {
  nntc_graph_builder *b = e->b;
  for (size_t i = 0; i < b->outputs.count && b->status == NNTC_OK; i++) {
    const nntc_symbol *port = b->outputs.items[i];
    nntc_symbol *y = nntc_operand_as(e, e->g->results.items[i], port->dims);
    if (!i) y = nntc_with_dims(restore_target_units(e, y), port->dims);
    y = move_axis(b, y, 0, e->request->outputs[i].batch_axis);
    const nntc_dims dims = y->dims;
    if (port->type != computed_type_of(e, e->g->results.items[i])) y = nntc_cast_node(b, y, port->type);
    if (!y->node || y->is_port) y = NNTC_NODE(b, "Identity", y);
    y->name = port->name;
    y->type = port->type;
    y->is_port = true;
    b->outputs.items[i] = nntc_with_dims(y, dims);
  }
}

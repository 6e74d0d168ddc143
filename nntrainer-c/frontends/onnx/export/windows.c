/* Writers of convolution and pooling. One along a signal of N:C:1:W has one spatial axis. */
#include "nntrainer-c/frontends/onnx/export/exporter.h"
#include "tensor/kernels/conv/conv.h"

typedef struct {
  nntc_size in, out, kernel, before, after;
  int64_t stride, dilation;
} traced_axis;

typedef struct {
  traced_axis axes[2];
  int count;
  unsigned spare; /* The height, if it is left out. */
} traced_window;

/* A stride is cut down to the padded input, so the largest is the one that the layer states. */
static traced_axis trace_axis(nntc_exporter *e, const nntc_op *op, const nntc_window_axis *axis) {
  nntc_size strides = nntc_size_in_params(e, op, &axis->stride);
  traced_axis traced = {nntc_size_in_params(e, op, &axis->in),
                        nntc_size_in_params(e, op, &axis->out),
                        nntc_size_in_params(e, op, &axis->kernel),
                        nntc_size_in_params(e, op, &axis->before),
                        nntc_size_in_params(e, op, &axis->after),
                        .stride = 1,
                        .dilation = axis->dilation};
  for (int i = 0; i < e->trace_count; i++) traced.stride = nntc_max(traced.stride, strides->in_trace[i]);
  return traced;
}

static traced_window trace_window(nntc_exporter *e, const nntc_op *op, const nntc_window *window, bool may_be_signal) {
  const traced_axis y = trace_axis(e, op, &window->y), x = trace_axis(e, op, &window->x);
  const bool is_flat = nntc_size_is(y.in, 1) && nntc_size_is(y.out, 1) && nntc_size_is(y.kernel, 1);
  if (may_be_signal && is_flat && nntc_size_is(y.before, 0)) return (traced_window){{x, x}, 1, NNTC_AXIS(2)};
  return (traced_window){{y, x}, 2};
}

static bool has_free_padding(const traced_axis *axis) { return axis->before->is_free || axis->after->is_free; }

/* The padding that gives an output for each stride of the input. Its nodes are pruned unless they are used. */
static nntc_size same_padding(nntc_exporter *e, const traced_axis *axis) {
  nntc_size stride = nntc_fixed_size(e, axis->stride);
  nntc_size last = nntc_combine_sizes(e, nntc_combine_sizes(e, axis->in, '-', nntc_fixed_size(e, 1)), '/', stride);
  nntc_size extent = nntc_fixed_size(e, (axis->kernel->in_trace[0] - 1) * axis->dilation + 1);
  nntc_size end = nntc_combine_sizes(e, nntc_combine_sizes(e, last, '*', stride), '+', extent);
  return nntc_combine_sizes(e, nntc_combine_sizes(e, end, '-', axis->in), '>', nntc_fixed_size(e, 0));
}

/* Returns the value of auto_pad that gives the padding of all axes, or null. */
static const char *automatic_padding(nntc_exporter *e, const traced_window *w) {
  bool is_upper = true, is_lower = true;
  for (const traced_axis *axis = w->axes; axis < w->axes + w->count; axis++) {
    nntc_size total = same_padding(e, axis), half = nntc_combine_sizes(e, total, '/', nntc_fixed_size(e, 2));
    nntc_size rest = nntc_combine_sizes(e, total, '-', half);
    const bool is_plain = axis->dilation == 1 && axis->kernel->in_trace[0] >= axis->stride;
    is_upper &= is_plain && axis->before == half && axis->after == rest;
    is_lower &= is_plain && axis->before == rest && axis->after == half;
  }
  if (is_upper) return "SAME_UPPER";
  return is_lower ? "SAME_LOWER" : NULL;
}

static bool needs_free_padding(const traced_window *w) {
  return has_free_padding(&w->axes[0]) || has_free_padding(&w->axes[w->count - 1]);
}

/* Moves the padding that depends on the length, and that auto_pad cannot give, into nodes of its own. */
static nntc_symbol *pad_explicitly(nntc_exporter *e, nntc_symbol *x, traced_window *w, const char *mode) {
  if (!needs_free_padding(w) || automatic_padding(e, w)) return x;
  const nntc_qdq *qdq = x->qdq;
  for (int i = 0; i < w->count; i++) {
    traced_axis *axis = &w->axes[i];
    if (!has_free_padding(axis)) continue;
    x = nntc_pad_node(e, x, 2 + i, axis->before, axis->after, mode);
    axis->before = axis->after = nntc_fixed_size(e, 0);
  }
  return qdq ? nntc_quantize_dequantize(e->b, x, qdq) : x;
}

static nntc_symbol *with_window(nntc_exporter *e, nntc_symbol *y, const traced_window *w) {
  nntc_graph_builder *b = e->b;
  int64_t kernel[2], strides[2], dilations[2], pads[4];
  bool is_dilated = false;
  for (int i = 0; i < w->count; i++) {
    const traced_axis *axis = &w->axes[i];
    if (axis->kernel->is_free)
      return nntc_builder_fail(b, "its window depends on the length, which ONNX cannot express");
    kernel[i] = axis->kernel->in_trace[0];
    strides[i] = axis->stride;
    dilations[i] = axis->dilation;
    pads[i] = axis->before->in_trace[0];
    pads[w->count + i] = axis->after->in_trace[0];
    is_dilated |= axis->dilation > 1;
  }
  nntc_with_ints(b, nntc_with_ints(b, y, "kernel_shape", kernel, w->count), "strides", strides, w->count);
  if (is_dilated) nntc_with_ints(b, y, "dilations", dilations, w->count);
  if (!needs_free_padding(w)) return nntc_with_ints(b, y, "pads", pads, 2 * w->count);
  const char *automatic = automatic_padding(e, w);
  if (automatic) return nntc_with_string(b, y, "auto_pad", automatic);
  return nntc_builder_fail(b,
                           "its padding depends on the length in a way that ONNX cannot express; give it in numbers");
}

static nntc_symbol *write_conv(nntc_exporter *e, const nntc_op *op) {
  nntc_graph_builder *b = e->b;
  const nntc_conv *conv = op->params;
  const int filter_rank = nntc_shape_of(e->g, op->in[1]).rank;
  traced_window w = trace_window(e, op, &conv->window, filter_rank == 3);
  nntc_symbol *x = pad_explicitly(e, nntc_operand_without(e, op->in[0], w.spare), &w, "constant");
  nntc_product_operands with = nntc_weight_and_bias(e, op, x);
  if (filter_rank < 2 + w.count) with.weight = NNTC_NODE(b, "Unsqueeze", with.weight, NNTC_INTS(b, 2));
  nntc_symbol *y = nntc_with_int(b, NNTC_NODE(b, "Conv", x, with.weight, with.bias), "group", conv->groups);
  return nntc_with_dims(with_window(e, y, &w), nntc_dims_without(e, op->out[0], w.spare));
}

/* The window is that of the convolution from the output to the input. Outputs past its last step are output_padding. */
static nntc_symbol *write_conv_transposed(nntc_exporter *e, const nntc_op *op) {
  enum { FILTER = 1, BIAS, X };
  nntc_graph_builder *b = e->b;
  const nntc_conv *conv = op->params;
  const int filter_rank = nntc_shape_of(e->g, op->in[FILTER]).rank;
  traced_window w = trace_window(e, op, &conv->window, filter_rank == 3);
  int64_t extra[2] = {0};
  for (int i = 0; i < w.count; i++) {
    traced_axis *axis = &w.axes[i];
    nntc_size reach = nntc_combine_sizes(e, axis->out, '*', nntc_fixed_size(e, axis->stride));
    nntc_size extent = nntc_fixed_size(e, (axis->kernel->in_trace[0] - 1) * axis->dilation + 1 - axis->stride);
    reach = nntc_combine_sizes(e, nntc_combine_sizes(e, reach, '+', extent), '-', axis->before);
    nntc_size cropped = nntc_combine_sizes(e, reach, '-', axis->in);
    if (cropped->is_free || axis->before->is_free) {
      return nntc_builder_fail(b, "its padding depends on the length, which ONNX cannot express; give it in numbers");
    }
    extra[i] = nntc_max(-cropped->in_trace[0], 0);
    axis->after = nntc_fixed_size(e, cropped->in_trace[0] + extra[i]);
  }
  nntc_symbol *x = nntc_operand_without(e, op->in[X], w.spare), *filter = nntc_operand_without(e, op->in[FILTER], 0);
  if (filter_rank < 2 + w.count) filter = NNTC_NODE(b, "Unsqueeze", filter, NNTC_INTS(b, 2));
  nntc_symbol *y = nntc_with_int(b, NNTC_NODE(b, "ConvTranspose", x, filter, nntc_operand_without(e, op->in[BIAS], 0)),
                                 "group", conv->groups);
  if (extra[0] || extra[1]) nntc_with_ints(b, y, "output_padding", extra, w.count);
  return nntc_with_dims(with_window(e, y, &w), nntc_dims_without(e, op->out[0], w.spare));
}

static bool is_global(const traced_window *w) {
  for (const traced_axis *axis = w->axes; axis < w->axes + w->count; axis++) {
    if (axis->kernel != axis->in || !nntc_size_is(axis->out, 1) || !nntc_size_is(axis->before, 0)) return false;
  }
  return true;
}

/* Returns whether that padding behind the input gives the axis its number of windows in all traces. */
static bool gives_windows(const nntc_exporter *e, const traced_axis *axis, int64_t after, bool ceil_mode) {
  const int64_t extent = (axis->kernel->in_trace[0] - 1) * axis->dilation + 1;
  for (int i = 0; i < e->trace_count; i++) {
    const int64_t room = axis->in->in_trace[i] + axis->before->in_trace[i] + after - extent;
    const int64_t steps = (room + (ceil_mode ? axis->stride - 1 : 0)) / axis->stride;
    if (steps + 1 != axis->out->in_trace[i]) return false;
  }
  return true;
}

/* A pooling's padding behind the input may be only what its last window reaches, which varies with the length. It never
 * counts, so any fixed one that gives the same windows will do. The window changes only if there is one. */
static bool fix_padding(nntc_exporter *e, traced_window *window, bool ceil_mode) {
  traced_window w = *window;
  for (traced_axis *axis = w.axes; axis < w.axes + w.count; axis++) {
    if (axis->before->is_free || axis->kernel->is_free) return false;
    int64_t after = axis->before->in_trace[0];
    if (!gives_windows(e, axis, after, ceil_mode)) after = 0;
    while (after < axis->kernel->in_trace[0] && !gives_windows(e, axis, after, ceil_mode)) after++;
    if (after >= axis->kernel->in_trace[0]) return false;
    axis->after = nntc_fixed_size(e, after);
  }
  *window = w;
  return true;
}

/* The integer kernel rounds a tie away from the code 0, and QuantizeLinear to even. A small window has so many ties
 * that this would move the outputs, so its average is pushed off them, by less than the gap between two averages. */
static nntc_symbol *break_ties(nntc_exporter *e, nntc_symbol *average, const nntc_qdq *qdq, const traced_window *w) {
  enum { MAX_CELLS = 16 };
  nntc_graph_builder *b = e->b;
  int64_t cells = 1;
  bool is_padded = false;
  for (const traced_axis *axis = w->axes; axis < w->axes + w->count; axis++) {
    if (axis->kernel->is_free) return average;
    cells *= axis->kernel->in_trace[0];
    is_padded |= !nntc_size_is(axis->before, 0) || !nntc_size_is(axis->after, 0);
  }
  const bool has_ties = cells <= MAX_CELLS && (cells % 2 == 0 || is_padded);
  if (!has_ties || !qdq || qdq->zero_point->type != NNTC_ONNX_UINT8) return average;
  const float scale = qdq->encoding.scale;
  nntc_symbol *code = NNTC_NODE(b, "Add", average, nntc_float_literal(b, (float)qdq->encoding.zero_point * scale));
  nntc_symbol *sign = NNTC_NODE(b, "Sign", code);
  return NNTC_NODE(b, "Add", average, NNTC_NODE(b, "Mul", sign, nntc_float_literal(b, scale / (4 * MAX_CELLS))));
}

/* Padding never counts. Repeating the edge leaves a maximum as it is, unless the window is dilated. */
static nntc_symbol *pool_node(nntc_exporter *e, nntc_symbol *x, traced_window w, bool averages) {
  nntc_graph_builder *b = e->b;
  if (is_global(&w)) return NNTC_NODE(b, averages ? "GlobalAveragePool" : "GlobalMaxPool", x);
  const bool ceil_mode = needs_free_padding(&w) && !fix_padding(e, &w, false) && fix_padding(e, &w, true);
  if (!averages && w.axes[0].dilation == 1 && w.axes[1].dilation == 1) x = pad_explicitly(e, x, &w, "edge");
  nntc_symbol *y = with_window(e, NNTC_NODE(b, averages ? "AveragePool" : "MaxPool", x), &w);
  return ceil_mode ? nntc_with_int(b, y, "ceil_mode", 1) : y;
}

static nntc_symbol *write_pool(nntc_exporter *e, const nntc_op *op) {
  const bool averages = nntc_op_is_named(op, "average_pool");
  const nntc_pooling *pooling = op->params;
  const traced_window w = trace_window(e, op, &pooling->window, nntc_symbol_of(e, op->in[0])->dims.rank < 4);
  nntc_symbol *x = nntc_operand_without(e, op->in[0], w.spare), *y = pool_node(e, x, w, averages);
  return nntc_with_dims(averages ? break_ties(e, y, x->qdq, &w) : y, nntc_dims_without(e, op->out[0], w.spare));
}

const nntc_op_writer_row nntc_window_writers[] = {
    {"conv2d", write_conv},       {"conv2d_transposed", write_conv_transposed},
    {"max_pool", write_pool},     {"global_max_pool", write_pool},
    {"average_pool", write_pool}, {0},
};

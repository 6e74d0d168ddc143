/* Max and average pooling along one to three axes. All of it runs on the kernels for undilated windows in two axes. */
#include <inttypes.h>
#include <math.h>

#include "nntrainer-c/frontends/onnx/operators/values.h"

enum { FIRST_AXIS = 2, MAX_AXES = 3 };
enum { EXPLICIT_PADS, VALID, SAME_UPPER, SAME_LOWER };

/* Returns the axis with its padding and the size of its output. The last window may reach past `after`. */
static nntc_window_axis place_windows(nntc_window_axis a, int auto_pad, bool ceil_mode) {
  const int64_t extent = nntc_window_extent(&a, 1);
  if (auto_pad >= SAME_UPPER) {
    const int64_t total = nntc_max(nntc_window_extent(&a, nntc_ceil_div(a.in, a.stride)) - a.in, 0);
    a.before = (total + (auto_pad == SAME_LOWER)) / 2;
    a.after = total - a.before;
  }
  const int64_t room = a.in + a.before + a.after - extent + (ceil_mode ? a.stride - 1 : 0);
  a.out = room < 0 ? 0 : room / a.stride + 1;
  if (ceil_mode && (a.out - 1) * a.stride >= a.in + a.before) a.out--;
  return a;
}

/* Reads an attribute that has `count` entries, none below `least`, which is also their default. */
static nntc_onnx_list read_sizes(const nntc_onnx_call *c, const char *name, int count, int64_t least) {
  nntc_onnx_list list = nntc_onnx_list_attribute(c, name);
  for (int i = 0; i < count; i++) {
    if (!list.count) list.items[i] = least;
    if ((!list.count || list.count == count) && list.items[i] >= least && list.items[i] <= INT32_MAX) continue;
    (void)NNTC_GRAPH_FAIL(c->g, "'%s' must have %d entries of at least %" PRId64, name, count, least);
  }
  return list;
}

static bool read_windows(const nntc_onnx_call *c, int count, nntc_window_axis *axes) {
  static const char *const auto_pads[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", NULL};
  const int auto_pad = nntc_onnx_choice(c, "auto_pad", auto_pads);
  const bool ceil_mode = nntc_onnx_int(c, "ceil_mode", 0);
  const nntc_onnx_list kernel = read_sizes(c, "kernel_shape", count, 1), strides = read_sizes(c, "strides", count, 1);
  const nntc_onnx_list dilations = read_sizes(c, "dilations", count, 1), pads = read_sizes(c, "pads", 2 * count, 0);
  if (!kernel.count) return NNTC_GRAPH_FAIL(c->g, "it has no kernel_shape");
  for (int i = 0; i < count && !nntc_onnx_failed(c); i++) {
    const nntc_window_axis given = {.in = c->in[0].shape.dims[FIRST_AXIS + i],
                                    .kernel = kernel.items[i],
                                    .stride = strides.items[i],
                                    .dilation = kernel.items[i] > 1 ? dilations.items[i] : 1,
                                    .before = auto_pad ? 0 : pads.items[i],
                                    .after = auto_pad ? 0 : pads.items[count + i]};
    if (given.in > INT32_MAX || nntc_window_extent(&given, 1) > INT32_MAX)
      return NNTC_GRAPH_FAIL(c->g, "the input or the window is too large");
    axes[i] = place_windows(given, auto_pad, ceil_mode);
    if (axes[i].out < 1)
      return NNTC_GRAPH_FAIL(c->g, "the window is larger than the input of shape %s",
                             nntc_shape_format(&c->in[0].shape).text);
  }
  return !nntc_onnx_failed(c);
}

/* Returns how far the last window reaches past the input. */
static int64_t overhang(const nntc_window_axis *a) {
  return nntc_max(nntc_window_extent(a, a->out) - a->before - a->in, 0);
}

static nntc_value pool_2d(const nntc_onnx_call *c, nntc_value x, nntc_shape image, const nntc_window_axis *rows,
                          const nntc_window_axis *columns) {
  const nntc_window_config geometry = {{rows->kernel, columns->kernel},
                                       {rows->stride, columns->stride},
                                       {1, 1},
                                       {rows->before, columns->before},
                                       {overhang(rows), overhang(columns)}};
  x = nntc_reshape(c->g, x, image);
  return c->variant == NNTC_MAX ? nntc_max_pool(c->g, x, &geometry) : nntc_average_pool(c->g, x, &geometry);
}

/* The cells of dilated windows are first copied side by side. There an average counts the padding too, as zeros. */
static nntc_onnx_value pool(const nntc_onnx_call *c, nntc_onnx_value x, const nntc_window_axis *windows, int count) {
  static const nntc_window_axis unit = {.in = 1, .out = 1, .kernel = 1, .stride = 1, .dilation = 1};
  nntc_window_axis axes[MAX_AXES] = {unit, unit, unit};
  nntc_shape result = x.shape;
  for (int i = 0; i < count; i++) {
    nntc_window_axis *a = &axes[MAX_AXES - count + i];
    *a = windows[i];
    result.dims[FIRST_AXIS + i] = a->out;
    if (a->dilation == 1) continue;
    const nntc_index_map cells = {-a->before, a->dilation, a->kernel, a->stride};
    const nntc_onnx_value fill = nntc_onnx_scalar(c, x.type, c->variant == NNTC_MAX ? -INFINITY : 0);
    *a = (nntc_window_axis){.in = nntc_min(a->out, INT32_MAX) * a->kernel,
                            .out = a->out,
                            .kernel = a->kernel,
                            .stride = a->kernel,
                            .dilation = 1};
    x = nntc_onnx_take_or_fill(c, x, FIRST_AXIS + i, a->in, cells, fill);
  }
  nntc_value y = nntc_onnx_emit(c, &x);
  if (nntc_onnx_failed(c)) return (nntc_onnx_value){0};
  const int64_t samples = result.dims[0], channels = result.dims[1];
  y = pool_2d(c, y, NNTC_SHAPE(samples, channels * axes[0].in, axes[1].in, axes[2].in), &axes[1], &axes[2]);
  if (count == MAX_AXES && !nntc_onnx_failed(c)) {
    y = pool_2d(c, y, NNTC_SHAPE(samples, channels, axes[0].in, axes[1].out * axes[2].out), &axes[0], &unit);
  }
  return nntc_onnx_dynamic(c, x.type, nntc_reshape(c->g, y, result));
}

static nntc_onnx_value average(const nntc_onnx_call *c, nntc_onnx_value x, nntc_window_axis *axes, int count) {
  const bool counts_padding = nntc_onnx_int(c, "count_include_pad", 0);
  bool counts_too_many = false;
  for (int i = 0; i < count; i++) {
    nntc_window_axis *a = &axes[i];
    if (counts_padding) {
      /* ONNX's tests count the cells past the padding there, and ONNX Runtime does not. */
      if (a->dilation > 1 && overhang(a) > a->after) {
        return NNTC_ONNX_REFUSE(c, "count_include_pad is not supported where ceil_mode adds a dilated window");
      }
      /* Padding that is too short for another window is added whole, so that its size does not depend on the input's.
       */
      a->in += a->before + (a->after < nntc_window_extent(a, 1) ? a->after : nntc_min(a->after, overhang(a)));
      x = nntc_onnx_take_by_map(c, x, FIRST_AXIS + i, a->in, (nntc_index_map){-a->before, 1});
      a->before = 0;
    }
    counts_too_many |= a->dilation > 1 && (a->before || overhang(a));
  }
  const nntc_onnx_value y = pool(c, x, axes, count);
  if (!counts_too_many) return y;
  nntc_shape plane = x.shape;
  plane.dims[0] = plane.dims[1] = 1;
  const nntc_onnx_value ones = nntc_onnx_expand(c, nntc_onnx_scalar(c, x.type, 1), plane);
  return nntc_onnx_binary(c, NNTC_DIV, y, pool(c, ones, axes, count));
}

static nntc_onnx_value trace_pool(nntc_onnx_call *c) {
  const nntc_onnx_value x = c->in[0];
  const int count = x.shape.rank - FIRST_AXIS;
  nntc_window_axis axes[MAX_AXES];
  if (count < 1 || count > MAX_AXES) return NNTC_ONNX_REFUSE(c, "pooling along %d axes is not supported", count);
  if (!nntc_onnx_require_float(c, x) || !read_windows(c, count, axes)) return (nntc_onnx_value){0};
  if (c->variant != NNTC_MAX) return average(c, x, axes, count);
  if (nntc_onnx_wants_output(c, 1)) return NNTC_ONNX_REFUSE(c, "the output Indices is not supported");
  (void)nntc_onnx_int(c, "storage_order", 0); /* It concerns only the indices. */
  return pool(c, x, axes, count);
}

const nntc_onnx_operator nntc_onnx_pooling_operators[] = {
    {"AveragePool", trace_pool, 1, 1, NNTC_MEAN},
    {"MaxPool", trace_pool, 1, 1, NNTC_MAX},
    {0},
};

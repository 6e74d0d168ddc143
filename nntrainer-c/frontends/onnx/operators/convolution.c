/* Conv and ConvTranspose. One spatial axis is an image of one row, and three are a sum of images' convolutions. */
#include <inttypes.h>

#include "base/sizes.h"
#include "nntrainer-c/frontends/onnx/tracer.h"

enum { MAX_SPATIAL_AXES = 3, MAX_STEP = 1 << 20 };
typedef enum { EXPLICIT, VALID, SAME_UPPER, SAME_LOWER } padding_rule;

typedef struct {
  int64_t in, kernel, stride, dilation, before, after;
} spatial_axis;

typedef struct {
  int count;
  spatial_axis axes[MAX_SPATIAL_AXES];
  padding_rule padding;
  int64_t groups;
} geometry;

static int64_t extent_of(const spatial_axis *axis) { return (axis->kernel - 1) * axis->dilation + 1; }

/* Reads one number of a list that has `count`. */
static int64_t listed(const nntc_onnx_call *c, const char *name, int index, int count, int64_t least,
                      int64_t otherwise) {
  const nntc_onnx_value list = nntc_onnx_attribute(c, name);
  if (!list.kind) return otherwise;
  const int64_t number = nntc_onnx_elements(&list) == count ? nntc_onnx_integer_at(&list, index) : -1;
  if (number >= least && number <= MAX_STEP) return number;
  (void)NNTC_GRAPH_FAIL(c->g, "%s must be %d numbers from %" PRId64 " to %d", name, count, least, MAX_STEP);
  return otherwise;
}

static bool read_geometry(const nntc_onnx_call *c, geometry *window) {
  static const char *const rules[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", NULL};
  const nntc_shape *x = &c->in[0].shape, *filter = &c->in[1].shape;
  const int count = x->rank - 2;
  *window = (geometry){count, .padding = (padding_rule)nntc_onnx_choice(c, "auto_pad", rules),
                       .groups = nntc_onnx_int(c, "group", 1)};
  if (!nntc_onnx_require_floats(c, 3)) return false;
  if (count < 1 || count > MAX_SPATIAL_AXES || filter->rank != x->rank || window->groups < 1 ||
      x->dims[1] % window->groups || !nntc_onnx_elements(&c->in[0]) || !nntc_onnx_elements(&c->in[1])) {
    return NNTC_GRAPH_FAIL(c->g, "a filter of shape %s does not fit an input of shape %s",
                           nntc_shape_format(filter).text, nntc_shape_format(x).text);
  }
  for (int i = 0; i < count; i++) {
    spatial_axis *axis = &window->axes[i];
    *axis = (spatial_axis){x->dims[2 + i],
                           filter->dims[2 + i],
                           listed(c, "strides", i, count, 1, 1),
                           listed(c, "dilations", i, count, 1, 1),
                           listed(c, "pads", i, 2 * count, 0, 0),
                           listed(c, "pads", count + i, 2 * count, 0, 0)};
    if (window->padding != EXPLICIT) axis->before = axis->after = 0;
    if (listed(c, "kernel_shape", i, count, 1, axis->kernel) != axis->kernel) {
      return NNTC_GRAPH_FAIL(c->g, "kernel_shape is not that of the filter, %s", nntc_shape_format(filter).text);
    }
    if (axis->in > INT32_MAX || axis->kernel > MAX_STEP)
      return NNTC_GRAPH_FAIL(c->g, "the input or the filter is too large");
  }
  return !nntc_onnx_failed(c);
}

/* A negative total is split as ONNX's floor division does. */
static void split_padding(spatial_axis *axis, int64_t total, bool more_after) {
  const int64_t half = (total - (total < 0)) / 2;
  axis->before = more_after ? half : total - half;
  axis->after = total - axis->before;
}

/* Describes the last two axes, or a row for a single one. */
static nntc_window_config image_window(const geometry *window) {
  const spatial_axis *x = &window->axes[window->count - 1],
                     *y = window->count > 1 ? x - 1 : &(spatial_axis){1, 1, 1, 1};
  return (nntc_window_config){{y->kernel, x->kernel},
                              {y->stride, x->stride},
                              {y->dilation, x->dilation},
                              {y->before, x->before},
                              {y->after, x->after}};
}

static nntc_value as_image(nntc_graph *g, nntc_value x) {
  const nntc_shape shape = nntc_shape_of(g, x);
  return shape.rank == 3 ? nntc_reshape(g, x, NNTC_SHAPE(shape.dims[0], shape.dims[1], 1, shape.dims[2])) : x;
}

static nntc_value from_image(nntc_graph *g, nntc_value y, const geometry *window) {
  const nntc_shape shape = nntc_shape_of(g, y);
  return window->count == 1 ? nntc_reshape(g, y, NNTC_SHAPE(shape.dims[0], shape.dims[1], shape.dims[3])) : y;
}

/* PyTorch gives a convolution that has no bias one of zeros. */
static nntc_value bias_of(const nntc_onnx_call *c, int64_t channels) {
  const nntc_onnx_value *bias = &c->in[2];
  if (!bias->kind || nntc_onnx_is_filled_with(bias, 0)) return 0;
  if (nntc_shape_equal(&bias->shape, &NNTC_SHAPE(channels))) return nntc_onnx_emit(c, bias);
  return NNTC_GRAPH_FAIL(c->g, "a bias of shape %s does not fit %" PRId64 " channels",
                         nntc_shape_format(&bias->shape).text, channels);
}

/* The zeros are a broadcast, which may stand for the samples of a batch. */
static nntc_value pad_with_zeros(nntc_graph *g, nntc_value x, int axis, int64_t before, int64_t after) {
  nntc_value parts[3];
  size_t count = 0;
  nntc_shape shape = nntc_shape_of(g, x);
  shape.dims[axis] = before;
  if (before > 0) parts[count++] = nntc_broadcast_to(g, nntc_scalar(g, 0), shape);
  parts[count++] = x;
  shape.dims[axis] = after;
  if (after > 0) parts[count++] = nntc_broadcast_to(g, nntc_scalar(g, 0), shape);
  return nntc_concat(g, parts, count, axis);
}

/* Each plane of the filter convolves the planes of the input that it meets, as a batch of images. */
static nntc_value convolve_volume(const nntc_onnx_call *c, const geometry *window, nntc_value bias) {
  enum { MAX_PLANES = 256 };
  nntc_graph *g = c->g;
  const spatial_axis *depth = &window->axes[0];
  const int64_t *x = c->in[0].shape.dims, *f = c->in[1].shape.dims,
                room = depth->before + depth->in + depth->after - extent_of(depth);
  if (room < 0) return NNTC_GRAPH_FAIL(g, "the kernel is deeper than its input");
  if (depth->kernel > MAX_PLANES) return NNTC_GRAPH_FAIL(g, "the kernel is deeper than %d", MAX_PLANES);
  const int64_t planes = room / depth->stride + 1;
  const nntc_window_config plane = image_window(window);
  const nntc_value filter = nntc_onnx_emit(c, &c->in[1]);
  nntc_value padded = nntc_permute(g, nntc_onnx_emit(c, &c->in[0]), (nntc_axes){{0, 2, 1, 3, 4}}), y = 0;
  padded = pad_with_zeros(g, padded, 1, depth->before, depth->after + depth->stride - 1);
  for (int64_t k = 0; k < depth->kernel && g->status == NNTC_OK; k++) {
    nntc_value images = nntc_slice(g, padded, 1, k * depth->dilation, planes * depth->stride);
    images = nntc_reshape(g, images, NNTC_SHAPE(x[0] * planes, depth->stride, x[1] * x[3] * x[4]));
    images = nntc_reshape(g, nntc_slice(g, images, 1, 0, 1), NNTC_SHAPE(x[0] * planes, x[1], x[3], x[4]));
    const nntc_value taps = nntc_reshape(g, nntc_slice(g, filter, 2, k, 1), NNTC_SHAPE(f[0], f[1], f[3], f[4]));
    y = nntc_add(g, y, nntc_conv2d(g, images, taps, k ? 0 : bias, &plane, window->groups));
  }
  const nntc_shape image = nntc_shape_of(g, y);
  y = nntc_reshape(g, y, NNTC_SHAPE(x[0], planes, f[0], image.dims[2], image.dims[3]));
  return nntc_permute(g, y, (nntc_axes){{0, 2, 1, 3, 4}});
}

static nntc_onnx_value trace_conv(nntc_onnx_call *c) {
  nntc_graph *g = c->g;
  geometry window;
  if (!read_geometry(c, &window)) return (nntc_onnx_value){0};
  for (spatial_axis *axis = window.axes; window.padding >= SAME_UPPER && axis < window.axes + window.count; axis++) {
    const int64_t reach = (nntc_ceil_div(axis->in, axis->stride) - 1) * axis->stride + extent_of(axis);
    split_padding(axis, nntc_max(reach - axis->in, 0), window.padding == SAME_UPPER);
  }
  const nntc_value bias = bias_of(c, c->in[1].shape.dims[0]);
  if (window.count == MAX_SPATIAL_AXES) return nntc_onnx_dynamic(c, c->in[0].type, convolve_volume(c, &window, bias));
  const nntc_window_config image = image_window(&window);
  const nntc_value x = as_image(g, nntc_onnx_emit(c, &c->in[0]));
  const nntc_value y = nntc_conv2d(g, x, nntc_onnx_emit_weight(c, &c->in[1]), bias, &image, window.groups);
  return nntc_onnx_dynamic(c, c->in[0].type, from_image(g, y, &window));
}

/* Afterwards the padding says how much is cropped from the full result. Where it is negative, zeros are added. */
static void find_cropping(const nntc_onnx_call *c, geometry *window) {
  const nntc_onnx_value sizes = nntc_onnx_attribute(c, "output_shape");
  const int skipped = sizes.kind && nntc_onnx_elements(&sizes) == window->count + 2 ? 2 : 0;
  for (int i = 0; i < window->count; i++) {
    spatial_axis *axis = &window->axes[i];
    const int64_t extra = listed(c, "output_padding", i, window->count, 0, 0);
    const int64_t full = (axis->in - 1) * axis->stride + extent_of(axis) + extra;
    const int64_t wanted = listed(c, "output_shape", skipped + i, skipped + window->count, 1, axis->in * axis->stride);
    if (sizes.kind || window->padding >= SAME_UPPER) split_padding(axis, full - wanted, window->padding == SAME_UPPER);
    /* ONNX Runtime adds what output_shape has beyond the full result at the end. */
    if (sizes.kind && full < wanted)
      *axis = (spatial_axis){axis->in, axis->kernel, axis->stride, axis->dilation, 0, full - wanted};
    axis->after -= extra;
  }
}

static nntc_onnx_value trace_conv_transpose(nntc_onnx_call *c) {
  nntc_graph *g = c->g;
  geometry window;
  if (!read_geometry(c, &window)) return (nntc_onnx_value){0};
  if (window.count == MAX_SPATIAL_AXES) return NNTC_ONNX_REFUSE(c, "three spatial axes are not supported");
  if (c->in[1].shape.dims[0] != c->in[0].shape.dims[1]) {
    return NNTC_ONNX_REFUSE(c, "a filter of shape %s does not fit an input of shape %s",
                            nntc_shape_format(&c->in[1].shape).text, nntc_shape_format(&c->in[0].shape).text);
  }
  find_cropping(c, &window);
  const nntc_window_config wanted = image_window(&window);
  nntc_window_config cropping = wanted;
  for (int i = 0; i < 2; i++) {
    cropping.before[i] = nntc_max(wanted.before[i], 0);
    cropping.after[i] = nntc_max(wanted.after[i], 0);
  }
  const nntc_value x = as_image(g, nntc_onnx_emit(c, &c->in[0]));
  nntc_value y = nntc_conv2d_transposed(g, x, nntc_onnx_emit_weight(c, &c->in[1]), &cropping, window.groups);
  for (int i = 0; i < 2; i++) y = pad_with_zeros(g, y, 2 + i, -wanted.before[i], -wanted.after[i]);
  const int64_t channels = nntc_shape_of(g, y).dims[1];
  const nntc_value bias = bias_of(c, channels);
  if (bias) y = nntc_add(g, y, nntc_reshape(g, bias, NNTC_SHAPE(channels, 1, 1)));
  return nntc_onnx_dynamic(c, c->in[0].type, from_image(g, y, &window));
}

const nntc_onnx_operator nntc_onnx_convolution_operators[] = {
    {"Conv", trace_conv, 2, 3},
    {"ConvTranspose", trace_conv_transpose, 2, 3},
    {0},
};

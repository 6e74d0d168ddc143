/* Resize, as one resampling for each axis. */
#include <math.h>

#include "nntrainer-c/frontends/onnx/operators/values.h"
#include "nntrainer-c/frontends/onnx/tracer.h"

enum { X, ROI, SCALES, SIZES };
enum { STRETCH, NOT_LARGER, NOT_SMALLER };

typedef struct {
  nntc_shape result;
  nntc_resampling axes[NNTC_MAX_RANK];
} resizing;

static nntc_resampling read_resampling(const nntc_onnx_call *c) {
  /* Each list is in the order of its enum. */
  static const char *const filters[] = {"nearest", "linear", "cubic", NULL};
  static const char *const roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", NULL};
  static const char *const coordinates[] = {
      "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize",
      NULL};
  return (nntc_resampling){(nntc_filter)nntc_onnx_choice(c, "mode", filters),
                           (nntc_coordinates)nntc_onnx_choice(c, "coordinate_transformation_mode", coordinates),
                           (nntc_rounding)nntc_onnx_choice(c, "nearest_mode", roundings),
                           .scale = 1,
                           .cubic_coefficient = nntc_onnx_float(c, "cubic_coeff_a", -0.75f),
                           .crop = {0, 1},
                           .antialias = nntc_onnx_int(c, "antialias", 0),
                           .excludes_outside = nntc_onnx_int(c, "exclude_outside", 0)};
}

static int64_t entries_of(const nntc_onnx_value *list) {
  return list->kind == NNTC_ONNX_ABSENT ? 0 : nntc_onnx_elements(list);
}

static float scale_for_size(const nntc_onnx_call *c, const nntc_onnx_list *axes, int i) {
  return (float)nntc_onnx_real_at(&c->in[SIZES], i) / (float)c->in[X].shape.dims[axes->items[i]];
}

static bool read_resizing(const nntc_onnx_call *c, resizing *r) {
  static const char *const policies[] = {"stretch", "not_larger", "not_smaller", NULL};
  const nntc_resampling how = read_resampling(c);
  const int policy = nntc_onnx_choice(c, "keep_aspect_ratio_policy", policies), rank = r->result.rank;
  const nntc_onnx_list axes = nntc_onnx_axes(c, nntc_onnx_attribute(c, "axes"), rank, rank);
  const bool has_sizes = entries_of(&c->in[SIZES]), crops = how.coordinates == NNTC_CROP_AND_RESIZE;
  if (entries_of(&c->in[has_sizes ? SIZES : SCALES]) != axes.count || (has_sizes && entries_of(&c->in[SCALES])) ||
      (crops && entries_of(&c->in[ROI]) != 2 * (int64_t)axes.count)) {
    return NNTC_GRAPH_FAIL(c->g, "it needs either scales or sizes for each of %d axes, and roi if it crops",
                           axes.count);
  }
  for (int axis = 0; axis < rank; axis++) r->axes[axis] = how;
  for (int i = 0; i < axes.count; i++) {
    nntc_resampling *along = &r->axes[axes.items[i]];
    int64_t *size = &r->result.dims[axes.items[i]];
    along->scale = has_sizes ? scale_for_size(c, &axes, i) : (float)nntc_onnx_real_at(&c->in[SCALES], i);
    for (int other = 0; has_sizes && policy != STRETCH && other < axes.count; other++) {
      along->scale = (policy == NOT_LARGER ? fminf : fmaxf)(along->scale, scale_for_size(c, &axes, other));
    }
    const float scaled = along->scale * (float)*size;
    if (!(scaled >= 0 && scaled < 0x1p31f))
      return NNTC_GRAPH_FAIL(c->g, "the scale %g is out of range", (double)along->scale);
    *size = has_sizes && policy == STRETCH ? nntc_onnx_integer_at(&c->in[SIZES], i)
                                           : (int64_t)(has_sizes ? roundf(scaled) : scaled);
    if (!crops) continue;
    along->crop = (nntc_interval){(float)nntc_onnx_real_at(&c->in[ROI], i),
                                  (float)nntc_onnx_real_at(&c->in[ROI], axes.count + i)};
  }
  return !nntc_onnx_failed(c);
}

static bool is_unchanged(const nntc_resampling *how) {
  return how->scale == 1 && how->crop.low == 0 && how->crop.high == 1;
}

/* Enlarging an image by whole factors, in PyTorch's two usual ways, has an op that needs no intermediate image. */
static bool is_upsampling(const resizing *r) {
  const nntc_resampling *how = &r->axes[0];
  if (r->result.rank != 4 || r->axes[0].scale != 1 || r->axes[1].scale != 1) return false;
  for (int axis = 2; axis < 4; axis++) {
    if (r->axes[axis].scale < 1 || r->axes[axis].scale != floorf(r->axes[axis].scale)) return false;
  }
  if (how->filter == NNTC_NEAREST) return how->coordinates == NNTC_ASYMMETRIC && how->rounding == NNTC_ROUND_DOWN;
  return how->filter == NNTC_LINEAR &&
         (how->coordinates == NNTC_HALF_PIXEL || how->coordinates == NNTC_PYTORCH_HALF_PIXEL);
}

/* Where an image's sides are free, sizes give whole factors only by chance, and an export needs the same ops for all.
 */
static bool factors_may_vary(const nntc_onnx_call *c) {
  const nntc_backbone *backbone = &c->tracer->model->backbone;
  for (size_t i = 0; entries_of(&c->in[SIZES]) && i < backbone->inputs.count; i++) {
    const nntc_shape *shape = &backbone->inputs.items[i].shape;
    for (int axis = 0; axis < shape->rank; axis++) {
      if (shape->dims[axis] == NNTC_FREE_SIZE) return true;
    }
  }
  return false;
}

/* The axes that shrink go first, so that no intermediate tensor is larger than both the input and the output. */
static nntc_value emit_resizing(nntc_graph *g, nntc_value x, const resizing *r) {
  for (int grows = 0; grows < 2; grows++) {
    for (int axis = r->result.rank; axis--;) {
      const nntc_resampling *how = &r->axes[axis];
      if (!is_unchanged(how) && (how->scale > 1) == grows) x = nntc_resize(g, x, axis, r->result.dims[axis], how);
    }
  }
  return x;
}

/* The op leaves zeros outside a crop. Resizing ones with the nearest neighbour shows where that is. */
static nntc_value extrapolate(nntc_graph *g, nntc_value y, nntc_shape from, resizing r, float value) {
  for (int axis = 0; axis < from.rank; axis++) {
    r.axes[axis].filter = NNTC_NEAREST;
    if (is_unchanged(&r.axes[axis])) from.dims[axis] = 1;
  }
  const nntc_value is_inside = nntc_cast(g, emit_resizing(g, nntc_arange(g, from, 1, 0), &r), &nntc_dtype_bool);
  return nntc_where(g, is_inside, y, nntc_scalar(g, value));
}

static nntc_onnx_value trace_resize(nntc_onnx_call *c) {
  nntc_graph *g = c->g;
  const nntc_onnx_value *x = &c->in[X];
  const float outside = nntc_onnx_float(c, "extrapolation_value", 0);
  resizing r = {x->shape};
  if (!nntc_onnx_require_float(c, *x) || !read_resizing(c, &r)) return (nntc_onnx_value){0};
  nntc_value y = nntc_onnx_emit(c, x);
  if (is_upsampling(&r) && !factors_may_vary(c)) {
    const int64_t factors[] = {(int64_t)r.axes[2].scale, (int64_t)r.axes[3].scale};
    if (factors[0] * factors[1] > 1) y = nntc_upsample(g, y, factors, r.axes[0].filter == NNTC_LINEAR);
  } else {
    y = emit_resizing(g, y, &r);
  }
  if (r.axes[0].coordinates == NNTC_CROP_AND_RESIZE && outside != 0) y = extrapolate(g, y, x->shape, r, outside);
  return nntc_onnx_dynamic(c, x->type, y);
}

const nntc_onnx_operator nntc_onnx_resize_operators[] = {
    {"Resize", trace_resize, 1, 4, .constant_inputs = NNTC_ALL_BUT(X)},
    {0},
};

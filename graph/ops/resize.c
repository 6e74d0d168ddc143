/* Resampling one axis, as ONNX's Resize does. The gradient visits the same pairs of indices the other way. */
#include <math.h>
#include <string.h>

#include "graph/ops/along_axis.h"
#include "graph/ops/params.h"

/* It is worked out in fp32, as in PyTorch and ONNX Runtime, since the rounding decides which neighbour is nearest. */
static float source_coordinate(const nntc_resampling *how, int64_t index, int64_t in, int64_t out) {
  const float i = (float)index, last = (float)(in - 1), centered = (i + 0.5f) / how->scale - 0.5f;
  switch (how->coordinates) {
    case NNTC_HALF_PIXEL: break;
    case NNTC_HALF_PIXEL_SYMMETRIC: return (float)in / 2 * (1 - (float)out / (how->scale * (float)in)) + centered;
    case NNTC_PYTORCH_HALF_PIXEL: return out > 1 ? centered : 0;
    case NNTC_ALIGN_CORNERS: return out > 1 ? i * last / (float)(out - 1) : 0;
    case NNTC_ASYMMETRIC: return i / how->scale;
    case NNTC_CROP_AND_RESIZE:
      if (out == 1) return 0.5f * (how->crop.low + how->crop.high) * last;
      return how->crop.low * last + i * (how->crop.high - how->crop.low) * last / (float)(out - 1);
  }
  return centered;
}

static float nearest_index(nntc_rounding rounding, float at) {
  switch (rounding) {
    case NNTC_ROUND_HALF_DOWN: return ceilf(at - 0.5f);
    case NNTC_ROUND_HALF_UP: return floorf(at + 0.5f);
    case NNTC_ROUND_DOWN: break;
    case NNTC_ROUND_UP: return ceilf(at);
  }
  return floorf(at);
}

/* The inputs that one output reads. Those past an end of the axis read that end. */
typedef struct {
  nntc_range taps;
  double center, compression, gain;
} footprint;

static double weight_of(const nntc_resampling *how, const footprint *f, int64_t tap) {
  const double d = fabs((double)tap - f->center) * f->compression, a = how->cubic_coefficient;
  if (how->filter != NNTC_CUBIC) return f->gain * (1 - d);
  return f->gain * (d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (((d - 5) * d + 8) * d - 4));
}

static footprint footprint_of(const nntc_resampling *how, int64_t index, int64_t in, int64_t out) {
  float at = source_coordinate(how, index, in, out);
  if (how->coordinates == NNTC_CROP_AND_RESIZE && !(at >= 0 && at <= (float)(in - 1))) return (footprint){0};
  if (how->filter == NNTC_NEAREST) at = nearest_index(how->rounding, at);
  const bool widens = how->antialias && how->filter != NNTC_NEAREST && how->scale < 1;
  footprint f = {.center = at, .compression = widens ? how->scale : 1, .gain = 1};
  const double radius = (how->filter == NNTC_CUBIC ? 2 : 1) / f.compression;
  f.taps = (nntc_range){(int64_t)floor(at - radius) + 1, (int64_t)ceil(at + radius)};
  if (how->excludes_outside && how->filter != NNTC_NEAREST) {
    f.taps = (nntc_range){nntc_max(f.taps.begin, 0), nntc_min(f.taps.end, in)};
  }
  double total = 0;
  for (int64_t tap = f.taps.begin; tap < f.taps.end; tap++) total += weight_of(how, &f, tap);
  f.gain = total != 0 ? 1 / total : 0;
  return f;
}

static void add_scaled_rows(const nntc_axis_block *b, int64_t to, int64_t from, float weight) {
  const float *x = (const float *)b->x + from * b->step;
  float *y = (float *)b->y + to * b->step;
  for (int64_t row = 0; row < b->rows; row++, y += b->y_row, x += b->x_row) {
    for (int64_t column = 0; column < b->columns; column++) y[column] += weight * x[column];
  }
}

static void resize_block(const nntc_call *call, const nntc_axis_block *b) {
  const nntc_resize_params *p = call->params;
  const int64_t in = p->backward ? b->y_size : b->x_size, out = p->backward ? b->x_size : b->y_size;
  for (int64_t i = 0; i < out; i++) {
    const footprint f = footprint_of(&p->how, i, in, out);
    for (int64_t tap = f.taps.begin; tap < f.taps.end; tap++) {
      const int64_t source = nntc_clamp(tap, 0, in - 1);
      add_scaled_rows(b, p->backward ? source : i, p->backward ? i : source, (float)weight_of(&p->how, &f, tap));
    }
  }
}

static void resize_run(const nntc_call *call) {
  memset(call->out[0]->data, 0, nntc_tensor_bytes(call->out[0]));
  nntc_run_along_axis(call, ((const nntc_resize_params *)call->params)->along.axis, resize_block);
}

static void resize_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  nntc_resize_params back = *(const nntc_resize_params *)op->params;
  back.along.size = nntc_shape_of(g, op->in[0]).dims[back.along.axis];
  back.backward = true;
  dx[0] = NNTC_EMIT(g, op->type, .in = {dy[0]}, .params = &back);
}

static nntc_integer_rule resize_integer_rule(const void *params) {
  const bool only_copies = ((const nntc_resize_params *)params)->how.filter == NNTC_NEAREST;
  return (nntc_integer_rule){only_copies ? NNTC_INTEGER_MOVE : NNTC_NO_INTEGER_KERNEL, NNTC_RANGE_OF_INPUT};
}

static const nntc_op_type resize = {
    .name = "resize",
    .params_size = sizeof(nntc_resize_params),
    .batch = {nntc_batch_along_axis},
    .infer = nntc_infer_resized_axis,
    .gradient = resize_gradient,
    .run = resize_run,
    .integer_for = resize_integer_rule,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
};

nntc_value nntc_resize(nntc_graph *g, nntc_value x, int axis, int64_t size, const nntc_resampling *how) {
  if (!nntc_require_axis(g, x, axis)) return 0;
  /* This bounds the coordinates, and the width of an antialiasing filter. */
  const double exact_size = (double)how->scale * (double)nntc_shape_of(g, x).dims[axis];
  if (!(exact_size >= (double)size / 2 && exact_size <= 2 * (double)size)) {
    return NNTC_GRAPH_FAIL(g, "the scale %g does not suit the size of the output", (double)how->scale);
  }
  return NNTC_EMIT(g, &resize, .in = {x}, .params = &(nntc_resize_params){{axis, size}, *how});
}

/* Enlarging images by whole factors. The gradient visits the same pairs of pixels the other way. */
#include <math.h>
#include <string.h>

#include "graph/ops/params.h"

typedef struct {
  int64_t index[2];
  float weight[2];
} neighbours;

static neighbours sources_of(const nntc_upsample_params *p, int axis, int64_t out, int64_t in_size) {
  if (!p->bilinear) return (neighbours){{out / p->factors[axis]}, {1}};
  const double at = fmax(((double)out + 0.5) / (double)p->factors[axis] - 0.5, 0), fraction = at - floor(at);
  return (neighbours){{(int64_t)at, nntc_min((int64_t)at + 1, in_size - 1)}, {(float)(1 - fraction), (float)fraction}};
}

/* Adds between one line of the large image and the small image, in the direction of the op. */
static void upsample_line(const nntc_upsample_params *p, const nntc_shape *small_shape, float *small, float *large,
                          int64_t line) {
  const int64_t channels = small_shape->dims[1], width = small_shape->dims[3];
  const neighbours y = sources_of(p, 0, line, small_shape->dims[2]);
  for (int64_t column = 0; column < width * p->factors[1]; column++, large += channels) {
    const neighbours x = sources_of(p, 1, column, width);
    for (int corner = 0; corner < (p->bilinear ? 4 : 1); corner++) {
      float *source = small + (y.index[corner / 2] * width + x.index[corner % 2]) * channels;
      float *to = p->backward ? source : large;
      const float *from = p->backward ? large : source, weight = y.weight[corner / 2] * x.weight[corner % 2];
      for (int64_t c = 0; c < channels; c++) to[c] += weight * from[c];
    }
  }
}

static void upsample_samples(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const nntc_upsample_params *p = call->params;
  const nntc_tensor *small = p->backward ? call->out[0] : call->in[0];
  const nntc_tensor *large = p->backward ? call->in[0] : call->out[0];
  const int64_t line_floats = large->shape.dims[3] * large->shape.dims[1];
  for (int64_t sample = begin; sample < end; sample++) {
    float *small_image = nntc_sample_of(small, sample), *large_image = nntc_sample_of(large, sample);
    memset(p->backward ? small_image : large_image, 0, (size_t)nntc_shape_product(&p->result, 1, 4) * sizeof(float));
    for (int64_t line = 0; line < large->shape.dims[2]; line++) {
      upsample_line(p, &small->shape, small_image, large_image + line * line_floats, line);
    }
  }
}

static void upsample_run(const nntc_call *call) { nntc_split_samples(call, 8, upsample_samples); }

static void upsample_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  nntc_upsample_params back = *(const nntc_upsample_params *)op->params;
  back.result = nntc_shape_of(g, op->in[0]);
  back.backward = true;
  dx[0] = NNTC_EMIT(g, op->type, .in = {dy[0]}, .params = &back);
}

static nntc_integer_rule upsample_integer_rule(const void *params) {
  const bool only_copies = !((const nntc_upsample_params *)params)->bilinear;
  return (nntc_integer_rule){only_copies ? NNTC_INTEGER_MOVE : NNTC_NO_INTEGER_KERNEL, NNTC_RANGE_OF_INPUT};
}

static const nntc_op_type upsample = {
    .name = "upsample",
    .integer_for = upsample_integer_rule,
    .params_size = sizeof(nntc_upsample_params),
    .infer = nntc_infer_from_params,
    .gradient = upsample_gradient,
    .run = upsample_run,
    .layout = NNTC_NEEDS_CHANNELS_LAST,
    .batch = {nntc_batch_first_axis},
};

nntc_value nntc_upsample(nntc_graph *g, nntc_value x, const int64_t factors[2], bool bilinear) {
  nntc_upsample_params params = {nntc_shape_of(g, x), {factors[0], factors[1]}, bilinear};
  for (int axis = 0; axis < 2; axis++) {
    int64_t *side = &params.result.dims[2 + axis];
    if (!nntc_checked_multiply(*side, factors[axis], side)) return NNTC_GRAPH_FAIL(g, "the output is too large");
  }
  return NNTC_EMIT(g, &upsample, .in = {x}, .params = &params);
}

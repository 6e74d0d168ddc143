/* Values that depend on nothing. They are cheaper to make again than to keep. */
#include <math.h>
#include <string.h>

#include "graph/ops/literal.h"
#include "graph/ops/params.h"
#include "graph/ops/strided.h"

static void arange_run(const nntc_call *call) {
  const nntc_arange_params *p = call->params;
  const int64_t count = nntc_shape_elements(&p->shape);
  if (p->dtype == &nntc_dtype_int32) {
    int32_t *y = call->out[0]->data;
    y[0] = (int32_t)p->first;
    for (int64_t i = 1; i < count; i++) y[i] = nntc_wrap_int32(y[i - 1] + (int64_t)p->step);
    return;
  }
  const float first = (float)p->first, step = (float)p->step;
  float *y = call->out[0]->data;
  for (int64_t i = 0; i < count; i++) y[i] = first + (float)i * step;
}

static nntc_status arange_infer(const nntc_call *call, nntc_tensor *out) {
  out[0].dtype = ((const nntc_arange_params *)call->params)->dtype;
  return nntc_infer_from_params(call, out);
}

/* Equal elements may stand for the samples along axis 0. */
static bool arange_batch(nntc_batch_query *q) {
  const nntc_arange_params *p = q->call->params;
  if (p->step == 0) q->out[0] = nntc_batch_outermost(&p->shape, q->samples);
  return true;
}

static const nntc_op_type arange = {
    .name = "constant",
    .params_size = sizeof(nntc_arange_params),
    .infer = arange_infer,
    .run = arange_run,
    .batch = {arange_batch},
};

nntc_value nntc_arange(nntc_graph *g, nntc_shape shape, float first, float step) {
  return NNTC_EMIT(g, &arange, .params = &(nntc_arange_params){shape, &nntc_dtype_fp32, first, step});
}

nntc_value nntc_arange_int32(nntc_graph *g, nntc_shape shape, int32_t first, int32_t step) {
  return NNTC_EMIT(g, &arange, .params = &(nntc_arange_params){shape, &nntc_dtype_int32, first, step});
}

nntc_value nntc_scalar(nntc_graph *g, float value) { return nntc_arange(g, (nntc_shape){0}, value, 0); }

static void literal_run(const nntc_call *call) {
  const nntc_tensor *tensor = call->params;
  memcpy(call->out[0]->data, tensor->data, nntc_tensor_bytes(tensor));
}

static nntc_status literal_infer(const nntc_call *call, nntc_tensor *out) {
  const nntc_tensor *tensor = call->params;
  out[0] = (nntc_tensor){tensor->shape, tensor->dtype};
  return NNTC_OK;
}

static uint64_t hash_literal(const void *params) {
  const nntc_tensor *tensor = params;
  return nntc_hash_bytes(0, tensor->data, nntc_tensor_bytes(tensor));
}

static const nntc_op_type literal = {
    .name = "literal",
    .params_size = sizeof(nntc_tensor),
    .infer = literal_infer,
    .run = literal_run,
    .hash_params = hash_literal,
    .batch = {nntc_batch_unaffected},
};

nntc_value nntc_literal(nntc_graph *g, const nntc_tensor *tensor) {
  if (g->status != NNTC_OK) return 0;
  nntc_tensor copy = *tensor;
  copy.data = nntc_region_copy(g->persistent_region, tensor->data, nntc_tensor_bytes(tensor));
  if (!nntc_graph_set_status(g, copy.data ? NNTC_OK : NNTC_NO_MEMORY)) return 0;
  return NNTC_EMIT(g, &literal, .params = &copy);
}

/* Each pair of columns turns by a fixed angle from row to row, so few sines are taken. */
static void sinusoids_run(const nntc_call *call) {
  const int64_t rows = call->out[0]->shape.dims[2], width = call->out[0]->shape.dims[3];
  const double first = call->step ? (double)call->step->position : 0;
  float *y = call->out[0]->data;
  for (int64_t column = 0; column < width; column += 2) {
    const double angle = pow(10000, -(double)column / (double)width), turn_sine = sin(angle), turn_cosine = cos(angle);
    double sine = sin(first * angle), cosine = cos(first * angle);
    for (int64_t row = 0; row < rows; row++) {
      y[row * width + column] = (float)sine;
      if (column + 1 < width) y[row * width + column + 1] = (float)cosine;
      const double next_sine = sine * turn_cosine + cosine * turn_sine;
      cosine = cosine * turn_cosine - sine * turn_sine;
      sine = next_sine;
    }
  }
}

static const nntc_op_type sinusoids = {
    .name = "sinusoids",
    .params_size = sizeof(nntc_shape),
    .infer = nntc_infer_from_params,
    .run = sinusoids_run,
    .batch = {nntc_batch_unaffected},
};

nntc_value nntc_sinusoids(nntc_graph *g, int64_t rows, int64_t width) {
  return NNTC_EMIT(g, &sinusoids, .params = &NNTC_SHAPE(1, 1, rows, width));
}

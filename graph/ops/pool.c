/* Pooling. Max pooling records the argmax of each window, so its gradient needs neither input nor output. */
#include "graph/ops/ops.h"

enum { MAX_TAPS = 1 << 24 }; /* A wide argmax index is stored in a float. */

static nntc_shape pooled_shape(const nntc_call *call) {
  const nntc_pooling *p = call->params;
  return NNTC_SHAPE(call->in[0]->shape.dims[0], p->channels, p->window.y.out, p->window.x.out);
}

static void split_samples(const nntc_call *call, nntc_range_fn *run) {
  const nntc_pooling *p = call->params;
  const int64_t work = 3 * nntc_window_in_pixels(&p->window) * nntc_max(p->channels, call->device->kernels->lanes);
  nntc_threads_split(call->device->threads, call->in[0]->shape.dims[0], work, run, call);
}

static nntc_status pool_gradient_infer(const nntc_call *call, nntc_tensor *out) {
  const nntc_pooling *p = call->params;
  out[0].shape.dims[2] = p->window.y.in;
  out[0].shape.dims[3] = p->window.x.in;
  return NNTC_OK;
}

static void pool_gradient_samples(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  for (int64_t i = begin; i < end; i++) {
    call->device->kernels->pool_gradient(call->params, nntc_sample_of(call->out[0], i), nntc_sample_of(call->in[0], i),
                                         nntc_sample_of(call->in[1], i));
  }
}

static void pool_gradient_run(const nntc_call *call) { split_samples(call, pool_gradient_samples); }

static const nntc_op_type pool_gradient_op = {
    .name = "pool_gradient",
    .params_size = sizeof(nntc_pooling),
    .infer = pool_gradient_infer,
    .run = pool_gradient_run,
    .layout = NNTC_NEEDS_CHANNELS_LAST,
    .dtypes = {NNTC_TAKES_FP32, NNTC_TAKES_WEIGHT},
};

static void pool_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  dx[0] = NNTC_EMIT(g, &pool_gradient_op, .in = {dy[0], op->out[1]}, .params = op->params);
}

static nntc_status pool_infer(const nntc_call *call, nntc_tensor *out) {
  out[0].shape = pooled_shape(call);
  return NNTC_OK;
}

static void average_samples(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  for (int64_t i = begin; i < end; i++) {
    call->device->kernels->average_pool(call->params, nntc_sample_of(call->out[0], i), nntc_sample_of(call->in[0], i));
  }
}

static void average_run(const nntc_call *call) { split_samples(call, average_samples); }

static const nntc_op_type average_pool = {
    .name = "average_pool",
    .integer = {NNTC_INTEGER_AVERAGE_POOL, NNTC_RANGE_OF_INPUT},
    .params_size = sizeof(nntc_pooling),
    .infer = pool_infer,
    .gradient = pool_gradient,
    .run = average_run,
    .layout = NNTC_NEEDS_CHANNELS_LAST,
    .batch = {nntc_batch_first_axis},
};

nntc_status nntc_max_pool_infer(const nntc_call *call, nntc_tensor *out) {
  const nntc_pooling *p = call->params;
  out[0].shape = pooled_shape(call);
  out[1] = (nntc_tensor){.shape = out[0].shape, .dtype = p->wide_argmax ? &nntc_dtype_fp32 : &nntc_dtype_uint8};
  return NNTC_OK;
}

/* The range counts the output rows of all samples, so that threads share even a single one. */
static void max_rows(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const nntc_pooling *whole = call->params;
  const nntc_window *w = &whole->window;
  const size_t argmax_bytes = whole->wide_argmax ? sizeof(float) : 1;
  for (nntc_pooling band = *whole; begin < end; begin += band.window.y.out) {
    const int64_t row = begin % w->y.out, top = nntc_window_source(&w->y, row, 0), skipped = nntc_max(top, 0);
    const int64_t at = begin * w->x.out * whole->channels;
    band.window.y.out = nntc_min(w->y.out - row, end - begin);
    band.window.y.in = w->y.in - skipped;
    band.window.y.before = skipped - top;
    const float *image = nntc_sample_of(call->in[0], begin / w->y.out);
    char *argmax = call->out[1]->data;
    call->device->kernels->max_pool(&band, nntc_floats(call->out[0]) + at,
                                    argmax ? argmax + (size_t)at * argmax_bytes : NULL,
                                    image + skipped * w->x.in * whole->channels);
  }
}

static void max_run(const nntc_call *call) {
  const nntc_pooling *p = call->params;
  const int64_t row_work =
      2 * p->window.x.out * nntc_window_taps(&p->window) * nntc_max(p->channels, call->device->kernels->lanes);
  nntc_threads_split(call->device->threads, call->in[0]->shape.dims[0] * p->window.y.out, row_work, max_rows, call);
}

static const nntc_op_type max_pool = {
    .name = "max_pool",
    .integer = {NNTC_INTEGER_MAX_POOL, NNTC_RANGE_OF_INPUT},
    .params_size = sizeof(nntc_pooling),
    .infer = nntc_max_pool_infer,
    .gradient = pool_gradient,
    .run = max_run,
    .layout = NNTC_NEEDS_CHANNELS_LAST,
    .optional_outputs = NNTC_OPERAND(1),
    .batch = {nntc_batch_first_axis},
};

const nntc_pooling *nntc_max_pooling_of(const nntc_op *op) { return op->type == &max_pool ? op->params : NULL; }

static void global_max_gradient_samples(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const nntc_pooling *p = call->params;
  for (int64_t i = begin; i < end; i++) {
    call->device->kernels->global_max_gradient(nntc_sample_of(call->out[0], i), nntc_sample_of(call->in[0], i),
                                               nntc_sample_of(call->in[1], i), nntc_sample_of(call->in[2], i),
                                               nntc_window_in_pixels(&p->window), p->channels);
  }
}

static void global_max_gradient_run(const nntc_call *call) { split_samples(call, global_max_gradient_samples); }

static const nntc_op_type global_max_gradient_op = {
    .name = "global_max_pool_gradient",
    .params_size = sizeof(nntc_pooling),
    .infer = pool_gradient_infer,
    .run = global_max_gradient_run,
    .layout = NNTC_NEEDS_CHANNELS_LAST,
};

static void global_max_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  dx[0] = NNTC_EMIT(g, &global_max_gradient_op, .in = {dy[0], op->in[0], op->out[0]}, .params = op->params);
}

static const nntc_op_type global_max_pool = {
    .name = "global_max_pool",
    .integer = {NNTC_INTEGER_MAX_POOL, NNTC_RANGE_OF_INPUT},
    .params_size = sizeof(nntc_pooling),
    .infer = pool_infer,
    .gradient = global_max_gradient,
    .run = max_run,
    .layout = NNTC_NEEDS_CHANNELS_LAST,
    .batch = {nntc_batch_first_axis},
};

static bool has_empty_window(const nntc_window_axis *axis) {
  return axis->before >= axis->kernel || nntc_window_source(axis, axis->out - 1, 0) >= axis->in;
}

static nntc_status describe_pooling(const nntc_shape *image, const nntc_window_config *geometry,
                                    nntc_pooling *pooling) {
  nntc_window window;
  NNTC_TRY(nntc_window_over(image, geometry, &window));
  if (has_empty_window(&window.y) || has_empty_window(&window.x)) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "a pooling window holds nothing but padding; pad by less than its size");
  }
  if (nntc_window_taps(&window) > MAX_TAPS) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "the pooling window is too large: the limit is %d cells", MAX_TAPS);
  }
  *pooling = (nntc_pooling){window, image->dims[1], .wide_argmax = nntc_window_taps(&window) > UINT8_MAX + 1};
  return NNTC_OK;
}

/* Emits a pooling op. A null geometry means a window that covers the image. */
static nntc_value emit_pool(nntc_graph *g, const nntc_op_type *type, nntc_value x, const nntc_window_config *geometry) {
  const nntc_shape image = nntc_shape_of(g, x);
  const nntc_window_config whole = {.kernel = {image.dims[2], image.dims[3]}, .stride = {1, 1}, .dilation = {1, 1}};
  nntc_pooling pooling = {0};
  if (g->status == NNTC_OK) g->status = describe_pooling(&image, geometry ? geometry : &whole, &pooling);
  return NNTC_EMIT(g, type, .in = {x}, .params = &pooling);
}

nntc_value nntc_max_pool(nntc_graph *g, nntc_value x, const nntc_window_config *geometry) {
  return emit_pool(g, &max_pool, x, geometry);
}

nntc_value nntc_average_pool(nntc_graph *g, nntc_value x, const nntc_window_config *geometry) {
  return emit_pool(g, &average_pool, x, geometry);
}

nntc_value nntc_global_max_pool(nntc_graph *g, nntc_value x) { return emit_pool(g, &global_max_pool, x, NULL); }
nntc_value nntc_global_average_pool(nntc_graph *g, nntc_value x) { return emit_pool(g, &average_pool, x, NULL); }

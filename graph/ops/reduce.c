/* Reductions along any axes, which stay with the size 1. */
#include <float.h>
#include <string.h>

#include "graph/ops/params.h"
#include "graph/ops/strided.h"

/* The shapes of the input and the output, with their axes in memory order. Neighbouring axes are merged if both are
 * reduced or both are kept, so that rows are as long as they can be. */
typedef struct {
  nntc_shape full, small;
} reduction;

static reduction reduction_of(const nntc_call *call) {
  const nntc_shape *from = &call->in[0]->shape, *to = &call->out[0]->shape;
  const bool is_channels_last = call->out[0]->layout == NNTC_CHANNELS_LAST;
  reduction r = {0};
  for (int place = 0; place < from->rank; place++) {
    const int axis = is_channels_last && place ? place % (from->rank - 1) + 1 : place;
    if (from->dims[axis] == 1) continue;
    if (r.full.rank && (r.small.dims[r.small.rank - 1] == 1) == (to->dims[axis] == 1)) {
      r.full.dims[r.full.rank - 1] *= from->dims[axis];
      r.small.dims[r.small.rank - 1] *= to->dims[axis];
    } else {
      r.full.dims[r.full.rank++] = from->dims[axis];
      r.small.dims[r.small.rank++] = to->dims[axis];
    }
  }
  return r;
}

/* Where the results for a row of the input start. */
static int64_t result_start(const reduction *r, int64_t row) {
  return nntc_broadcast_index(&r->full, &r->small, r->full.rank - 1, row) * nntc_shape_last(&r->small);
}

static bool reduction_batch(nntc_batch_query *q) {
  const nntc_batch_dim dim = q->in[0];
  q->out[0] = dim;
  return !nntc_holds_batch(dim) || q->call->out[0]->shape.dims[dim.axis] > 1;
}

static void sum_run(const nntc_call *call) {
  const nntc_kernels *kernels = call->device->kernels;
  const reduction r = reduction_of(call);
  const int64_t width = nntc_shape_last(&r.full), rows = nntc_tensor_elements(call->in[0]) / width;
  const bool keeps_columns = nntc_shape_last(&r.small) > 1;
  const int64_t block = keeps_columns ? r.full.dims[r.full.rank - 2] : 1; /* So many rows share their results. */
  const float *x = nntc_floats(call->in[0]);
  memset(call->out[0]->data, 0, nntc_tensor_bytes(call->out[0]));
  const bool is_one_block = rows / block * width == nntc_tensor_elements(call->out[0]);
  for (int64_t row = 0; row < rows; row += block, x += block * width) {
    float *sums = nntc_floats(call->out[0]) + result_start(&r, row);
    if (!keeps_columns) {
      *sums += (float)kernels->sum(x, width);
    } else if (is_one_block) {
      kernels->column_sums(sums, x, block, width);
    } else {
      for (int64_t i = 0; i < block; i++) kernels->add(sums, sums, x + i * width, width, false);
    }
  }
}

static void sum_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  dx[0] = nntc_broadcast_to(g, dy[0], nntc_shape_of(g, op->in[0]));
}

static const nntc_op_type sum = {
    .name = "sum",
    .batch = {reduction_batch},
    .params_size = sizeof(nntc_shape),
    .infer = nntc_infer_from_params,
    .gradient = sum_gradient,
    .run = sum_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
};

nntc_value nntc_sum_to(nntc_graph *g, nntc_value x, nntc_shape shape) {
  const nntc_shape full = nntc_shape_of(g, x);
  if (!nntc_shape_broadcasts_to(&shape, &full)) {
    return NNTC_GRAPH_FAIL(g, "cannot sum the shape %s to %s", nntc_shape_format(&full).text,
                           nntc_shape_format(&shape).text);
  }
  const nntc_shape padded = nntc_shape_with_rank(&shape, full.rank);
  if (!nntc_shape_equal(&padded, &full)) x = NNTC_EMIT(g, &sum, .in = {x}, .params = &padded);
  return nntc_reshape(g, x, shape);
}

static double combine_integers(nntc_reducer reducer, double total, double x) {
  if (reducer == NNTC_SUM) return nntc_wrap_int32((int64_t)(total + x));
  return (reducer == NNTC_MAX ? x > total : x < total) ? x : total;
}

/* It combines a row of floats into one result, or into one for each column if `step` is 1. A NaN propagates, as in
 * PyTorch. */
static void combine_floats(const nntc_kernels *kernels, bool is_max, float *y, int64_t step, const float *x,
                           int64_t width) {
  enum { LONG_ROW = 64 };
  if (!step && width >= LONG_ROW && !isnan(*y) && kernels->all_within(x, width, FLT_MAX)) {
    float low = *y, high = *y;
    kernels->update_min_max(&low, &high, false, x, width);
    *y = is_max ? high : low;
    return;
  }
  for (int64_t i = 0; i < width; i++, y += step) {
    if (isnan(x[i]) || (is_max ? x[i] > *y : x[i] < *y)) *y = x[i];
  }
}

static void reduce_run(const nntc_call *call) {
  const nntc_reducer reducer = ((const nntc_reduce_params *)call->params)->reducer;
  const nntc_tensor *x = call->in[0], *y = call->out[0];
  const double lowest = y->dtype == &nntc_dtype_bool ? 0 : -INFINITY;
  const double identities[] = {[NNTC_SUM] = 0, [NNTC_MIN] = INFINITY, [NNTC_MAX] = lowest};
  for (int64_t i = 0, count = nntc_tensor_elements(y); i < count; i++) {
    nntc_store_number(y->dtype, y->data, i, identities[reducer]);
  }
  const reduction r = reduction_of(call);
  const int64_t width = nntc_shape_last(&r.full), step = nntc_shape_last(&r.small) > 1;
  for (int64_t row = 0, rows = nntc_tensor_elements(x) / width; row < rows; row++) {
    if (x->dtype == &nntc_dtype_fp32) {
      combine_floats(call->device->kernels, reducer == NNTC_MAX, nntc_floats(y) + result_start(&r, row), step,
                     nntc_floats(x) + row * width, width);
      continue;
    }
    for (int64_t i = 0, at = result_start(&r, row); i < width; i++, at += step) {
      const double element = nntc_load_number(x->dtype, x->data, row * width + i);
      nntc_store_number(y->dtype, y->data, at,
                        combine_integers(reducer, nntc_load_number(y->dtype, y->data, at), element));
    }
  }
}

/* Equal extremes share the gradient evenly, as in torch.amax. */
static void extreme_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  const nntc_value is_extreme = nntc_cast(g, nntc_compare(g, NNTC_EQUAL, op->in[0], op->out[0]), &nntc_dtype_fp32);
  const nntc_value ties = nntc_sum_to(g, is_extreme, nntc_shape_of(g, op->out[0]));
  dx[0] = nntc_binary(g, NNTC_MUL_NO_NAN, is_extreme, nntc_binary(g, NNTC_DIV, dy[0], ties));
}

static const nntc_op_type reduce = {
    .name = "reduce",
    .dtypes = {NNTC_TAKES_PLAIN},
    .batch = {reduction_batch},
    .params_size = sizeof(nntc_reduce_params),
    .infer = nntc_infer_stated_shape,
    .gradient = extreme_gradient,
    .run = reduce_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
};

nntc_value nntc_reduce_axes(nntc_graph *g, nntc_reducer reducer, nntc_value x, unsigned axes) {
  if (g->status != NNTC_OK) return 0;
  const nntc_tensor from = *nntc_tensor_of(g, x);
  if (axes >> from.shape.rank) {
    return NNTC_GRAPH_FAIL(g, "the shape %s lacks an axis that is to be reduced", nntc_shape_format(&from.shape).text);
  }
  nntc_reduce_params params = {from.shape, reducer};
  for (int axis = 0; axis < from.shape.rank; axis++) {
    if (axes & NNTC_AXIS(axis)) params.result.dims[axis] = 1;
  }
  const int64_t count = nntc_tensor_elements(&from) / nntc_shape_elements(&params.result);
  const bool adds = reducer == NNTC_SUM || reducer == NNTC_MEAN;
  if (adds && from.dtype == &nntc_dtype_fp32) {
    return nntc_scale(g, nntc_sum_to(g, x, params.result), reducer == NNTC_MEAN ? 1 / (float)count : 1);
  }
  if (reducer == NNTC_MEAN || (adds && from.dtype != &nntc_dtype_int32)) {
    return NNTC_GRAPH_FAIL(g, "cannot take the %s of %s; cast it first", reducer == NNTC_MEAN ? "mean" : "sum",
                           from.dtype->name);
  }
  return count == 1 ? x : NNTC_EMIT(g, &reduce, .in = {x}, .params = &params);
}

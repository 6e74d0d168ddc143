#include "graph/ops/lengths.h"

#include <inttypes.h>
#include <math.h>

static nntc_status require_lengths_check(const nntc_call *call) {
  const int64_t steps = *(const int64_t *)call->params;
  const float *lengths = call->in[0]->data;
  for (int64_t i = 0; i < call->in[0]->shape.dims[0]; i++) {
    if (lengths[i] >= 0 && lengths[i] <= (double)steps && lengths[i] == floorf(lengths[i])) continue;
    return NNTC_FAIL(NNTC_BAD_DATA, "a sample has the length %g, but lengths are whole numbers from 0 to %" PRId64,
                     lengths[i], steps);
  }
  return NNTC_OK;
}

static const nntc_op_type require_lengths = {
    .name = "require_lengths",
    .params_size = sizeof(int64_t),
    .check = require_lengths_check,
    .integer = {.reads_indices = true},
    .batch = {nntc_batch_unaffected},
};

nntc_value nntc_checked_lengths(nntc_graph *g, nntc_value lengths, int64_t steps) {
  nntc_emit_op(g, (nntc_op){&require_lengths, {lengths}, .params = &steps});
  return nntc_cast(g, lengths, &nntc_dtype_int32);
}

static nntc_shape along(int axis, int64_t steps) {
  nntc_shape shape = NNTC_SHAPE(1, 1, 1, 1);
  shape.dims[axis] = steps;
  return shape;
}

nntc_value nntc_lengths_before_padding(nntc_graph *g, nntc_value x, int axis, float padding_value) {
  const nntc_tensor from = *nntc_tensor_of(g, x);
  const unsigned other_axes = (NNTC_AXIS(1) | NNTC_AXIS(2) | NNTC_AXIS(3)) & ~NNTC_AXIS(axis);
  const nntc_value padding = nntc_cast(g, nntc_scalar(g, padding_value), from.dtype);
  const nntc_value differs = nntc_cast(g, nntc_compare(g, NNTC_NOT_EQUAL, x, padding), &nntc_dtype_fp32);
  const nntc_value counts = nntc_reduce_axes(g, NNTC_SUM, differs, other_axes);
  const nntc_value is_step = nntc_binary(g, NNTC_MINIMUM, counts, nntc_scalar(g, 1));
  const nntc_value ends = nntc_arange(g, along(axis, from.shape.dims[axis]), 1, 1);
  return nntc_reduce_axes(g, NNTC_MAX, nntc_multiply(g, is_step, ends), NNTC_AXIS(axis));
}

nntc_value nntc_step_mask(nntc_graph *g, nntc_value lengths, int axis, int64_t steps) {
  return nntc_compare(g, NNTC_LESS, nntc_arange_int32(g, along(axis, steps), 0, 1), lengths);
}

nntc_value nntc_fill_padding(nntc_graph *g, nntc_value x, nntc_value lengths, int axis, float value) {
  const nntc_value mask = nntc_step_mask(g, lengths, axis, nntc_shape_of(g, x).dims[axis]);
  return nntc_where(g, mask, x, nntc_scalar(g, value));
}

nntc_value nntc_reduce_steps(nntc_graph *g, nntc_reducer reducer, nntc_value x, unsigned axes, nntc_value lengths,
                             int axis) {
  if (reducer == NNTC_MAX || reducer == NNTC_MIN) {
    const nntc_value filled = nntc_fill_padding(g, x, lengths, axis, reducer == NNTC_MAX ? -INFINITY : INFINITY);
    return nntc_fill_padding(g, nntc_reduce_axes(g, reducer, filled, axes), lengths, axis, 0);
  }
  const nntc_value sums = nntc_reduce_axes(g, NNTC_SUM, nntc_fill_padding(g, x, lengths, axis, 0), NNTC_AXIS(axis));
  const nntc_value reduced = nntc_reduce_axes(g, reducer, sums, axes);
  if (reducer == NNTC_SUM) return reduced;
  const nntc_value counts = nntc_cast(g, lengths, &nntc_dtype_fp32);
  return nntc_binary(g, NNTC_DIV, reduced, nntc_binary(g, NNTC_MAXIMUM, counts, nntc_scalar(g, 1)));
}

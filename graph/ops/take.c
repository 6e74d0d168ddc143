/* Picking indices of one axis, which a formula or a tensor gives, and scattering to them. Each is the other's
 * gradient. */
#include <string.h>

#include "graph/ops/along_axis.h"
#include "graph/ops/params.h"

enum { X, INDICES };

int64_t nntc_index_map_at(const nntc_index_map *map, int64_t i, int64_t length) {
  const int64_t index =
      map->first + (map->period ? i % map->period * map->step + i / map->period * map->period_step : i * map->step);
  if (index >= 0 && index < length) return index;
  if (map->outside == NNTC_PAD_ZEROS) return -1;
  if (map->outside == NNTC_PAD_EDGE || length == 1) return nntc_clamp(index, 0, length - 1);
  const int64_t cycle = map->outside == NNTC_PAD_WRAP ? length : 2 * (length - 1);
  const int64_t phase = (index % cycle + cycle) % cycle;
  return phase < length ? phase : cycle - phase;
}

/* Rows are `to_row` and `from_row` bytes apart. A constant size makes the copy of one float a single move. */
static void copy_rows(char *to, int64_t to_row, const char *from, int64_t from_row, int64_t rows, size_t bytes) {
  for (int64_t row = 0; row < rows; row++, to += to_row, from += from_row) {
    if (bytes == sizeof(float)) {
      memcpy(to, from, sizeof(float));
    } else {
      memcpy(to, from, bytes);
    }
  }
}

static void add_rows(const nntc_axis_block *b, float *y, const float *x) {
  for (int64_t row = 0; row < b->rows; row++, y += b->y_row, x += b->x_row) {
    for (int64_t column = 0; column < b->columns; column++) y[column] += x[column];
  }
}

static void take_block(const nntc_call *call, const nntc_axis_block *b) {
  const nntc_take_params *p = call->params;
  const int32_t *indices = call->in[INDICES]->data;
  const int64_t bytes = (int64_t)call->out[0]->dtype->block_bytes;
  const bool gathers = p->direction == NNTC_GATHERS;
  for (int64_t i = 0; i < (gathers ? b->y_size : b->x_size); i++) {
    const int64_t index = indices ? indices[i] : nntc_index_map_at(&p->map, i, gathers ? b->x_size : b->y_size);
    if (index < 0) continue;
    const char *x = (const char *)b->x + (gathers ? index : i) * b->step * bytes;
    char *y = (char *)b->y + (gathers ? i : index) * b->step * bytes;
    if (p->direction == NNTC_SCATTERS_SUMS) {
      add_rows(b, (void *)y, (const void *)x);
    } else {
      copy_rows(y, b->y_row * bytes, x, b->x_row * bytes, b->rows, (size_t)(b->columns * bytes));
    }
  }
}

static void take_run(const nntc_call *call) {
  const nntc_take_params *p = call->params;
  if (p->leaves_zeros) memset(call->out[0]->data, 0, nntc_tensor_bytes(call->out[0]));
  nntc_run_along_axis(call, p->along.axis, take_block);
}

static void take_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  nntc_take_params back = *(const nntc_take_params *)op->params;
  back.along.size = nntc_shape_of(g, op->in[X]).dims[back.along.axis];
  back.direction = back.direction == NNTC_GATHERS ? NNTC_SCATTERS_SUMS : NNTC_GATHERS;
  back.leaves_zeros = true;
  dx[X] = NNTC_EMIT(g, op->type, .in = {dy[0], op->in[INDICES]}, .params = &back);
}

/* Each sample may pick from a tensor that all of them share. */
static bool take_batch(nntc_batch_query *q) {
  const nntc_take_params *p = q->call->params;
  if (!nntc_holds_batch(q->in[INDICES])) return nntc_batch_along_axis(q);
  q->out[0] = nntc_batch_on_axis(p->along.axis, q->in[INDICES].repeat);
  return p->direction == NNTC_GATHERS && !nntc_holds_batch(q->in[X]);
}

/* Zero is not always the code 0, so an op that writes zeros moves floats. */
static nntc_integer_rule take_integer_rule(const void *params) {
  const nntc_take_params *p = params;
  if (p->has_indices) return (nntc_integer_rule){NNTC_NO_INTEGER_KERNEL};
  return (nntc_integer_rule){NNTC_INTEGER_MOVE, NNTC_RANGE_OF_INPUT, .takes_codes = !p->leaves_zeros};
}

static const nntc_op_type take = {
    .name = "take",
    .params_size = sizeof(nntc_take_params),
    .dtypes = {NNTC_TAKES_ANY, NNTC_TAKES_INT32},
    .batch = {take_batch},
    .infer = nntc_infer_resized_axis,
    .gradient = take_gradient,
    .run = take_run,
    .integer_for = take_integer_rule,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
};

nntc_value nntc_take_by_map(nntc_graph *g, nntc_value x, int axis, int64_t size, nntc_index_map map) {
  if (!nntc_require_axis(g, x, axis)) return 0;
  const int64_t length = nntc_shape_of(g, x).dims[axis], last = map.period ? 0 : map.first + (size - 1) * map.step;
  const bool is_inside = !map.period && nntc_min(map.first, last) >= 0 && nntc_max(map.first, last) < length;
  if (is_inside && (map.step == 1 || size == 1)) return nntc_slice(g, x, axis, map.first, size);
  const bool leaves_zeros = map.outside == NNTC_PAD_ZEROS && !is_inside;
  return NNTC_EMIT(g, &take, .in = {x}, .params = &(nntc_take_params){{axis, size}, map, .leaves_zeros = leaves_zeros});
}

static nntc_value flattened(nntc_graph *g, nntc_value x) {
  return nntc_reshape(g, x, NNTC_SHAPE(nntc_tensor_elements(nntc_tensor_of(g, x))));
}

nntc_value nntc_take(nntc_graph *g, nntc_value x, nntc_value indices, int axis) {
  if (!nntc_require_axis(g, x, axis)) return 0;
  indices = flattened(g, nntc_wrapped_indices(g, indices, nntc_shape_of(g, x).dims[axis]));
  const nntc_take_params params = {{axis, nntc_shape_of(g, indices).dims[0]}, .has_indices = true};
  return NNTC_EMIT(g, &take, .in = {x, indices}, .params = &params);
}

nntc_value nntc_scatter(nntc_graph *g, nntc_value x, nntc_value indices, int axis, int64_t size, bool sums) {
  if (!nntc_require_axis(g, x, axis)) return 0;
  const nntc_tensor from = *nntc_tensor_of(g, x);
  if (from.shape.dims[axis] != nntc_tensor_elements(nntc_tensor_of(g, indices))) {
    return NNTC_GRAPH_FAIL(g, "axis %d of the shape %s does not have one entry for each index", axis,
                           nntc_shape_format(&from.shape).text);
  }
  if (sums && from.dtype != &nntc_dtype_fp32) return NNTC_GRAPH_FAIL(g, "cannot scatter sums of %s", from.dtype->name);
  const nntc_take_params params = {
      {axis, size}, .direction = sums ? NNTC_SCATTERS_SUMS : NNTC_SCATTERS, .has_indices = true, .leaves_zeros = true};
  return NNTC_EMIT(g, &take, .in = {x, flattened(g, nntc_wrapped_indices(g, indices, size))}, .params = &params);
}

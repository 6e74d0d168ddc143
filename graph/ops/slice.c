/* Taking a range of an axis out of a tensor, and putting one in. Each is the other's gradient. */
#include <inttypes.h>
#include <string.h>

#include "graph/ops/params.h"

enum { PART, REST };

/* The two tensors as rows in memory, of which the part's lie inside the whole's. */
typedef struct {
  const nntc_call *call;
  char *whole, *part;
  int64_t whole_row, part_row; /* Row sizes are in bytes, so that any dtype can be copied. */
} part_job;

static void split_part(const nntc_call *call, const nntc_tensor *whole, const nntc_tensor *part, nntc_range_fn *run) {
  const nntc_part_params *p = call->params;
  const int64_t stride =
      nntc_layout_stride(&whole->shape, call->out[0]->layout, p->axis) * (int64_t)part->dtype->block_bytes;
  const part_job job = {call, (char *)whole->data + p->begin * stride, part->data, whole->shape.dims[p->axis] * stride,
                        part->shape.dims[p->axis] * stride};
  nntc_threads_split(call->device->threads, (int64_t)nntc_tensor_bytes(part) / job.part_row, job.part_row / 2 + 1, run,
                     &job);
}

static nntc_status resize_axis(const nntc_call *call, nntc_tensor *out) {
  const nntc_part_params *p = call->params;
  out[0].shape.dims[p->axis] = p->size;
  out[0].dtype = call->in[0]->dtype;
  return NNTC_OK;
}

static bool part_batch(nntc_batch_query *q) {
  return nntc_batch_across(q, ((const nntc_part_params *)q->call->params)->axis);
}

static void place_rows(const void *context, int64_t begin, int64_t end) {
  const part_job *job = context;
  for (int64_t row = begin; row < end; row++) {
    void *to = job->whole + row * job->whole_row;
    const void *from = job->part + row * job->part_row;
    if (((const nntc_part_params *)job->call->params)->adds) {
      job->call->device->kernels->add(to, to, from, job->part_row / (int64_t)sizeof(float), false);
    } else {
      memcpy(to, from, (size_t)job->part_row);
    }
  }
}

static void place_run(const nntc_call *call) {
  const nntc_tensor *whole = call->out[0], *rest = call->in[REST];
  if (rest->data && rest->data != whole->data) memcpy(whole->data, rest->data, nntc_tensor_bytes(whole));
  if (!rest->data) memset(whole->data, 0, nntc_tensor_bytes(whole));
  split_part(call, whole, call->in[PART], place_rows);
}

static void place_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  const nntc_part_params *p = op->params;
  dx[PART] = nntc_slice(g, dy[0], p->axis, p->begin, nntc_shape_of(g, op->in[PART]).dims[p->axis]);
  dx[REST] = dy[0];
}

static const nntc_op_type place = {
    .name = "place",
    .integer = {NNTC_INTEGER_CONCAT},
    .params_size = sizeof(nntc_part_params),
    .infer = resize_axis,
    .gradient = place_gradient,
    .run = place_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .in_place = NNTC_OPERAND(REST),
    .dtypes = {NNTC_TAKES_ANY, NNTC_TAKES_ANY},
    .batch = {part_batch},
};

nntc_value nntc_concat(nntc_graph *g, const nntc_value *parts, size_t count, int axis) {
  if (!count) return NNTC_GRAPH_FAIL(g, "there is nothing to concatenate");
  if (!nntc_require_axis(g, parts[0], axis)) return 0;
  const nntc_shape first = nntc_shape_of(g, parts[0]);
  const nntc_dtype *dtype = nntc_tensor_of(g, parts[0])->dtype;
  nntc_part_params part = {.axis = axis};
  for (size_t i = 0; i < count; i++) {
    const nntc_dtype *other = nntc_tensor_of(g, parts[i])->dtype;
    if (other != dtype) {
      return NNTC_GRAPH_FAIL(g, "the dtypes %s and %s differ; cast one of them", dtype->name, other->name);
    }
    nntc_shape shape = nntc_shape_of(g, parts[i]);
    part.size += shape.dims[axis];
    shape.dims[axis] = first.dims[axis];
    if (nntc_shape_equal(&shape, &first)) continue;
    return NNTC_GRAPH_FAIL(g, "the shapes %s and %s may differ only along axis %d", nntc_shape_format(&first).text,
                           nntc_shape_format(&nntc_tensor_of(g, parts[i])->shape).text, axis);
  }
  if (count == 1) return parts[0];
  nntc_value whole = 0;
  for (size_t i = 0; i < count; i++) {
    whole = NNTC_EMIT(g, &place, .in = {parts[i], whole}, .params = &part);
    part.begin += nntc_shape_of(g, parts[i]).dims[axis];
  }
  return whole;
}

nntc_value nntc_add_if_padded_slice(nntc_graph *g, nntc_value whole, nntc_value padded) {
  const nntc_op *last = g->ops.count ? &g->ops.items[g->ops.count - 1] : NULL;
  if (!last || last->type != &place || last->out[0] != padded || last->in[REST]) return 0;
  nntc_part_params part = *(const nntc_part_params *)last->params;
  part.adds = true;
  return NNTC_EMIT(g, &place, .in = {last->in[PART], whole}, .params = &part);
}

static void slice_rows(const void *context, int64_t begin, int64_t end) {
  const part_job *job = context;
  for (int64_t row = begin; row < end; row++) {
    memcpy(job->part + row * job->part_row, job->whole + row * job->whole_row, (size_t)job->part_row);
  }
}

static void slice_run(const nntc_call *call) { split_part(call, call->in[0], call->out[0], slice_rows); }

static void slice_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  nntc_part_params part = *(const nntc_part_params *)op->params;
  part.size = nntc_shape_of(g, op->in[0]).dims[part.axis];
  dx[0] = NNTC_EMIT(g, &place, .in = {dy[0]}, .params = &part);
}

static const nntc_op_type slice = {
    .name = "slice",
    .integer = {NNTC_INTEGER_MOVE, NNTC_RANGE_OF_INPUT, .takes_codes = true},
    .params_size = sizeof(nntc_part_params),
    .infer = resize_axis,
    .gradient = slice_gradient,
    .run = slice_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .dtypes = {NNTC_TAKES_ANY},
    .batch = {part_batch},
};

nntc_value nntc_slice(nntc_graph *g, nntc_value x, int axis, int64_t begin, int64_t size) {
  if (!nntc_require_axis(g, x, axis)) return 0;
  const int64_t length = nntc_shape_of(g, x).dims[axis];
  if (begin < 0 || size > length - begin) {
    return NNTC_GRAPH_FAIL(g, "%" PRId64 " elements from index %" PRId64 " do not fit an axis of size %" PRId64, size,
                           begin, length);
  }
  if (size == length) return x;
  return NNTC_EMIT(g, &slice, .in = {x}, .params = &(nntc_part_params){axis, begin, size});
}

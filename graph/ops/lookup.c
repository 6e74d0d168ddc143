/* Picking by index. Indices are floats, cut toward zero, and a check op stops the step before a bad one is used. */
#include <inttypes.h>
#include <string.h>

#include "graph/ops/ops.h"
#include "tensor/quant/groups.h"

enum { INDICES, SOURCE };

static nntc_status check_indices(const nntc_call *call) {
  const int64_t limit = *(const int64_t *)call->params;
  const float *indices = call->in[INDICES]->data;
  for (int64_t i = 0, count = nntc_tensor_elements(call->in[INDICES]); i < count; i++) {
    if (indices[i] >= 0 && (double)indices[i] < (double)limit) continue;
    return NNTC_FAIL(NNTC_BAD_DATA, "the index %.9g is out of range: it must be from 0 to %" PRId64, indices[i],
                     limit - 1);
  }
  return NNTC_OK;
}

static const nntc_op_type require_indices = {
    .name = "require_indices",
    .params_size = sizeof(int64_t),
    .check = check_indices,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .batch = {nntc_batch_unaffected},
};

static void guard(nntc_graph *g, nntc_value indices, int64_t limit) {
  nntc_emit_op(g, (nntc_op){&require_indices, {indices}, .params = &limit});
}

static void scatter_rows_run(const nntc_call *call) {
  const int64_t width = nntc_shape_last(&call->out[0]->shape);
  memset(call->out[0]->data, 0, nntc_tensor_bytes(call->out[0]));
  for (int64_t i = 0, count = nntc_tensor_elements(call->in[INDICES]); i < count; i++) {
    float *row = nntc_floats(call->out[0]) + (int64_t)nntc_floats(call->in[INDICES])[i] * width;
    call->device->kernels->add(row, row, nntc_floats(call->in[SOURCE]) + i * width, width, false);
  }
}

static const nntc_op_type scatter_rows = {.name = "embedding_gradient",
                                          .params_size = sizeof(nntc_shape),
                                          .infer = nntc_infer_from_params,
                                          .run = scatter_rows_run};

nntc_sparse_rows nntc_sparse_form(const nntc_graph *g, nntc_value gradient) {
  for (size_t i = g->ops.count; i--;) {
    const nntc_op *op = &g->ops.items[i];
    if (op->out[0] == gradient && op->type == &scatter_rows) return (nntc_sparse_rows){op->in[INDICES], op->in[SOURCE]};
  }
  return (nntc_sparse_rows){0};
}

static nntc_status embed_infer(const nntc_call *call, nntc_raw_tensor *out) {
  const nntc_shape *indices = &call->in[INDICES]->shape;
  out[0].shape = NNTC_SHAPE(indices->dims[0], 1, nntc_shape_last(indices), call->in[SOURCE]->shape.dims[1]);
  return NNTC_OK;
}

static void embed_rows(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const int64_t width = call->in[SOURCE]->shape.dims[1];
  for (int64_t i = begin; i < end; i++) {
    nntc_tensor_decode(call->in[SOURCE], (int64_t)nntc_floats(call->in[INDICES])[i] * width, width,
                       nntc_floats(call->out[0]) + i * width);
  }
}

static void embed_run(const nntc_call *call) { nntc_split_rows(call, 2, embed_rows); }

static void embed_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  const nntc_shape table = nntc_shape_of(g, op->in[SOURCE]);
  dx[SOURCE] = NNTC_EMIT(g, &scatter_rows, .in = {op->in[INDICES], dy[0]}, .params = &table);
}

static const nntc_op_type embed = {
    .name = "embedding",
    .infer = embed_infer,
    .gradient = embed_gradient,
    .run = embed_run,
    .integer.reads_indices = true,
    .dtypes = {[SOURCE] = NNTC_TAKES_WEIGHT},
    .batch = {nntc_batch_first_axis, .shared = NNTC_OPERAND(SOURCE)},
};

nntc_value nntc_embed(nntc_graph *g, nntc_value indices, nntc_value table) {
  guard(g, indices, nntc_shape_of(g, table).dims[0]);
  return NNTC_EMIT(g, &embed, .in = {indices, table});
}

typedef struct {
  nntc_shape result;
  int axis;
  bool scatters;
} gather_params;

static void gather_run(const nntc_call *call) {
  const gather_params *p = call->params;
  const nntc_shape *picked = &call->in[INDICES]->shape, *data = p->scatters ? &p->result : &call->in[SOURCE]->shape;
  const int64_t step = nntc_shape_product(picked, p->axis + 1, picked->rank), block = picked->dims[p->axis] * step;
  const float *indices = call->in[INDICES]->data, *x = call->in[SOURCE]->data;
  float *y = call->out[0]->data;
  if (p->scatters) memset(y, 0, nntc_tensor_bytes(call->out[0]));
  for (int64_t i = 0, count = nntc_shape_elements(picked); i < count; i++) {
    const int64_t at = (i / block * data->dims[p->axis] + (int64_t)indices[i]) * step + i % step;
    if (p->scatters) {
      y[at] += x[i];
    } else {
      y[i] = x[at];
    }
  }
}

static void gather_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  const gather_params back = {nntc_shape_of(g, op->in[SOURCE]), ((const gather_params *)op->params)->axis, true};
  dx[SOURCE] = NNTC_EMIT(g, op->type, .in = {op->in[INDICES], dy[0]}, .params = &back);
}

static bool gather_batch(nntc_batch_query *q) {
  return nntc_batch_across(q, ((const gather_params *)q->call->params)->axis);
}

static const nntc_op_type gather = {
    .name = "gather",
    .params_size = sizeof(gather_params),
    .infer = nntc_infer_from_params,
    .gradient = gather_gradient,
    .run = gather_run,
    .integer.reads_indices = true,
    .batch = {gather_batch},
};

nntc_value nntc_gather(nntc_graph *g, nntc_value x, nntc_value indices, int axis) {
  gather_params params = {nntc_shape_of(g, x), axis};
  guard(g, indices, params.result.dims[axis]);
  params.result.dims[axis] = nntc_shape_of(g, indices).dims[axis];
  return NNTC_EMIT(g, &gather, .in = {nntc_broadcast_to(g, indices, params.result), x}, .params = &params);
}

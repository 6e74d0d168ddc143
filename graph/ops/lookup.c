/* Picking by index. A check op stops the step before a bad index is used. */
#include <inttypes.h>
#include <string.h>

#include "base/random.h"
#include "graph/ops/memory_ops.h"
#include "graph/ops/params.h"
#include "tensor/quant/groups.h"

enum { INDICES, SOURCE };

static nntc_status refuse_index(double index, nntc_range valid) {
  return NNTC_FAIL(NNTC_BAD_DATA, "the index %.10g is out of range: it must be from %" PRId64 " to %" PRId64, index,
                   valid.begin, valid.end - 1);
}

static nntc_status check_indices(const nntc_call *call) {
  const nntc_range valid = *(const nntc_range *)call->params;
  const int64_t limit = valid.end, count = nntc_tensor_elements(call->in[INDICES]);
  if (call->in[INDICES]->dtype == &nntc_dtype_int32) {
    const int32_t *indices = call->in[INDICES]->data;
    uint32_t largest = 0; /* This loop vectorizes. A negative index is large as an unsigned one. */
    for (int64_t i = 0; i < count; i++) largest = (uint32_t)indices[i] > largest ? (uint32_t)indices[i] : largest;
    for (int64_t i = 0; largest >= nntc_min(limit, INT32_MAX) && i < count; i++) {
      if (indices[i] < valid.begin || indices[i] >= limit) return refuse_index(indices[i], valid);
    }
    return NNTC_OK;
  }
  const float *indices = call->in[INDICES]->data;
  for (int64_t i = 0; i < count; i++) {
    if (!(indices[i] >= (double)valid.begin && indices[i] < (double)limit)) return refuse_index(indices[i], valid);
    if (indices[i] < NNTC_FIRST_INEXACT_FLOAT) continue;
    return NNTC_FAIL(NNTC_BAD_DATA, "the index %.10g may have been rounded, since it has been a float", indices[i]);
  }
  return NNTC_OK;
}

static const nntc_op_type require_indices = {
    .name = "require_indices",
    .params_size = sizeof(nntc_range),
    .dtypes = {NNTC_TAKES_NUMBER},
    .check = check_indices,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .batch = {nntc_batch_unaffected},
};

/* Floats are checked before the cast, which would hide a NaN or a negative fraction. */
static nntc_value checked_indices(nntc_graph *g, nntc_value indices, int64_t limit) {
  nntc_emit_op(g, (nntc_op){&require_indices, {indices}, .params = &(nntc_range){0, limit}});
  return nntc_cast(g, indices, &nntc_dtype_int32);
}

nntc_value nntc_wrapped_indices(nntc_graph *g, nntc_value indices, int64_t length) {
  if (length > INT32_MAX) return NNTC_GRAPH_FAIL(g, "an axis of size %" PRId64 " is too long to index", length);
  nntc_emit_op(g, (nntc_op){&require_indices, {indices}, .params = &(nntc_range){-length, length}});
  const nntc_value modulus = nntc_arange_int32(g, (nntc_shape){0}, (int32_t)length, 0);
  return nntc_binary(g, NNTC_FLOOR_MOD, nntc_cast(g, indices, &nntc_dtype_int32), modulus);
}

static void scatter_rows_run(const nntc_call *call) {
  const int64_t width = nntc_shape_last(&call->out[0]->shape);
  const int32_t *indices = call->in[INDICES]->data;
  memset(call->out[0]->data, 0, nntc_tensor_bytes(call->out[0]));
  for (int64_t i = 0, count = nntc_tensor_elements(call->in[INDICES]); i < count; i++) {
    float *row = nntc_floats(call->out[0]) + indices[i] * width;
    call->device->kernels->add(row, row, nntc_floats(call->in[SOURCE]) + i * width, width, false);
  }
}

static const nntc_op_type scatter_rows = {.name = "embedding_gradient",
                                          .dtypes = {NNTC_TAKES_INT32},
                                          .params_size = sizeof(nntc_shape),
                                          .infer = nntc_infer_from_params,
                                          .run = scatter_rows_run};

nntc_sparse_rows nntc_sparse_gradient(const nntc_graph *g, nntc_value gradient) {
  for (size_t i = g->ops.count; i--;) {
    const nntc_op *op = &g->ops.items[i];
    if (op->out[0] == gradient && op->type == &scatter_rows) return (nntc_sparse_rows){op->in[INDICES], op->in[SOURCE]};
  }
  return (nntc_sparse_rows){0};
}

/* The gradient of a table that is looked up several times is a chain of sums, each with one more lookup's. */
nntc_sparse_rows nntc_join_sparse_gradients(nntc_graph *g, nntc_value gradient) {
  const int64_t width = nntc_shape_last(&nntc_tensor_of(g, gradient)->shape);
  nntc_value_list indices = {0}, rows = {0};
  while (gradient && g->status == NNTC_OK) {
    const nntc_op *op = nntc_producer_of(g, gradient);
    const bool is_sum = op && strcmp(op->type->name, "add") == 0;
    const nntc_sparse_rows part = nntc_sparse_gradient(g, is_sum ? op->in[1] : gradient);
    if (!part.rows) return part;
    gradient = is_sum ? op->in[0] : 0;
    const int64_t count = nntc_tensor_elements(nntc_tensor_of(g, part.indices));
    const nntc_value flat_indices = nntc_reshape(g, part.indices, NNTC_SHAPE(count));
    const nntc_value flat_rows = nntc_reshape(g, part.rows, NNTC_SHAPE(count, width));
    nntc_graph_set_status(g, NNTC_APPEND(g->region, &indices, flat_indices));
    nntc_graph_set_status(g, NNTC_APPEND(g->region, &rows, flat_rows));
  }
  if (g->status != NNTC_OK) return (nntc_sparse_rows){0};
  const nntc_value all_indices = nntc_concat(g, indices.items, indices.count, 0);
  return (nntc_sparse_rows){all_indices, nntc_concat(g, rows.items, rows.count, 0)};
}

typedef struct {
  int64_t count, micro_batches; /* The indices are counted in one micro-batch. */
} coalesce_params;

static nntc_status coalesce_infer(const nntc_call *call, nntc_tensor *out) {
  const coalesce_params *p = call->params;
  out[0].shape = NNTC_SHAPE(p->count * p->micro_batches);
  out[0].dtype = &nntc_dtype_int32;
  out[1] = nntc_float_tensor(NNTC_SHAPE(p->count * p->micro_batches, nntc_shape_last(&call->in[SOURCE]->shape)));
  return NNTC_OK;
}

/* The scratch is a hash table of places in the output, which is at most half full. */
static size_t coalesce_scratch(const nntc_call *call) {
  return 2 * (size_t)nntc_tensor_elements(call->out[0]) * sizeof(int64_t);
}

static void coalesce_run(const nntc_call *call) {
  const int64_t count = nntc_tensor_elements(call->in[INDICES]), width = nntc_shape_last(&call->out[1]->shape);
  const float share = (float)((double)((const coalesce_params *)call->params)->count / (double)count);
  const int32_t *indices = call->in[INDICES]->data;
  int32_t *distinct = call->out[0]->data;
  int64_t *places = call->scratch, found = 0;
  memset(places, 0xff, coalesce_scratch(call));
  memset(distinct, 0xff, nntc_tensor_bytes(call->out[0]));
  memset(call->out[1]->data, 0, nntc_tensor_bytes(call->out[1]));
  for (int64_t i = 0; i < count; i++) {
    int64_t slot = (int64_t)(nntc_random_bits(0, (uint64_t)indices[i]) % (uint64_t)(2 * count));
    while (places[slot] >= 0 && distinct[places[slot]] != indices[i]) slot = (slot + 1) % (2 * count);
    if (places[slot] < 0) places[slot] = found++;
    distinct[places[slot]] = indices[i];
    float *sum = nntc_floats(call->out[1]) + places[slot] * width;
    const float *row = nntc_floats(call->in[SOURCE]) + i * width;
    for (int64_t at = 0; at < width; at++) sum[at] += share * row[at];
  }
}

const nntc_op_type nntc_op_coalesce_rows = {.name = "coalesce_rows",
                                            .dtypes = {NNTC_TAKES_INT32},
                                            .params_size = sizeof(coalesce_params),
                                            .infer = coalesce_infer,
                                            .scratch_bytes = coalesce_scratch,
                                            .run = coalesce_run};

nntc_sparse_rows nntc_coalesce_rows(nntc_graph *g, nntc_sparse_rows joined) {
  const coalesce_params params = {nntc_tensor_elements(nntc_tensor_of(g, joined.indices)),
                                  nntc_max(g->micro_batches, 1)};
  const nntc_op op =
      nntc_emit_op(g, (nntc_op){&nntc_op_coalesce_rows, {joined.indices, joined.rows}, .params = &params});
  return (nntc_sparse_rows){op.out[0], op.out[1]};
}

static nntc_status embed_infer(const nntc_call *call, nntc_tensor *out) {
  nntc_shape shape = call->in[INDICES]->shape;
  if (shape.rank == NNTC_MAX_RANK) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "an embedding adds an axis, so its indices have at most %d", NNTC_MAX_RANK - 1);
  }
  shape.dims[shape.rank++] = call->in[SOURCE]->shape.dims[1];
  out[0] = nntc_float_tensor(shape);
  return NNTC_OK;
}

static void embed_rows(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const int64_t width = call->in[SOURCE]->shape.dims[1];
  const int32_t *indices = call->in[INDICES]->data;
  for (int64_t i = begin; i < end; i++) {
    nntc_tensor_decode(call->in[SOURCE], indices[i] * width, width, nntc_floats(call->out[0]) + i * width);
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
    .dtypes = {[INDICES] = NNTC_TAKES_INT32, [SOURCE] = NNTC_TAKES_WEIGHT},
    .batch = {nntc_batch_elementwise, .shared = NNTC_OPERAND(SOURCE)},
};

nntc_value nntc_embed(nntc_graph *g, nntc_value indices, nntc_value table) {
  indices = checked_indices(g, indices, nntc_shape_of(g, table).dims[0]);
  return NNTC_EMIT(g, &embed, .in = {indices, table});
}

static void gather_run(const nntc_call *call) {
  const nntc_gather_params *p = call->params;
  const nntc_shape *picked = &call->in[INDICES]->shape, *data = p->scatters ? &p->result : &call->in[SOURCE]->shape;
  const int64_t step = nntc_shape_product(picked, p->axis + 1, picked->rank), block = picked->dims[p->axis] * step;
  const int32_t *indices = call->in[INDICES]->data;
  const float *x = call->in[SOURCE]->data;
  float *y = call->out[0]->data;
  if (p->scatters) memset(y, 0, nntc_tensor_bytes(call->out[0]));
  for (int64_t i = 0, count = nntc_shape_elements(picked); i < count; i++) {
    const int64_t at = (i / block * data->dims[p->axis] + indices[i]) * step + i % step;
    if (p->scatters) {
      y[at] += x[i];
    } else {
      memcpy(y + i, x + at, sizeof *y); /* It may be an int32. */
    }
  }
}

static nntc_status gather_infer(const nntc_call *call, nntc_tensor *out) {
  out[0].dtype = call->in[SOURCE]->dtype;
  return nntc_infer_from_params(call, out);
}

static void gather_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  const nntc_gather_params back = {nntc_shape_of(g, op->in[SOURCE]), ((const nntc_gather_params *)op->params)->axis,
                                   true};
  dx[SOURCE] = NNTC_EMIT(g, op->type, .in = {op->in[INDICES], dy[0]}, .params = &back);
}

static bool gather_batch(nntc_batch_query *q) {
  return nntc_batch_across(q, ((const nntc_gather_params *)q->call->params)->axis);
}

static const nntc_op_type gather = {
    .name = "gather",
    .params_size = sizeof(nntc_gather_params),
    .infer = gather_infer,
    .gradient = gather_gradient,
    .run = gather_run,
    .integer.reads_indices = true,
    .dtypes = {[INDICES] = NNTC_TAKES_INT32, [SOURCE] = NNTC_TAKES_NUMBER},
    .batch = {gather_batch},
};

nntc_value nntc_gather(nntc_graph *g, nntc_value x, nntc_value indices, int axis) {
  nntc_gather_params params = {nntc_shape_of(g, x), axis};
  indices = checked_indices(g, indices, params.result.dims[axis]);
  params.result.dims[axis] = nntc_shape_of(g, indices).dims[axis];
  return NNTC_EMIT(g, &gather, .in = {nntc_broadcast_to(g, indices, params.result), x}, .params = &params);
}

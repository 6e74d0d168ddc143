/* Passing between fp32 and other dtypes. */
#include "graph/ops/ops.h"
#include "graph/ops/strided.h"
#include "tensor/quant/groups.h"

static void decode_range(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  nntc_tensor_decode(call->in[0], begin, end - begin, nntc_floats(call->out[0]) + begin);
}

static void decode_run(const nntc_call *call) { nntc_split_elements(call, 2, decode_range); }

static const nntc_op_type decode = {
    .name = "decode",
    .run = decode_run,
    .dtypes = {NNTC_TAKES_WEIGHT},
    .batch = {nntc_batch_elementwise},
};

bool nntc_op_is_decode(const nntc_op *op) { return op->type == &decode; }

nntc_value nntc_decoded(nntc_graph *g, nntc_value weight) {
  return nntc_tensor_of(g, weight)->dtype == &nntc_dtype_fp32 ? weight : NNTC_EMIT(g, &decode, .in = {weight});
}

static void round_range(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const nntc_dtype *dtype = *(const nntc_dtype *const *)call->params;
  float bytes[NNTC_CHUNK_FLOATS];
  for (int64_t first = begin; first < end; first += NNTC_CHUNK_FLOATS) {
    const int64_t count = nntc_min(end - first, NNTC_CHUNK_FLOATS);
    nntc_dtype_write(dtype, bytes, 0, count, nntc_floats(call->in[0]) + first);
    nntc_dtype_read(dtype, bytes, 0, count, nntc_floats(call->out[0]) + first);
  }
}

static void round_run(const nntc_call *call) { nntc_split_elements(call, 8, round_range); }

static const nntc_op_type round_to = {
    .name = "round_to",
    .integer = {NNTC_INTEGER_TABLE},
    .params_size = sizeof(const void *),
    .gradient = nntc_identity_gradient,
    .run = round_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .in_place = NNTC_OPERAND(0),
    .batch = {nntc_batch_elementwise},
};

nntc_value nntc_round_to(nntc_graph *g, nntc_value x, const nntc_dtype *dtype) {
  return dtype == &nntc_dtype_fp32 ? x : NNTC_EMIT(g, &round_to, .in = {x}, .params = &dtype);
}

static void cast_range(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const nntc_tensor *x = call->in[0], *y = call->out[0];
  if (x->dtype == &nntc_dtype_int32 && y->dtype == &nntc_dtype_fp32) {
    const int32_t *integers = x->data;
    float *floats = y->data;
    for (int64_t i = begin; i < end; i++) floats[i] = (float)integers[i];
    return;
  }
  if (x->dtype == &nntc_dtype_fp32 && y->dtype == &nntc_dtype_int32 &&
      call->device->kernels->all_within(nntc_floats(x) + begin, end - begin, 0x1p30f)) {
    const float *floats = x->data;
    int32_t *integers = y->data;
    for (int64_t i = begin; i < end; i++) integers[i] = (int32_t)floats[i];
    return;
  }
  for (int64_t i = begin; i < end; i++) nntc_store_number(y->dtype, y->data, i, nntc_load_number(x->dtype, x->data, i));
}

static void cast_run(const nntc_call *call) { nntc_split_elements(call, 4, cast_range); }

static nntc_status cast_infer(const nntc_call *call, nntc_tensor *out) {
  out[0].dtype = *(const nntc_dtype *const *)call->params;
  if (out[0].dtype == &nntc_dtype_fp32 || nntc_dtype_is_discrete(out[0].dtype)) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_MODEL, "a cast gives fp32, int32 or bool, not %s", out[0].dtype->name);
}

static const nntc_op_type cast = {
    .name = "cast",
    .dtypes = {NNTC_TAKES_PLAIN},
    .batch = {nntc_batch_elementwise},
    .params_size = sizeof(const void *),
    .infer = cast_infer,
    .run = cast_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
};

nntc_value nntc_cast(nntc_graph *g, nntc_value x, const nntc_dtype *dtype) {
  return nntc_tensor_of(g, x)->dtype == dtype ? x : NNTC_EMIT(g, &cast, .in = {x}, .params = &dtype);
}

#include "graph/op.h"

#include <assert.h>
#include <string.h>

#include "base/random.h"

static void split_parts(const nntc_call *call, int64_t part_size, int64_t work, nntc_range_fn *run) {
  assert(part_size > 0);
  nntc_threads_split(call->device->threads, nntc_tensor_elements(call->out[0]) / part_size, part_size * work, run,
                     call);
}

void nntc_split_elements(const nntc_call *call, int64_t work, nntc_range_fn *run) { split_parts(call, 1, work, run); }

void nntc_split_rows(const nntc_call *call, int64_t work, nntc_range_fn *run) {
  split_parts(call, nntc_shape_last(&call->out[0]->shape), work, run);
}

void nntc_split_samples(const nntc_call *call, int64_t work, nntc_range_fn *run) {
  const nntc_shape *shape = &call->out[0]->shape;
  split_parts(call, nntc_shape_product(shape, 1, shape->rank), work, run);
}

static unsigned dtype_class(const nntc_dtype *dtype) {
  if (dtype == &nntc_dtype_fp32) return NNTC_TAKES_FP32;
  if (dtype == &nntc_dtype_int32) return NNTC_TAKES_INT32;
  return dtype == &nntc_dtype_bool ? NNTC_TAKES_BOOL : NNTC_TAKES_ENCODED;
}

nntc_status nntc_check_dtypes(const nntc_op_type *type, const nntc_call *call) {
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
    const nntc_dtype *dtype = call->in[in]->dtype;
    const unsigned taken = type->dtypes[in] ? type->dtypes[in] : NNTC_TAKES_FP32;
    if (!dtype || (taken & dtype_class(dtype))) continue;
    return NNTC_FAIL(NNTC_BAD_MODEL, "%s does not take %s as its input %d", type->name, dtype->name, in);
  }
  return NNTC_OK;
}

nntc_status nntc_infer_from_params(const nntc_call *call, nntc_tensor *out) {
  out[0].shape = *(const nntc_shape *)call->params;
  return NNTC_OK;
}

nntc_status nntc_infer_stated_shape(const nntc_call *call, nntc_tensor *out) {
  out[0].dtype = call->in[0]->dtype;
  return nntc_infer_from_params(call, out);
}

nntc_status nntc_infer_same_shapes(const nntc_call *call, nntc_tensor *out) {
  const nntc_shape *a = &call->in[0]->shape, *b = &call->in[1]->shape;
  if (nntc_shape_equal(a, b)) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_MODEL, "the shapes %s and %s differ", nntc_shape_format(a).text, nntc_shape_format(b).text);
}

nntc_status nntc_infer_gradients(const nntc_call *call, nntc_tensor *out) {
  for (int i = 0; i < NNTC_MAX_OUTPUTS; i++) {
    if (call->in[i]->dtype) out[i] = nntc_float_tensor(call->in[i]->shape);
  }
  return NNTC_OK;
}

void nntc_identity_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) { dx[0] = dy[0]; }

uint64_t nntc_hash_bytes(uint64_t hash, const void *data, size_t bytes) {
  for (size_t at = 0; at < bytes; at += sizeof hash) {
    uint64_t word = 0;
    memcpy(&word, (const char *)data + at, bytes - at < sizeof word ? bytes - at : sizeof word);
    hash = nntc_random_bits(hash, word);
  }
  return hash;
}

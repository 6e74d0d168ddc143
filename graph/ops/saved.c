/* Smaller forms in which activations wait for the backward pass. They keep the order of memory, whatever the layout. */
#include "graph/ops/memory_ops.h"

enum { BLOCK = NNTC_SIGN_BLOCK, WORDS_PER_BLOCK = BLOCK / 32 };

static void split_blocks(const nntc_call *call, nntc_range_fn *run) {
  nntc_threads_split(call->device->threads, nntc_ceil_div(nntc_tensor_elements(call->in[0]), BLOCK), 2 * (int64_t)BLOCK,
                     run, call);
}

static int64_t elements_in(const nntc_call *call, int64_t begin, int64_t end) {
  return nntc_min(end * BLOCK, nntc_tensor_elements(call->in[0])) - begin * BLOCK;
}

static void signs_blocks(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  call->device->kernels->pack_signs((uint32_t *)call->out[0]->data + begin * WORDS_PER_BLOCK,
                                    nntc_floats(call->in[0]) + begin * BLOCK, elements_in(call, begin, end));
}

static void signs_run(const nntc_call *call) { split_blocks(call, signs_blocks); }

static const nntc_op_type signs = {
    .name = "signs",
    NNTC_DESCRIBED_OP,
    .run = signs_run,
    .batch = {nntc_batch_unaffected},
};

nntc_value nntc_relu_mask(nntc_graph *g, nntc_value x) {
  const int64_t words = nntc_ceil_div(nntc_tensor_elements(nntc_tensor_of(g, x)), BLOCK) * WORDS_PER_BLOCK;
  return nntc_emit_described(g, &signs, x, (nntc_tensor){NNTC_SHAPE(words), &nntc_dtype_uint32});
}

static void gate_blocks(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  call->device->kernels->gate_by_signs(
      nntc_floats(call->out[0]) + begin * BLOCK, nntc_floats(call->in[0]) + begin * BLOCK,
      (const uint32_t *)call->in[1]->data + begin * WORDS_PER_BLOCK, elements_in(call, begin, end));
}

static void gate_run(const nntc_call *call) { split_blocks(call, gate_blocks); }

const nntc_op_type nntc_op_masked_relu_gradient = {
    .name = "relu_gradient",
    .run = gate_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .in_place = NNTC_OPERAND(0),
    .dtypes = {NNTC_TAKES_FP32, NNTC_TAKES_ENCODED},
};

static nntc_status check_range(const nntc_call *call) {
  const float largest = *(const float *)call->params;
  if (call->device->kernels->all_within(call->in[0]->data, nntc_tensor_elements(call->in[0]), largest)) return NNTC_OK;
  return NNTC_FAIL(NNTC_NOT_FINITE, "an activation is NaN, or beyond the %g that saved_dtype can hold", largest);
}

static const nntc_op_type require_range = {
    .name = "require_range",
    .params_size = sizeof(float),
    .check = check_range,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .batch = {nntc_batch_unaffected},
};

static void shrink_blocks(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const nntc_tensor *small = call->out[0];
  const float *x = nntc_floats(call->in[0]) + begin * BLOCK;
  const int64_t count = elements_in(call, begin, end), whole = count - count % small->dtype->block_elements;
  nntc_dtype_write(small->dtype, small->data, begin * BLOCK, whole, x);
  if (whole == count) return;
  float last[NNTC_MAX_BLOCK_ELEMENTS] = {0}; /* Writing part of a block would read the rest of it. */
  for (int64_t i = whole; i < count; i++) last[i - whole] = x[i];
  nntc_dtype_write(small->dtype, small->data, begin * BLOCK + whole, small->dtype->block_elements, last);
}

static void shrink_run(const nntc_call *call) { split_blocks(call, shrink_blocks); }

static const nntc_op_type shrink = {
    .name = "shrink",
    NNTC_DESCRIBED_OP,
    .run = shrink_run,
    .batch = {nntc_batch_unaffected},
};

nntc_value nntc_compress(nntc_graph *g, nntc_value x, const nntc_dtype *dtype) {
  if (dtype->largest > 0) nntc_emit_op(g, (nntc_op){&require_range, {x}, .params = &dtype->largest});
  return nntc_emit_described(g, &shrink, x,
                             (nntc_tensor){NNTC_SHAPE(nntc_tensor_elements(nntc_tensor_of(g, x))), dtype});
}

static void expand_blocks(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  nntc_dtype_read(call->in[0]->dtype, call->in[0]->data, begin * BLOCK, elements_in(call, begin, end),
                  nntc_floats(call->out[0]) + begin * BLOCK);
}

static void expand_run(const nntc_call *call) { split_blocks(call, expand_blocks); }

const nntc_op_type nntc_op_decompress = {
    .name = "expand",
    NNTC_DESCRIBED_OP,
    .run = expand_run,
    .batch = {nntc_batch_unaffected},
};

/* Compression of the activations that are saved for the backward pass. It keeps their memory order in any layout. */
#include "graph/ops/memory_ops.h"

enum { BLOCK = NNTC_SIGN_BLOCK, WORDS_PER_BLOCK = BLOCK / 32 };

static void split_blocks(const nntc_call *call, nntc_range_fn *run) {
  nntc_threads_split(call->device->threads, nntc_ceil_div(nntc_tensor_elements(call->in[0]), BLOCK), 2 * (int64_t)BLOCK,
                     run, call);
}

static int64_t elements_in(const nntc_call *call, int64_t begin, int64_t end) {
  return nntc_min(end * BLOCK, nntc_tensor_elements(call->in[0])) - begin * BLOCK;
}

static void mask_blocks(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  call->device->kernels->pack_relu_mask((uint32_t *)call->out[0]->data + begin * WORDS_PER_BLOCK,
                                        nntc_floats(call->in[0]) + begin * BLOCK, elements_in(call, begin, end));
}

static void mask_run(const nntc_call *call) { split_blocks(call, mask_blocks); }

static const nntc_op_type relu_mask = {
    .name = "relu_mask",
    NNTC_DESCRIBED_OP,
    .run = mask_run,
    .batch = {nntc_batch_unaffected},
};

nntc_value nntc_relu_mask(nntc_graph *g, nntc_value x) {
  const int64_t words = nntc_ceil_div(nntc_tensor_elements(nntc_tensor_of(g, x)), BLOCK) * WORDS_PER_BLOCK;
  return nntc_emit_described(g, &relu_mask, x, (nntc_tensor){NNTC_SHAPE(words), &nntc_dtype_uint32});
}

static void masked_gradient_blocks(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  call->device->kernels->masked_relu_gradient(
      nntc_floats(call->out[0]) + begin * BLOCK, nntc_floats(call->in[0]) + begin * BLOCK,
      (const uint32_t *)call->in[1]->data + begin * WORDS_PER_BLOCK, elements_in(call, begin, end));
}

static void masked_gradient_run(const nntc_call *call) { split_blocks(call, masked_gradient_blocks); }

const nntc_op_type nntc_op_masked_relu_gradient = {
    .name = "relu_gradient",
    .run = masked_gradient_run,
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

static void compress_blocks(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const nntc_tensor *compressed = call->out[0];
  const float *x = nntc_floats(call->in[0]) + begin * BLOCK;
  const int64_t count = elements_in(call, begin, end), whole = count - count % compressed->dtype->block_elements;
  nntc_dtype_write(compressed->dtype, compressed->data, begin * BLOCK, whole, x);
  if (whole == count) return;
  float last[NNTC_MAX_BLOCK_ELEMENTS] = {0}; /* Writing part of a block would read the rest of it. */
  for (int64_t i = whole; i < count; i++) last[i - whole] = x[i];
  nntc_dtype_write(compressed->dtype, compressed->data, begin * BLOCK + whole, compressed->dtype->block_elements, last);
}

static void compress_run(const nntc_call *call) { split_blocks(call, compress_blocks); }

static const nntc_op_type compress = {
    .name = "compress",
    NNTC_DESCRIBED_OP,
    .run = compress_run,
    .batch = {nntc_batch_unaffected},
};

nntc_value nntc_compress(nntc_graph *g, nntc_value x, const nntc_dtype *dtype) {
  if (dtype->largest > 0) nntc_emit_op(g, (nntc_op){&require_range, {x}, .params = &dtype->largest});
  return nntc_emit_described(g, &compress, x,
                             (nntc_tensor){NNTC_SHAPE(nntc_tensor_elements(nntc_tensor_of(g, x))), dtype});
}

static void decompress_blocks(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  nntc_dtype_read(call->in[0]->dtype, call->in[0]->data, begin * BLOCK, elements_in(call, begin, end),
                  nntc_floats(call->out[0]) + begin * BLOCK);
}

static void decompress_run(const nntc_call *call) { split_blocks(call, decompress_blocks); }

const nntc_op_type nntc_op_decompress = {
    .name = "decompress",
    NNTC_DESCRIBED_OP,
    .run = decompress_run,
    .batch = {nntc_batch_unaffected},
};

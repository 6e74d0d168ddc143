/* A linear op on the tokens of a step. For a few tokens, packing the weights would cost more than multiplying by them,
 * so they are read in place. More tokens go to the linear op itself, without the rows of padding. */
#include <string.h>

#include "graph/ops/generation.h"
#include "tensor/kernels/dot_formats.h"
#include "tensor/quant/groups.h"

enum { INPUT, WEIGHT, BIAS };
enum { MAX_TOKENS_IN_PLACE = 16 };
enum { TILE_BYTES = 128 << 10 }; /* Several tokens take turns on this many weights, which stay in the cache. */
enum { DECODED_FLOATS = 1024 };

typedef struct {
  nntc_shape result;
  const nntc_op_type *linear;
  const void *linear_params;
  nntc_dot_format format; /* NNTC_DOT_FORMATS if the weights must be decoded first. */
} token_linear_params;

static nntc_dot_format dot_format_of(const nntc_tensor *weight) {
  static const char names[NNTC_DOT_FORMATS][5] = {"fp32", "fp16", "bf16", "q8_0", "q4_0",
                                                  "q5_0", "q4_k", "q5_k", "q6_k"};
  const int64_t depth = weight->shape.dims[1];
  if (weight->dtype == &nntc_dtype_fp32) return NNTC_DOT_FP32;
  if (depth % NNTC_DOT_BLOCK || depth % weight->dtype->block_elements) return NNTC_DOT_FORMATS;
  nntc_dot_format format = NNTC_DOT_FP16;
  while (format < NNTC_DOT_FORMATS && strcmp(weight->dtype->name, names[format]) != 0) format++;
  return format;
}

static void multiply_decoded(const nntc_call *call, const nntc_dot_products *products, int64_t first_row) {
  float decoded[DECODED_FLOATS], part;
  for (int64_t row = 0; row < products->rows; row++) {
    products->y[row] = 0;
    for (int64_t at = 0; at < products->depth; at += DECODED_FLOATS) {
      const int64_t count = nntc_min(products->depth - at, DECODED_FLOATS);
      nntc_tensor_decode(call->in[WEIGHT], (first_row + row) * products->depth + at, count, decoded);
      call->device->kernels->dot_products(
          &(nntc_dot_products){NNTC_DOT_FP32, (const uint8_t *)decoded, 1, 0, count, products->x + at, &part});
      products->y[row] += part;
    }
  }
}

static void multiply_in_place(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const nntc_kernels *kernels = call->device->kernels;
  const nntc_tensor *weight = call->in[WEIGHT];
  const int64_t tokens = call->step->cache->tokens, depth = weight->shape.dims[1];
  nntc_dot_products products = {((const token_linear_params *)call->params)->format,
                                .row_bytes = (int64_t)nntc_dtype_bytes(weight->dtype, depth), .depth = depth};
  const int64_t tile = tokens > 1 ? nntc_round_up(TILE_BYTES / products.row_bytes + 1, 4) : end - begin;
  for (int64_t row = begin; row < end; row += tile) {
    products.rows = nntc_min(tile, end - row);
    for (int64_t token = 0; token < tokens; token++) {
      products.x = nntc_floats(call->in[INPUT]) + token * depth;
      float *y = products.y = nntc_floats(call->out[0]) + token * weight->shape.dims[0] + row;
      if (products.format == NNTC_DOT_FORMATS) {
        multiply_decoded(call, &products, row);
      } else {
        products.weights = (const uint8_t *)weight->data + row * products.row_bytes;
        kernels->dot_products(&products);
      }
      if (call->in[BIAS]->data) kernels->add(y, y, nntc_floats(call->in[BIAS]) + row, products.rows, false);
      if (call->relu) kernels->activate(NNTC_RELU, y, y, products.rows);
    }
  }
}

static void multiply_packed_tokens(const nntc_call *call) {
  const token_linear_params *p = call->params;
  const int64_t tokens = call->step->cache->tokens, *dims = call->in[WEIGHT]->shape.dims;
  nntc_tensor x = *call->in[INPUT], y = *call->out[0];
  x.shape = NNTC_SHAPE(tokens, dims[1]);
  y.shape = NNTC_SHAPE(tokens, dims[0]);
  nntc_call linear = *call;
  linear.params = p->linear_params;
  linear.in[INPUT] = &x;
  linear.out[0] = &y;
  p->linear->run(&linear);
}

static void token_linear_run(const nntc_call *call) {
  const token_linear_params *p = call->params;
  const int64_t tokens = call->step->cache->tokens, *dims = call->in[WEIGHT]->shape.dims;
  if (tokens > (p->format == NNTC_DOT_FORMATS ? 1 : MAX_TOKENS_IN_PLACE)) {
    multiply_packed_tokens(call);
  } else {
    nntc_threads_split(call->device->threads, dims[0], tokens * dims[1], multiply_in_place, call);
  }
  const size_t used = (size_t)(tokens * dims[0]) * sizeof(float);
  memset((char *)call->out[0]->data + used, 0, nntc_tensor_bytes(call->out[0]) - used);
}

static size_t token_linear_scratch_bytes(const nntc_call *call) {
  const token_linear_params *p = call->params;
  if (nntc_tensor_elements(call->in[INPUT]) == call->in[WEIGHT]->shape.dims[1]) return 0;
  nntc_call linear = *call;
  linear.params = p->linear_params;
  return p->linear->scratch_bytes(&linear);
}

static double token_linear_flop(const nntc_call *call) {
  return 2 * (double)nntc_tensor_elements(call->in[INPUT]) * (double)call->in[WEIGHT]->shape.dims[0];
}

static const nntc_op_type token_linear = {
    .name = "token_linear",
    .params_size = sizeof(token_linear_params),
    .infer = nntc_infer_from_params,
    .scratch_bytes = token_linear_scratch_bytes,
    .flop = token_linear_flop,
    .run = token_linear_run,
    .dtypes = {[WEIGHT] = NNTC_TAKES_WEIGHT},
};

nntc_value nntc_linear_by_token(nntc_graph *g, const nntc_op *linear) {
  const token_linear_params params = {nntc_shape_of(g, linear->out[0]), linear->type, linear->params,
                                      dot_format_of(nntc_tensor_of(g, linear->in[WEIGHT]))};
  return NNTC_EMIT(g, &token_linear, .in = {linear->in[INPUT], linear->in[WEIGHT], linear->in[BIAS]}, .params = &params,
                   .relu = linear->relu);
}

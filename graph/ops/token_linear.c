/* A linear op on the tokens of a step. For a few tokens, packing the weights would cost more than multiplying by them,
 * so they are read in place. More tokens go to the linear op itself, without the rows of padding. */
#include <string.h>

#include "graph/ops/generation.h"
#include "tensor/kernels/dot_products.h"

enum { INPUT, WEIGHT, BIAS };
enum { MAX_TOKENS_IN_PLACE = 8 };

typedef struct {
  nntc_shape result;
  const nntc_op_type *linear;
  const void *linear_params;
  int64_t max_tokens_in_place;
} token_linear_params;

static void multiply_in_place(const nntc_call *call) {
  const int64_t *dims = call->in[WEIGHT]->shape.dims;
  const nntc_gemm gemm = {.rows = call->step->cache->tokens,
                          .columns = dims[0],
                          .depth = dims[1],
                          .a = {call->in[INPUT]->data, dims[1], 1},
                          .c = call->out[0]->data,
                          .bias = call->in[BIAS]->data,
                          .relu = call->relu};
  nntc_dot_products_run(call->device, &gemm, call->in[WEIGHT], call->scratch);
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
  if (tokens > p->max_tokens_in_place) {
    multiply_packed_tokens(call);
  } else {
    multiply_in_place(call);
  }
  const size_t used = (size_t)(tokens * dims[0]) * sizeof(float);
  memset((char *)call->out[0]->data + used, 0, nntc_tensor_bytes(call->out[0]) - used);
}

static size_t token_linear_scratch_bytes(const nntc_call *call) {
  const token_linear_params *p = call->params;
  const int64_t tokens = nntc_tensor_elements(call->in[INPUT]) / call->in[WEIGHT]->shape.dims[1];
  const size_t in_place = nntc_dot_products_scratch_bytes(call->in[WEIGHT], nntc_min(tokens, p->max_tokens_in_place));
  if (tokens <= p->max_tokens_in_place) return in_place;
  nntc_call linear = *call;
  linear.params = p->linear_params;
  return nntc_max_bytes(in_place, p->linear->scratch_bytes(&linear));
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
  const token_linear_params params = {
      nntc_shape_of(g, linear->out[0]), linear->type, linear->params,
      nntc_has_dot_kernel(nntc_tensor_of(g, linear->in[WEIGHT])) ? MAX_TOKENS_IN_PLACE : 1};
  return NNTC_EMIT(g, &token_linear, .in = {linear->in[INPUT], linear->in[WEIGHT], linear->in[BIAS]}, .params = &params,
                   .relu = linear->relu);
}

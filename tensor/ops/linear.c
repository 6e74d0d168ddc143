/* y = x * weight^T + bias and its two gradients, which are one matrix product seen three ways. */
#include "tensor/integer/row_products.h"
#include "tensor/kernels/encoded_weights.h"
#include "tensor/ops/ops.h"

typedef struct {
  nntc_gemm (*as_gemm)(const nntc_call *call);
  nntc_shape result;
} linear_params;

static int64_t width_of(const nntc_raw_tensor *tensor) { return nntc_shape_last(&tensor->shape); }
static int64_t rows_of(const nntc_raw_tensor *tensor) { return nntc_tensor_elements(tensor) / width_of(tensor); }
static nntc_matrix as_is(const nntc_raw_tensor *tensor) { return (nntc_matrix){tensor->data, width_of(tensor), 1}; }
static nntc_matrix transposed(const nntc_raw_tensor *tensor) {
  return (nntc_matrix){tensor->data, 1, width_of(tensor)};
}

/* The right operand is always input 1. */
static nntc_gemm product(const nntc_call *call, nntc_matrix a, bool transpose_b, int64_t depth) {
  const nntc_raw_tensor *b = call->in[1], *c = call->out[0];
  nntc_gemm gemm = {rows_of(c),
                    width_of(c),
                    depth,
                    a,
                    transpose_b ? transposed(b) : as_is(b),
                    .c = c->data,
                    .bias = call->in[2]->data,
                    .relu = call->relu};
  if (nntc_weight_is_encoded(b)) gemm.b_packer = nntc_encoded_matrix_packer(call->device->kernels, b, transpose_b);
  return gemm;
}

static nntc_gemm forward_gemm(const nntc_call *call) {
  return product(call, as_is(call->in[0]), true, width_of(call->in[0]));
}

static nntc_gemm input_gradient_gemm(const nntc_call *call) {
  return product(call, as_is(call->in[0]), false, width_of(call->in[0]));
}

static nntc_gemm weight_gradient_gemm(const nntc_call *call) {
  return product(call, transposed(call->in[0]), false, rows_of(call->in[0]));
}

static nntc_status infer(const nntc_call *call, nntc_raw_tensor *out) {
  out[0].shape = ((const linear_params *)call->params)->result;
  return NNTC_OK;
}

static size_t scratch_bytes(const nntc_call *call) {
  const nntc_gemm gemm = ((const linear_params *)call->params)->as_gemm(call);
  return nntc_gemm_scratch_bytes(call->device, &gemm);
}

static double flop(const nntc_call *call) {
  const nntc_gemm gemm = ((const linear_params *)call->params)->as_gemm(call);
  return 2 * (double)(gemm.rows * gemm.columns) * (double)gemm.depth;
}

static void run(const nntc_call *call) {
  const nntc_gemm gemm = ((const linear_params *)call->params)->as_gemm(call);
  if (((const linear_params *)call->params)->as_gemm == forward_gemm && nntc_row_products_suit(&gemm, call->in[1])) {
    nntc_row_products_run(call->device, &gemm, call->in[1]);
  } else {
    nntc_gemm_run(call->device, &gemm, call->scratch);
  }
}

static const nntc_op_type linear_gradient = {
    .name = "linear_gradient",
    .bears_rounding = NNTC_OPERAND(1),
    .params_size = sizeof(linear_params),
    .infer = infer,
    .scratch_bytes = scratch_bytes,
    .flop = flop,
    .run = run,
};

nntc_value nntc_weight_gradient(nntc_graph *g, nntc_value dy, nntc_value x) {
  const linear_params params = {weight_gradient_gemm,
                                NNTC_SHAPE(width_of(nntc_tensor_of(g, dy)), width_of(nntc_tensor_of(g, x)))};
  return NNTC_EMIT(g, &linear_gradient, .in = {dy, x}, .params = &params);
}

static void gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  const nntc_value x = op->in[0], weight = op->in[1];
  const linear_params of_input = {input_gradient_gemm, nntc_shape_of(g, x)};
  dx[2] = nntc_sum_by_column(g, dy[0]);
  dx[1] = nntc_weight_gradient(g, dy[0], x);
  dx[0] = NNTC_EMIT(g, &linear_gradient, .in = {dy[0], weight}, .params = &of_input);
}

static const nntc_op_type linear = {
    .name = "linear",
    .integer = {NNTC_INTEGER_LINEAR},
    .params_size = sizeof(linear_params),
    .infer = infer,
    .gradient = gradient,
    .scratch_bytes = scratch_bytes,
    .flop = flop,
    .run = run,
    .relu = NNTC_FUSES_RELU,
};

nntc_value nntc_linear(nntc_graph *g, nntc_value x, nntc_value weight, nntc_value bias) {
  linear_params params = {forward_gemm, nntc_shape_of(g, x)};
  const nntc_shape matrix = nntc_shape_of(g, weight);
  if (g->status == NNTC_OK && (matrix.rank != 2 || matrix.dims[1] != nntc_shape_last(&params.result))) {
    g->status = NNTC_FAIL(NNTC_BAD_MODEL, "a weight of shape %s does not fit an input of shape %s",
                          nntc_shape_format(&matrix).text, nntc_shape_format(&params.result).text);
  }
  params.result.dims[params.result.rank - 1] = matrix.dims[0];
  return NNTC_EMIT(g, &linear, .in = {x, weight, bias}, .params = &params);
}

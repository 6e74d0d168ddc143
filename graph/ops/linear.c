/* y = x * weight^T + bias and its two gradients, which are one matrix product seen three ways. */
#include "graph/ops/fused_update.h"
#include "graph/ops/ops.h"
#include "graph/ops/padding.h"
#include "tensor/integer/row_products.h"
#include "tensor/kernels/dot_products.h"
#include "tensor/kernels/encoded_weights.h"
#include "tensor/kernels/int16.h"

typedef enum { FORWARD, INPUT_GRADIENT, WEIGHT_GRADIENT } direction;

typedef struct {
  nntc_shape result;
  direction way;
} linear_params;

/* The left operand is x or dy, and the right one is the weight or x. */
enum { LEFT, RIGHT, BIAS, LENGTHS = NNTC_LINEAR_LENGTHS };
enum { MAX_DOT_ROWS = 4 };

static direction direction_of(const nntc_call *call) { return ((const linear_params *)call->params)->way; }
static int64_t width_of(const nntc_tensor *tensor) { return nntc_shape_last(&tensor->shape); }
static int64_t rows_of(const nntc_tensor *tensor) { return nntc_tensor_elements(tensor) / width_of(tensor); }

static nntc_matrix matrix_of(const nntc_tensor *tensor, bool transposed) {
  const nntc_matrix matrix = {tensor->data, width_of(tensor), 1};
  return transposed ? nntc_transposed(matrix) : matrix;
}

static nntc_gemm gemm_of(const nntc_call *call) {
  const nntc_tensor *a = call->in[LEFT], *b = call->in[RIGHT], *c = call->out[0];
  const bool transposes_a = direction_of(call) == WEIGHT_GRADIENT, transposes_b = direction_of(call) == FORWARD;
  nntc_gemm gemm = {.rows = rows_of(c),
                    .columns = width_of(c),
                    .depth = transposes_a ? rows_of(a) : width_of(a),
                    .a = matrix_of(a, transposes_a),
                    .b = matrix_of(b, transposes_b),
                    .c = c->data,
                    .bias = call->in[BIAS]->data,
                    .relu = call->relu,
                    .packed_b = call->packed,
                    .is_weight_gradient = transposes_a};
  if (nntc_weight_is_encoded(b)) gemm.b_packer = nntc_encoded_matrix_packer(call->device->kernels, b, transposes_b);
  return gemm;
}

static bool multiplies_in_int16(const nntc_call *call, const nntc_gemm *gemm) {
  return direction_of(call) != WEIGHT_GRADIENT && nntc_int16_product_suits(call->device, gemm, call->in[RIGHT]);
}

static bool may_read_blocks_in_place(const nntc_call *call) {
  const nntc_tensor *weight = call->in[RIGHT];
  return direction_of(call) == FORWARD && weight->dtype->block_elements > 1 && nntc_has_dot_kernel(weight);
}

/* A smaller batch must not need more than a larger one. */
static size_t scratch_bytes(const nntc_call *call) {
  const nntc_gemm gemm = gemm_of(call);
  const size_t rows = nntc_unpadded_rows_bytes(call);
  if (multiplies_in_int16(call, &gemm)) return rows + nntc_int16_product_scratch_bytes(call->device, &gemm);
  const int64_t dot_rows = may_read_blocks_in_place(call) ? nntc_min(gemm.rows, MAX_DOT_ROWS) : 0;
  const size_t in_place = dot_rows ? nntc_dot_products_scratch_bytes(call->in[RIGHT], dot_rows) : 0;
  return rows + nntc_max_bytes(in_place, nntc_gemm_scratch_bytes(call->device, &gemm));
}

static double flop(const nntc_call *call) {
  const nntc_gemm gemm = gemm_of(call);
  return 2 * (double)(gemm.rows * gemm.columns) * (double)gemm.depth;
}

static void multiply(const nntc_call *call) {
  const nntc_gemm gemm = gemm_of(call);
  if (multiplies_in_int16(call, &gemm)) {
    const nntc_weight_operand weight = {call->in[RIGHT], .transposed = direction_of(call) == FORWARD};
    nntc_int16_product_run(call->device, &gemm, weight, call->scratch);
  } else if (gemm.rows <= MAX_DOT_ROWS && may_read_blocks_in_place(call)) {
    nntc_dot_products_run(call->device, &gemm, call->in[RIGHT], call->scratch);
  } else if (direction_of(call) == FORWARD && nntc_row_products_suit(&gemm, call->in[RIGHT])) {
    nntc_row_products_run(call->device, &gemm, call->in[RIGHT]);
  } else {
    nntc_gemm_run(call->device, &gemm, call->scratch);
  }
}

static void run(const nntc_call *call) {
  if (call->in[LENGTHS]->data) {
    nntc_run_on_unpadded_rows(call, multiply);
  } else {
    multiply(call);
  }
}

static nntc_packed_form packing(const nntc_call *call) {
  const nntc_gemm gemm = gemm_of(call);
  return (nntc_packed_form){(size_t)nntc_gemm_packed_floats(call->device, &gemm) * sizeof(float), (uint64_t)gemm.depth};
}

static void pack(const nntc_call *call) {
  const nntc_gemm gemm = gemm_of(call);
  nntc_gemm_pack(call->device, &gemm, call->packed);
}

static const nntc_op_type linear_gradient = {
    .name = "linear_gradient",
    .compressible_inputs = NNTC_OPERAND(RIGHT),
    .params_size = sizeof(linear_params),
    .infer = nntc_infer_from_params,
    .scratch_bytes = scratch_bytes,
    .flop = flop,
    .run = run,
    .dtypes = {[RIGHT] = NNTC_TAKES_WEIGHT, [LENGTHS] = NNTC_TAKES_INT32},
};

nntc_value nntc_weight_gradient(nntc_graph *g, nntc_value dy, nntc_value x) {
  const linear_params params = {NNTC_SHAPE(width_of(nntc_tensor_of(g, dy)), width_of(nntc_tensor_of(g, x))),
                                WEIGHT_GRADIENT};
  return NNTC_EMIT(g, &linear_gradient, .in = {dy, x}, .params = &params);
}

bool nntc_op_is_weight_gradient(const nntc_op *op) {
  return op->type == &linear_gradient && ((const linear_params *)op->params)->way == WEIGHT_GRADIENT;
}

static void gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  const nntc_value x = op->in[LEFT], weight = op->in[RIGHT];
  const linear_params input_params = {nntc_shape_of(g, x), INPUT_GRADIENT};
  dx[BIAS] = nntc_sum_by_column(g, dy[0]);
  dx[RIGHT] = nntc_weight_gradient(g, dy[0], x);
  dx[LEFT] =
      NNTC_EMIT(g, &linear_gradient, .in = {dy[0], weight, [LENGTHS] = op->in[LENGTHS]}, .params = &input_params);
}

static const nntc_op_type linear = {
    .name = "linear",
    .integer = {NNTC_INTEGER_LINEAR},
    .params_size = sizeof(linear_params),
    .infer = nntc_infer_from_params,
    .gradient = gradient,
    .scratch_bytes = scratch_bytes,
    .flop = flop,
    .run = run,
    .packing = packing,
    .pack = pack,
    .packed_inputs = NNTC_OPERAND(RIGHT),
    .relu = NNTC_FUSES_RELU,
    .dtypes = {[RIGHT] = NNTC_TAKES_WEIGHT, [LENGTHS] = NNTC_TAKES_INT32},
    .batch = {nntc_batch_rowwise, .shared = NNTC_OPERAND(RIGHT) | NNTC_OPERAND(BIAS)},
};

bool nntc_op_is_linear(const nntc_op *op) { return op->type == &linear; }

nntc_value nntc_linear(nntc_graph *g, nntc_value x, nntc_value weight, nntc_value bias) {
  if (!nntc_require_axis(g, x, 0)) return 0;
  linear_params params = {nntc_shape_of(g, x), FORWARD};
  const nntc_shape matrix = nntc_shape_of(g, weight);
  if (matrix.rank != 2 || matrix.dims[1] != nntc_shape_last(&params.result)) {
    return NNTC_GRAPH_FAIL(g, "a weight of shape %s does not fit an input of shape %s", nntc_shape_format(&matrix).text,
                           nntc_shape_format(&params.result).text);
  }
  params.result.dims[params.result.rank - 1] = matrix.dims[0];
  return NNTC_EMIT(g, &linear, .in = {x, weight, bias}, .params = &params);
}

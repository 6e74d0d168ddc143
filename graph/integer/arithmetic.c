/* Element-wise arithmetic on two tensors of codes. */
#include <math.h>

#include "graph/integer/ops.h"
#include "graph/ops/strided.h"

enum { A, B, A_ENCODING, B_ENCODING, Y_ENCODING };

typedef struct {
  nntc_code_arithmetic how;
  const nntc_code_kernels *kernels;
  bool swaps;
} combine_job;

static void combine_codes(const nntc_call *call, void *y, const void *const *x, int64_t count) {
  const combine_job *job = call->params;
  job->kernels->combine(&job->how, y, x[job->swaps], x[!job->swaps], count);
}

/* Terms are brought to a common unit, with as many bits below the point as 32 leave. The coarser one comes first, since
 * for it that is a shift. */
static void combine_run(const nntc_call *call) {
  const nntc_integer_kernel kernel = *(const nntc_integer_kernel *)call->params;
  const bool swaps = nntc_encoding_in(call->in[B_ENCODING])->scale > nntc_encoding_in(call->in[A_ENCODING])->scale;
  const nntc_encoding *a = nntc_encoding_in(call->in[A_ENCODING + swaps]);
  const nntc_encoding *b = nntc_encoding_in(call->in[B_ENCODING - swaps]);
  nntc_code_arithmetic c = {.a_shift = nntc_code_bytes(call->in[A]) == 1 ? 19 : 14,
                            .a_zero = a->zero_point,
                            .b_zero = b->zero_point,
                            .output = *nntc_encoding_in(call->in[Y_ENCODING]),
                            .bytes = nntc_code_bytes(call->in[A]),
                            .is_product = kernel == NNTC_INTEGER_MULTIPLY};
  const double unit = (double)a->scale / (1 << c.a_shift), sign = kernel == NNTC_INTEGER_SUBTRACT ? -1 : 1;
  const double step = c.is_product ? (double)a->scale * b->scale : swaps ? sign * unit : unit;
  c.of_b = nntc_multiplier_from_real(sign * b->scale / unit);
  c.result = nntc_multiplier_from_real(step / c.output.scale);
  nntc_call inner = *call;
  inner.params = &(combine_job){c, nntc_code_kernels_of(call), swaps};
  nntc_run_elementwise(&inner, 2, 6, combine_codes);
}

static nntc_status binary_infer(const nntc_call *call, nntc_tensor *out) {
  nntc_call operands = *call;
  operands.in[A_ENCODING] = &(nntc_tensor){0};
  return nntc_infer_pair(&operands, A, out);
}

/* Dividing by zero saturates, and leaves no remainder. */
static int64_t floor_quotient(int64_t u, int64_t v) {
  if (!v) return nntc_clamp(u, -1, 1) * INT64_MAX;
  return u / v - (u % v && (u < 0) != (v < 0));
}

static int64_t floor_remainder(int64_t u, int64_t v) { return v ? u - floor_quotient(u, v) * v : 0; }

/* Both scales become whole numbers of one unit: exactly, unless one is over 2^16 times the other. */
static void divide_range(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const nntc_encoding *a = nntc_encoding_in(call->in[A_ENCODING]), *b = nntc_encoding_in(call->in[B_ENCODING]);
  const nntc_encoding *y = nntc_encoding_in(call->in[Y_ENCODING]);
  const bool gives_quotient = *(const nntc_integer_kernel *)call->params == NNTC_INTEGER_FLOOR_DIVIDE;
  const size_t bytes = nntc_code_bytes(call->in[A]);
  enum { DROPPED_BITS = 24 }; /* Low bits dropped from a remainder, so that its multiplier does not underflow. */
  const double unit = ldexp(1, ilogbf(fmaxf(a->scale, b->scale)) - 40);
  const int64_t a_step = (int64_t)(a->scale / unit), b_step = nntc_max((int64_t)(b->scale / unit), 1);
  const nntc_multiplier to_output =
      nntc_multiplier_from_real((gives_quotient ? 1 : ldexp(unit, DROPPED_BITS)) / y->scale);
  for (int64_t i = begin; i < end; i++) {
    const int64_t u = (nntc_code_at(call->in[A]->data, bytes, i) - a->zero_point) * a_step;
    const int64_t v = (nntc_code_at(call->in[B]->data, bytes, i) - b->zero_point) * b_step;
    const int64_t result = gives_quotient ? floor_quotient(u, v) : floor_remainder(u, v) >> DROPPED_BITS;
    const int64_t code = (int64_t)nntc_multiplier_apply(to_output, result) + y->zero_point;
    nntc_set_code(call->out[0]->data, bytes, i, nntc_clamp(code, y->codes.min, y->codes.max));
  }
}

static void divide_run(const nntc_call *call) { nntc_split_elements(call, 32, divide_range); }

#define BINARY(title, function, by_strides)                                                                     \
  {                                                                                                             \
    .name = (title), .params_size = sizeof(nntc_integer_kernel), .infer = binary_infer, .run = (function),      \
    .broadcasts = (by_strides), .layout = NNTC_NEEDS_ONE_LAYOUT, .in_place = NNTC_OPERAND(A) | NNTC_OPERAND(B), \
    .dtypes = {NNTC_TAKES_ENCODED, NNTC_TAKES_ENCODED, NNTC_TAKES_INT32, NNTC_TAKES_INT32, NNTC_TAKES_INT32},   \
    .batch = {                                                                                                  \
      nntc_batch_elementwise,                                                                                   \
      .shared = NNTC_ALL_BUT(A) & NNTC_ALL_BUT(B)                                                               \
    }                                                                                                           \
  }

static const nntc_op_type combine = BINARY("integer_arithmetic", combine_run, true);
static const nntc_op_type divide = BINARY("integer_division", divide_run, false);

static nntc_value emit_binary(nntc_graph *g, const nntc_op_type *type, const nntc_integer_request *r) {
  return NNTC_EMIT(g, type, .in = {r->in[0].codes, r->in[1].codes, r->in[0].encoding, r->in[1].encoding, r->encoding},
                   .params = &r->rule.kernel);
}

nntc_value nntc_integer_combine(nntc_graph *g, const nntc_integer_request *r) { return emit_binary(g, &combine, r); }
nntc_value nntc_integer_divide(nntc_graph *g, const nntc_integer_request *r) { return emit_binary(g, &divide, r); }

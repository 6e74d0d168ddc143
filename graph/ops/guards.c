#include "graph/ops/guards.h"

#include <math.h>

static nntc_status check_no_overflow(const nntc_call *call) {
  const int32_t *result = call->in[0]->data;
  const float *in_floats = call->in[1]->data;
  for (int64_t i = 0, count = nntc_tensor_elements(call->in[0]); i < count; i++) {
    if (fabs((double)in_floats[i] - result[i]) < *(const float *)call->params) continue;
    return NNTC_FAIL(NNTC_BAD_DATA, "the value %.7g does not fit int32, in which integers are computed", in_floats[i]);
  }
  return NNTC_OK;
}

static const nntc_op_type require_no_overflow = {
    .name = "require_no_overflow",
    .params_size = sizeof(float),
    .dtypes = {NNTC_TAKES_INT32, NNTC_TAKES_FP32},
    .check = check_no_overflow,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .batch = {nntc_batch_unaffected},
};

void nntc_require_no_overflow(nntc_graph *g, nntc_value result, nntc_value in_floats, float tolerance) {
  nntc_emit_op(g, (nntc_op){&require_no_overflow, {result, in_floats}, .params = &tolerance});
}

/* A view states its shape, since the scheduler attaches it directly to the base of a chain of views. */
typedef struct {
  nntc_shape shape;
  const char *what;
} forbid_params;

static const nntc_op_type forbid_gradient = {
    .name = "forbid_gradient",
    .params_size = sizeof(forbid_params),
    .dtypes = {NNTC_TAKES_ANY},
    .infer = nntc_infer_stated_shape,
    .is_view = true,
    .batch = {nntc_batch_elementwise},
};

nntc_value nntc_forbid_gradient(nntc_graph *g, nntc_value x, const char *what) {
  return NNTC_EMIT(g, &forbid_gradient, .in = {x}, .params = &(forbid_params){nntc_shape_of(g, x), what});
}

const char *nntc_gradient_forbidden_by(const nntc_op *op) {
  return op->type == &forbid_gradient ? ((const forbid_params *)op->params)->what : NULL;
}

/* The check that stops a step before a NaN or an infinity reaches any state. */
#include <math.h>

#include "graph/ops/ops.h"

static nntc_status require_finite_check(const nntc_call *call) {
  const float *x = call->in[0]->data;
  const int64_t at = nntc_find_not_finite(x, nntc_tensor_elements(call->in[0]));
  if (at < 0) return NNTC_OK;
  return NNTC_FAIL(NNTC_NOT_FINITE, "%s is %s", *(const char *const *)call->params, isnan(x[at]) ? "NaN" : "infinite");
}

static const nntc_op_type require_finite = {
    .name = "require_finite",
    .params_size = sizeof(const char *),
    .check = require_finite_check,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .batch = {nntc_batch_unaffected},
};

void nntc_require_finite(nntc_graph *g, nntc_value x, const char *what) {
  nntc_emit_op(g, (nntc_op){&require_finite, {x}, .params = &what});
}

#include "graph/integer/ops.h"

nntc_integer_rule nntc_integer_rule_of(const nntc_op *op) {
  if (op->type->is_view) return (nntc_integer_rule){NNTC_INTEGER_MOVE, NNTC_RANGE_OF_INPUT, .takes_codes = true};
  return op->type->integer_for ? op->type->integer_for(op->params) : op->type->integer;
}

nntc_status nntc_infer_like_input(const nntc_call *call, nntc_tensor *out) {
  out[0].dtype = call->in[0]->dtype;
  return NNTC_OK;
}

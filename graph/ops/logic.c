/* Comparing, which gives bool, and choosing by a bool. */
#include <string.h>

#include "graph/ops/ops.h"
#include "graph/ops/strided.h"

static bool holds(nntc_comparison comparison, double a, double b) {
  switch (comparison) {
    case NNTC_EQUAL: return a == b;
    case NNTC_NOT_EQUAL: return a != b;
    case NNTC_LESS: return a < b;
    case NNTC_LESS_EQUAL: return a <= b;
    case NNTC_GREATER: return a > b;
    case NNTC_GREATER_EQUAL: return a >= b;
    case NNTC_LOGICAL_AND: return a != 0 && b != 0;
    case NNTC_LOGICAL_OR: return a != 0 || b != 0;
  }
  return false;
}

static void compare_elements(const nntc_call *call, void *y, const void *const *x, int64_t count) {
  const nntc_comparison comparison = *(const nntc_comparison *)call->params;
  const nntc_dtype *dtype = call->in[0]->dtype;
  for (int64_t i = 0; i < count; i++) {
    ((uint8_t *)y)[i] = holds(comparison, nntc_load_number(dtype, x[0], i), nntc_load_number(dtype, x[1], i));
  }
}

static void compare_run(const nntc_call *call) { nntc_run_elementwise(call, 2, 4, compare_elements); }

static nntc_status compare_infer(const nntc_call *call, nntc_tensor *out) {
  NNTC_TRY(nntc_infer_pair(call, 0, out));
  out[0].dtype = &nntc_dtype_bool;
  return NNTC_OK;
}

static const nntc_op_type compare = {
    .name = "compare",
    .dtypes = {NNTC_TAKES_PLAIN, NNTC_TAKES_PLAIN},
    .batch = {nntc_batch_elementwise},
    .params_size = sizeof(nntc_comparison),
    .infer = compare_infer,
    .run = compare_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .broadcasts = true,
};

nntc_value nntc_compare(nntc_graph *g, nntc_comparison comparison, nntc_value a, nntc_value b) {
  nntc_value operands[] = {a, b};
  nntc_broadcast_together(g, operands, 2, 0);
  return NNTC_EMIT(g, &compare, .in = {operands[0], operands[1]}, .params = &comparison);
}

nntc_value nntc_logical_not(nntc_graph *g, nntc_value x) {
  const nntc_value zero = nntc_cast(g, nntc_scalar(g, 0), nntc_tensor_of(g, x)->dtype);
  return nntc_compare(g, NNTC_EQUAL, x, zero);
}

enum { CONDITION, IF_TRUE, IF_FALSE };

static void where_elements(const nntc_call *call, void *y, const void *const *x, int64_t count) {
  const uint8_t *condition = x[CONDITION];
  const char *if_true = x[IF_TRUE], *if_false = x[IF_FALSE];
  if (call->out[0]->dtype == &nntc_dtype_bool) {
    for (int64_t i = 0; i < count; i++) ((char *)y)[i] = (condition[i] ? if_true : if_false)[i];
    return;
  }
  for (size_t i = 0; i < (size_t)count; i++) {
    memcpy((char *)y + i * sizeof(float), (condition[i] ? if_true : if_false) + i * sizeof(float), sizeof(float));
  }
}

static void where_run(const nntc_call *call) { nntc_run_elementwise(call, 3, 4, where_elements); }

static nntc_status where_infer(const nntc_call *call, nntc_tensor *out) { return nntc_infer_pair(call, IF_TRUE, out); }

static void where_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  const nntc_value zero = nntc_scalar(g, 0);
  dx[IF_TRUE] = nntc_where(g, op->in[CONDITION], dy[0], zero);
  dx[IF_FALSE] = nntc_where(g, op->in[CONDITION], zero, dy[0]);
}

static const nntc_op_type where = {
    .name = "where",
    .dtypes = {NNTC_TAKES_BOOL, NNTC_TAKES_PLAIN, NNTC_TAKES_PLAIN},
    .batch = {nntc_batch_elementwise},
    .infer = where_infer,
    .gradient = where_gradient,
    .run = where_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .broadcasts = true,
};

nntc_value nntc_where(nntc_graph *g, nntc_value condition, nntc_value if_true, nntc_value if_false) {
  nntc_value operands[] = {condition, if_true, if_false};
  nntc_broadcast_together(g, operands, 3, 0);
  return NNTC_EMIT(g, &where, .in = {operands[CONDITION], operands[IF_TRUE], operands[IF_FALSE]});
}

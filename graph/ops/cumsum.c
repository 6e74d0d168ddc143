/* Cumulative sums along an axis. */
#include "graph/ops/along_axis.h"
#include "graph/ops/params.h"
#include "graph/ops/strided.h"

static void cumsum_block(const nntc_call *call, const nntc_axis_block *b) {
  const nntc_cumsum_params *p = call->params;
  const nntc_dtype *dtype = call->out[0]->dtype;
  for (int64_t line = 0; line < b->rows * b->columns; line++) {
    const int64_t first = line / b->columns * b->x_row + line % b->columns;
    double sum = 0;
    for (int64_t i = 0; i < b->x_size; i++) {
      const int64_t at = first + (p->reverse ? b->x_size - 1 - i : i) * b->step;
      const double before = sum;
      sum += nntc_load_number(dtype, b->x, at);
      if (dtype == &nntc_dtype_int32) sum = nntc_wrap_int32((int64_t)sum);
      nntc_store_number(dtype, b->y, at, p->exclusive ? before : sum);
    }
  }
}

static void cumsum_run(const nntc_call *call) {
  nntc_run_along_axis(call, ((const nntc_cumsum_params *)call->params)->along.axis, cumsum_block);
}

static void cumsum_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  const nntc_cumsum_params *p = op->params;
  dx[0] = nntc_cumsum(g, dy[0], p->along.axis, p->exclusive, !p->reverse);
}

static const nntc_op_type cumsum = {
    .name = "cumsum",
    .params_size = sizeof(nntc_cumsum_params),
    .dtypes = {NNTC_TAKES_NUMBER},
    .batch = {nntc_batch_along_axis},
    .infer = nntc_infer_resized_axis,
    .gradient = cumsum_gradient,
    .run = cumsum_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .in_place = NNTC_OPERAND(0),
};

nntc_value nntc_cumsum(nntc_graph *g, nntc_value x, int axis, bool exclusive, bool reverse) {
  if (!nntc_require_axis(g, x, axis)) return 0;
  const nntc_cumsum_params params = {{axis, nntc_shape_of(g, x).dims[axis]}, exclusive, reverse};
  return NNTC_EMIT(g, &cumsum, .in = {x}, .params = &params);
}

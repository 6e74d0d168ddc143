/* The mask is a function of seed, step, stream and logical index, so it is never stored. The gradient is the same
 * op. */
#include "base/random.h"
#include "graph/ops/ops.h"

typedef struct {
  double rate;
  uint64_t stream;
} dropout_params;

uint64_t nntc_step_key(const nntc_step *step, uint64_t stream) {
  return nntc_random_bits(nntc_random_bits(step->seed, stream), (uint64_t)step->index);
}

nntc_dropout_mask nntc_dropout_mask_at(const nntc_step *step, uint64_t stream, double rate, int64_t first) {
  return (nntc_dropout_mask){nntc_step_key(step, stream), (uint32_t)first, 1, 1, (float)rate};
}

static void dropout_samples(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const dropout_params *p = call->params;
  const nntc_tensor *x = call->in[0];
  const int64_t size = nntc_shape_product(&x->shape, 1, x->shape.rank);
  const bool by_pixel = x->layout == NNTC_CHANNELS_LAST && nntc_layout_matters(&x->shape);
  const int64_t columns = by_pixel ? x->shape.dims[1] : size, rows = size / columns;
  nntc_dropout_mask mask = nntc_dropout_mask_at(call->step, p->stream, p->rate, 0);
  mask.column_step = (uint32_t)rows;
  for (int64_t at = begin * size; at < end * size; at += size) {
    mask.first = (uint32_t)(call->step->micro_batch * nntc_tensor_elements(x) + at);
    call->device->kernels->dropout(nntc_floats(call->out[0]) + at, nntc_floats(x) + at, rows, columns, &mask);
  }
}

static void dropout_run(const nntc_call *call) { nntc_split_samples(call, 6, dropout_samples); }

static void dropout_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  dx[0] = NNTC_EMIT(g, op->type, .in = {dy[0]}, .params = op->params);
}

static const nntc_op_type dropout = {
    .name = "dropout",
    .integer = {NNTC_INTEGER_TRAINING_ONLY},
    .params_size = sizeof(dropout_params),
    .gradient = dropout_gradient,
    .run = dropout_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .in_place = NNTC_OPERAND(0),
    .batch = {nntc_batch_random},
};

nntc_value nntc_dropout(nntc_graph *g, nntc_value x, double rate, uint64_t stream) {
  return NNTC_EMIT(g, &dropout, .in = {x}, .params = &(dropout_params){rate, stream});
}

bool nntc_op_is_dropout(const nntc_op *op) { return op->type == &dropout; }

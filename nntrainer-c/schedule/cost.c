#include "nntrainer-c/schedule/cost.h"

#include "graph/ops/memory_ops.h"

static const double FLOP_PER_NANOSECOND = 200, BYTES_PER_NANOSECOND = 30, DISPATCH_NANOSECONDS = 500;
static const double PACKED_BYTES_PER_NANOSECOND = 3; /* A matrix product first packs its weights. */

static double bytes_of(const nntc_graph *g, nntc_value value) {
  return value ? (double)nntc_tensor_bytes(nntc_tensor_of(g, value)) : 0;
}

double nntc_op_fixed_cost(const nntc_graph *g, const nntc_op *op) {
  double cost = op->type->is_view ? 0 : DISPATCH_NANOSECONDS;
  for (int in = op->type->updated_inputs; op->type->flop && in < NNTC_MAX_INPUTS; in++) {
    if (nntc_value_is_weight(g, op->in[in])) cost += bytes_of(g, op->in[in]) / PACKED_BYTES_PER_NANOSECOND;
  }
  return cost;
}

double nntc_op_cost(const nntc_graph *g, const nntc_op *op, const nntc_device *device) {
  const nntc_op_type *type = op->type;
  if (type->is_view) return 0;
  if (type == &nntc_op_page_in || type == &nntc_op_page_out || type == &nntc_op_write_back) {
    return nntc_paging_cost(nntc_tensor_bytes(nntc_tensor_of(g, op->in[0])));
  }
  double bytes = 0;
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) bytes += bytes_of(g, op->in[in]);
  for (int out = 0; out < NNTC_MAX_OUTPUTS; out++) bytes += bytes_of(g, op->out[out]);
  if (type == &nntc_op_take_micro_batch || type == &nntc_op_concat_micro_batches) {
    bytes = 2 * bytes_of(g, type == &nntc_op_take_micro_batch ? op->out[0] : op->in[0]);
  }
  nntc_call call = nntc_graph_call(g, op);
  call.device = device;
  return nntc_op_fixed_cost(g, op) + bytes / BYTES_PER_NANOSECOND +
         (type->flop ? type->flop(&call) / FLOP_PER_NANOSECOND : 0);
}

double nntc_graph_cost(const nntc_graph *g, const nntc_device *device) {
  double total = 0, iterations = 1;
  for (size_t i = 0; i < g->ops.count; i++) {
    const nntc_op *op = &g->ops.items[i];
    if (op->type == &nntc_op_micro_batch_begin) iterations = (double)g->micro_batches;
    total += iterations * nntc_op_cost(g, op, device);
    if (op->type == &nntc_op_micro_batch_end) iterations = 1;
  }
  return total;
}

/* Float ops that measure values. */
#include <float.h>
#include <math.h>

#include "tensor/integer/ops.h"

static void follow_run(const nntc_call *call) {
  const nntc_interval old = *(const nntc_interval *)call->in[0]->data;
  const float rate = old.low < old.high ? 0.05f : 1;
  const bool finite = call->device->kernels->all_within(call->in[1]->data, nntc_tensor_elements(call->in[1]), FLT_MAX);
  nntc_interval seen = {finite ? 0 : -INFINITY, FLT_MIN};
  call->device->kernels->widen_range(&seen.low, &seen.high, false, call->in[1]->data,
                                     nntc_tensor_elements(call->in[1]));
  *(nntc_interval *)call->out[0]->data =
      (nntc_interval){old.low + rate * (seen.low - old.low), fmaxf(old.high + rate * (seen.high - old.high), FLT_MIN)};
}

static const nntc_op_type follow_range = {
    .name = "follow_range", .run = follow_run, .layout = NNTC_NEEDS_ONE_LAYOUT, .stops_gradient = true};

nntc_value nntc_follow_range(nntc_graph *g, nntc_value range, nntc_value x) {
  return NNTC_EMIT(g, &follow_range, .in = {range, x});
}

static nntc_status show(const nntc_call *call) {
  const nntc_probe *probe = call->params;
  return probe->see(probe->self, probe->id, call->in[0]->data, nntc_tensor_elements(call->in[0]));
}

static const nntc_op_type probes[] = {
    {.name = "probe", .params_size = sizeof(nntc_probe), .check = show, .layout = NNTC_NEEDS_ONE_LAYOUT},
    {.name = "probe", .params_size = sizeof(nntc_probe), .check = show},
};

void nntc_attach_probe(nntc_graph *g, nntc_value x, nntc_probe probe, bool in_row_major_order) {
  (void)NNTC_EMIT(g, &probes[in_row_major_order], .in = {x}, .params = &probe);
}

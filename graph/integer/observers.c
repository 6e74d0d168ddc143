/* Observers: float ops that record the ranges of activations. */
#include <float.h>
#include <math.h>

#include "graph/integer/ops.h"

/* These rates apply per sample, so that the batch size does not matter. A range decays by a tenth in about 900 samples.
 * An outlier widens it only a little, which outweighs the decay once outliers exceed about 1% of the samples. */
#define DECAY (1.0 / 8192)
#define OUTLIER_WIDTHS 16
#define OUTLIER_PUSH 0.01

typedef struct {
  int64_t samples;
  const nntc_code_type *type;
  float limit;
} observer_params;

/* Updates the upper bound of a range, or the negated lower bound. */
static float update_bound(float end, float seen, double width) {
  if (seen <= end) return (float)(end + DECAY * (seen - end));
  const bool is_outlier = width > 2 * FLT_MIN && seen > end + OUTLIER_WIDTHS * width;
  return is_outlier ? (float)(end + OUTLIER_PUSH * width) : seen;
}

static void observe_run(const nntc_call *call) {
  const observer_params *p = call->params;
  const nntc_kernels *kernels = call->device->kernels;
  const float *x = call->in[1]->data;
  const int64_t count = *p->type ? nntc_tensor_elements(call->in[1]) : 0;
  const int64_t each = count % p->samples ? count : count / p->samples;
  nntc_interval range = *(const nntc_interval *)call->in[0]->data;
  for (int64_t at = 0; at < count; at += each) {
    nntc_interval seen = {0, 0};
    kernels->update_min_max(&seen.low, &seen.high, false, x + at, each);
    const double width = (double)range.high - range.low;
    range = (nntc_interval){-update_bound(-range.low, -seen.low, width), update_bound(range.high, seen.high, width)};
  }
  range.high = kernels->all_within(x, count, p->limit) ? fmaxf(range.high, FLT_MIN) : INFINITY;
  *(nntc_interval *)call->out[0]->data = range;
}

static const nntc_op_type observe_range = {.name = "observe_range",
                                           .params_size = sizeof(observer_params),
                                           .run = observe_run,
                                           .layout = NNTC_NEEDS_ONE_LAYOUT,
                                           .stops_gradient = true};

nntc_value nntc_observe_range(nntc_graph *g, nntc_value range, nntc_value x, int64_t samples,
                              const nntc_code_type *type, float limit) {
  return NNTC_EMIT(g, &observe_range, .in = {range, x}, .params = &(observer_params){samples, type, limit});
}

static nntc_status run_probe(const nntc_call *call) {
  const nntc_probe *probe = call->params;
  return probe->see(probe->self, probe->id, call->in[0]->data, nntc_tensor_elements(call->in[0]));
}

static const nntc_op_type probes[] = {
    {.name = "probe",
     .params_size = sizeof(nntc_probe),
     .check = run_probe,
     .batch = {nntc_batch_unaffected},
     .layout = NNTC_NEEDS_ONE_LAYOUT},
    {.name = "probe", .params_size = sizeof(nntc_probe), .check = run_probe, .batch = {nntc_batch_unaffected}},
};

void nntc_attach_probe(nntc_graph *g, nntc_value x, nntc_probe probe, bool in_row_major_order) {
  (void)NNTC_EMIT(g, &probes[in_row_major_order], .in = {x}, .params = &probe);
}

/* Float ops that measure values. */
#include <float.h>
#include <math.h>

#include "graph/integer/ops.h"

/* Each is for one sample, so that the batch size does not matter. A range loses a tenth in about 900 samples. Samples
 * far outside it push it only a little, which outweighs that loss once they are more than about 1% of all. */
#define DECAY (1.0 / 8192)
#define OUTLIER_WIDTHS 16
#define OUTLIER_PUSH 0.01

typedef struct {
  int64_t samples;
  const nntc_code_type *type;
  float limit;
} follow_params;

/* For the upper end of a range, or for the negated lower end. */
static float follow_end(float end, float seen, double width) {
  if (seen <= end) return (float)(end + DECAY * (seen - end));
  const bool is_outlier = width > 2 * FLT_MIN && seen > end + OUTLIER_WIDTHS * width;
  return is_outlier ? (float)(end + OUTLIER_PUSH * width) : seen;
}

static void follow_run(const nntc_call *call) {
  const follow_params *p = call->params;
  const nntc_kernels *kernels = call->device->kernels;
  const float *x = call->in[1]->data;
  const int64_t count = *p->type ? nntc_tensor_elements(call->in[1]) : 0;
  const int64_t each = count % p->samples ? count : count / p->samples;
  nntc_interval range = *(const nntc_interval *)call->in[0]->data;
  for (int64_t at = 0; at < count; at += each) {
    nntc_interval seen = {0, 0};
    kernels->update_min_max(&seen.low, &seen.high, false, x + at, each);
    const double width = (double)range.high - range.low;
    range = (nntc_interval){-follow_end(-range.low, -seen.low, width), follow_end(range.high, seen.high, width)};
  }
  range.high = kernels->all_within(x, count, p->limit) ? fmaxf(range.high, FLT_MIN) : INFINITY;
  *(nntc_interval *)call->out[0]->data = range;
}

static const nntc_op_type follow_range = {.name = "follow_range",
                                          .params_size = sizeof(follow_params),
                                          .run = follow_run,
                                          .layout = NNTC_NEEDS_ONE_LAYOUT,
                                          .stops_gradient = true};

nntc_value nntc_observe_range(nntc_graph *g, nntc_value range, nntc_value x, int64_t samples,
                              const nntc_code_type *type, float limit) {
  return NNTC_EMIT(g, &follow_range, .in = {range, x}, .params = &(follow_params){samples, type, limit});
}

static nntc_status show(const nntc_call *call) {
  const nntc_probe *probe = call->params;
  return probe->see(probe->self, probe->id, call->in[0]->data, nntc_tensor_elements(call->in[0]));
}

static const nntc_op_type probes[] = {
    {.name = "probe",
     .params_size = sizeof(nntc_probe),
     .check = show,
     .batch = {nntc_batch_unaffected},
     .layout = NNTC_NEEDS_ONE_LAYOUT},
    {.name = "probe", .params_size = sizeof(nntc_probe), .check = show, .batch = {nntc_batch_unaffected}},
};

void nntc_attach_probe(nntc_graph *g, nntc_value x, nntc_probe probe, bool in_row_major_order) {
  (void)NNTC_EMIT(g, &probes[in_row_major_order], .in = {x}, .params = &probe);
}

/* Losses. All three have the gradient (prediction - label) * factor, where the prediction is x itself or the
 * probabilities that the logits x stand for. */
#include <math.h>

#include "tensor/ops/ops.h"

typedef struct {
  double (*total)(const nntc_call *call);
  double mean_over, gradient_factor;
} loss_params;

enum { X, LABEL, PREDICTION };

static void difference_range(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const float scale = (float)(*(const double *)call->params * *nntc_floats(call->in[2]));
  call->device->kernels->scaled_difference(nntc_floats(call->out[0]) + begin, nntc_floats(call->in[0]) + begin,
                                           nntc_floats(call->in[1]) + begin, end - begin, scale);
}

static void difference_run(const nntc_call *call) { nntc_split_elements(call, 3, difference_range); }

static const nntc_op_type loss_gradient_op = {
    .name = "loss_gradient",
    .params_size = sizeof(double),
    .run = difference_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
    .in_place = NNTC_OPERAND(0) | NNTC_OPERAND(1),
};

static void loss_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  const loss_params *p = op->params;
  dx[X] = NNTC_EMIT(g, &loss_gradient_op, .in = {op->in[PREDICTION], op->in[LABEL], dy[0]},
                    .params = &(double){p->gradient_factor / p->mean_over});
}

static nntc_status loss_infer(const nntc_call *call, nntc_raw_tensor *out) {
  out[0].shape = (nntc_shape){0};
  return nntc_infer_same_shapes(call, out);
}

static void loss_run(const nntc_call *call) {
  const loss_params *p = call->params;
  *nntc_floats(call->out[0]) = (float)(p->total(call) / p->mean_over);
}

static const nntc_op_type loss = {
    .name = "loss",
    .params_size = sizeof(loss_params),
    .infer = loss_infer,
    .gradient = loss_gradient,
    .run = loss_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
};

static double elements_of(const nntc_graph *g, nntc_value x) {
  return (double)nntc_tensor_elements(nntc_tensor_of(g, x));
}

static double squared_error_total(const nntc_call *call) {
  return call->device->kernels->squared_distance(call->in[X]->data, call->in[LABEL]->data,
                                                 nntc_tensor_elements(call->in[X]));
}

nntc_value nntc_mean_squared_error(nntc_graph *g, nntc_value x, nntc_value label) {
  return NNTC_EMIT(g, &loss, .in = {x, label, x}, .params = &(loss_params){squared_error_total, elements_of(g, x), 2});
}

/* Labels are mostly zero, so few logarithms are taken. A NaN is passed on whatever its label. */
static double softmax_total(const nntc_call *call) {
  const float *p = call->in[PREDICTION]->data, *label = call->in[LABEL]->data;
  double total = 0;
  for (int64_t i = 0, count = nntc_tensor_elements(call->in[X]); i < count; i++) {
    if (label[i] != 0 || isnan(p[i])) total -= label[i] * log(p[i] + 1e-20);
  }
  return total;
}

nntc_value nntc_softmax_cross_entropy(nntc_graph *g, nntc_value logits, nntc_value probabilities, nntc_value label) {
  const loss_params params = {softmax_total, (double)nntc_shape_of(g, logits).dims[0], 1};
  return NNTC_EMIT(g, &loss, .in = {logits, label, probabilities}, .params = &params);
}

static double sigmoid_total(const nntc_call *call) {
  return call->device->kernels->sigmoid_cross_entropy(call->in[X]->data, call->in[LABEL]->data,
                                                      nntc_tensor_elements(call->in[X]));
}

nntc_value nntc_sigmoid_cross_entropy(nntc_graph *g, nntc_value logits, nntc_value probabilities, nntc_value label) {
  const loss_params params = {sigmoid_total, elements_of(g, logits), 1};
  return NNTC_EMIT(g, &loss, .in = {logits, label, probabilities}, .params = &params);
}

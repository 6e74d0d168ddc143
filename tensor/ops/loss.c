/* Losses. The first three have the gradient (prediction - label) * factor, where the prediction is x itself or the
 * probabilities that the logits x stand for. */
#include <math.h>

#include "tensor/ops/ops.h"

typedef struct {
  double (*total)(const nntc_call *call);
  double mean_over, gradient_factor;
} loss_params;

enum { X, LABEL, PREDICTION };
static const double TINY = 1e-20; /* Keeps the logarithm of a probability finite. */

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
    if (label[i] != 0 || isnan(p[i])) total -= label[i] * log(p[i] + TINY);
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

/* As t goes to 0, so does t * log(t / x), whatever x is. */
static double divergence_total(const nntc_call *call) {
  const float *x = call->in[X]->data, *label = call->in[LABEL]->data;
  double total = 0;
  for (int64_t i = 0, count = nntc_tensor_elements(call->in[X]); i < count; i++) {
    if (label[i] != 0 || isnan(x[i])) total += label[i] * log(label[i] / (x[i] + TINY));
  }
  return total;
}

static void divergence_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  const nntc_value ratio = nntc_pairwise(g, NNTC_QUOTIENT, op->in[LABEL], nntc_apply(g, NNTC_PLUS_K, op->in[X], TINY));
  dx[X] = nntc_multiply(g, ratio, nntc_reshape(g, nntc_scale(g, dy[0], -1), NNTC_SHAPE(1, 1, 1, 1)));
}

static const nntc_op_type divergence = {
    .name = "divergence",
    .params_size = sizeof(loss_params),
    .infer = loss_infer,
    .gradient = divergence_gradient,
    .run = loss_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
};

nntc_value nntc_divergence(nntc_graph *g, nntc_value x, nntc_value label) {
  return NNTC_EMIT(g, &divergence, .in = {x, label}, .params = &(loss_params){divergence_total, 1});
}

static double unit_total(const nntc_call *call) {
  return nntc_find_not_finite(call->in[X]->data, nntc_tensor_elements(call->in[X])) < 0 ? 1 : NAN;
}

static void unit_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  dx[X] = nntc_stretch(g, nntc_reshape(g, dy[0], NNTC_SHAPE(1, 1, 1, 1)), nntc_shape_of(g, op->in[X]));
}

static const nntc_op_type constant_derivative = {
    .name = "constant_derivative",
    .params_size = sizeof(loss_params),
    .infer = loss_infer,
    .gradient = unit_gradient,
    .run = loss_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
};

nntc_value nntc_constant_derivative(nntc_graph *g, nntc_value x) {
  return NNTC_EMIT(g, &constant_derivative, .in = {x, x}, .params = &(loss_params){unit_total, 1},
                   .mixes_samples = true);
}

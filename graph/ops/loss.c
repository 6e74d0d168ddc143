/* Losses. Each reads x, the label and the prediction, which is x itself or the probabilities of the logits x. */
#include <float.h>
#include <math.h>

#include "graph/labels.h"
#include "graph/ops/ops.h"

typedef struct {
  double (*total)(const nntc_call *call);
  double mean_over, gradient_factor;
} loss_params;

enum { X, LABEL, PREDICTION };

/* The mean squared error and the sigmoid cross-entropy have the gradient (prediction - label) * factor. */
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

static nntc_status loss_infer(const nntc_call *call, nntc_tensor *out) {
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
    .batch = {nntc_batch_loss},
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

static double sigmoid_total(const nntc_call *call) {
  return call->device->kernels->sigmoid_cross_entropy(call->in[X]->data, call->in[LABEL]->data,
                                                      nntc_tensor_elements(call->in[X]));
}

nntc_value nntc_sigmoid_cross_entropy(nntc_graph *g, nntc_value logits, nntc_value probabilities, nntc_value label) {
  const loss_params params = {sigmoid_total, elements_of(g, logits), 1};
  return NNTC_EMIT(g, &loss, .in = {logits, label, probabilities}, .params = &params);
}

/* A mean over the elements, whose gradient is no multiple of their differences. */
typedef struct {
  enum { HUBER, WEIGHTED_SIGMOID } kind;
  double delta; /* 0 gives the absolute error. */
  nntc_label_weighting weighting;
  nntc_class_layout layout;
} elementwise_params;

/* The factors of -log(1 - p) and of -log(p) in an element's binary cross-entropy. */
typedef struct {
  double negative, positive;
} binary_target;

static binary_target target_at(const elementwise_params *p, const float *labels, int64_t i) {
  const double label = labels[i] + p->weighting.smoothing * (0.5 - labels[i]);
  if (!p->weighting.class_weights) return (binary_target){1 - label, label};
  const float *weights = p->weighting.class_weights + 2 * (i / p->layout.stride % p->layout.classes);
  return (binary_target){weights[0] * (1 - label), weights[1] * label};
}

static double element_loss(const elementwise_params *p, const float *x, const float *labels, int64_t i) {
  if (p->kind == WEIGHTED_SIGMOID) {
    const binary_target target = target_at(p, labels, i);
    const double linear = x[i] > 0 ? target.negative * x[i] : -target.positive * x[i];
    return linear + (target.negative + target.positive) * log1pf(expf(-fabsf(x[i])));
  }
  const double error = fabs((double)x[i] - labels[i]);
  if (p->delta == 0) return error;
  return error < p->delta ? error * error / 2 : p->delta * (error - p->delta / 2);
}

static double element_derivative(const elementwise_params *p, const float *predictions, const float *labels,
                                 int64_t i) {
  if (p->kind == WEIGHTED_SIGMOID) {
    const binary_target target = target_at(p, labels, i);
    return predictions[i] * (target.negative + target.positive) - target.positive;
  }
  const double error = (double)predictions[i] - labels[i];
  if (p->delta == 0) return (error > 0) - (error < 0);
  return fabs(error) < p->delta ? error : copysign(p->delta, error);
}

static void elementwise_run(const nntc_call *call) {
  const int64_t count = nntc_tensor_elements(call->in[X]);
  double total = 0;
  for (int64_t i = 0; i < count; i++) total += element_loss(call->params, call->in[X]->data, call->in[LABEL]->data, i);
  *nntc_floats(call->out[0]) = (float)(total / (double)count);
}

/* The inputs are the prediction, the label and the gradient of the loss. */
static void elementwise_gradient_range(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const double scale = *nntc_floats(call->in[2]) / (double)nntc_tensor_elements(call->in[0]);
  float *dx = nntc_floats(call->out[0]);
  for (int64_t i = begin; i < end; i++) {
    dx[i] = (float)(scale * element_derivative(call->params, call->in[0]->data, call->in[LABEL]->data, i));
  }
}

static void elementwise_gradient_run(const nntc_call *call) {
  nntc_split_elements(call, 8, elementwise_gradient_range);
}

static const nntc_op_type elementwise_gradient_op = {
    .name = "loss_gradient",
    .params_size = sizeof(elementwise_params),
    .run = elementwise_gradient_run,
    .in_place = NNTC_OPERAND(0) | NNTC_OPERAND(1),
};

static void elementwise_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  dx[X] =
      NNTC_EMIT(g, &elementwise_gradient_op, .in = {op->in[PREDICTION], op->in[LABEL], dy[0]}, .params = op->params);
}

static const nntc_op_type elementwise_loss = {
    .name = "loss",
    .params_size = sizeof(elementwise_params),
    .infer = loss_infer,
    .gradient = elementwise_gradient,
    .run = elementwise_run,
    .batch = {nntc_batch_loss},
};

nntc_value nntc_huber_loss(nntc_graph *g, nntc_value x, nntc_value label, double delta) {
  return NNTC_EMIT(g, &elementwise_loss, .in = {x, label, x}, .params = &(elementwise_params){HUBER, delta});
}

nntc_value nntc_mean_absolute_error(nntc_graph *g, nntc_value x, nntc_value label) {
  return nntc_huber_loss(g, x, label, 0);
}

nntc_value nntc_weighted_sigmoid_cross_entropy(nntc_graph *g, nntc_value logits, nntc_value probabilities,
                                               nntc_value label, int axis, nntc_label_weighting weighting) {
  if (!weighting.class_weights && weighting.smoothing == 0) {
    return nntc_sigmoid_cross_entropy(g, logits, probabilities, label);
  }
  const nntc_shape shape = nntc_shape_without_first(&nntc_tensor_of(g, logits)->shape);
  const elementwise_params params = {WEIGHTED_SIGMOID, 0, weighting, nntc_class_layout_of(&shape, shape.rank - axis)};
  return NNTC_EMIT(g, &elementwise_loss, .in = {logits, label, probabilities}, .params = &params);
}

/* What the prediction of a loss between distributions is. */
typedef enum { SOFTMAX_OF_X, SIGMOID_OF_X, X_ITSELF } prediction_kind;

typedef struct {
  prediction_kind prediction;
  bool subtracts_entropy; /* Which turns the cross-entropy into the divergence. */
} entropy_params;

/* A micro-batch takes an equal share of the labeled samples, since the results of micro-batches are averaged. */
static double samples_in_mean(const nntc_call *call) {
  const nntc_step *step = call->step;
  const int64_t seen = call->in[LABEL]->shape.dims[0];
  if (!step->unlabeled_samples) return (double)seen;
  return (double)(nntc_max(step->samples - step->unlabeled_samples, 1) * seen) / (double)step->samples;
}

static double log_sum_exp(const float *x, int64_t count) {
  double largest = -FLT_MAX, sum = 0;
  for (int64_t i = 0; i < count; i++) largest = fmax(largest, x[i]);
  for (int64_t i = 0; i < count; i++) sum += exp(x[i] - largest);
  return sum == 0 ? 0 : largest + log(sum);
}

/* Labels are mostly zero, so few logarithms are taken. A NaN is passed on whatever its label. Where a probability
 * has underflowed, its logarithm comes from the logits. */
static double row_entropy(const entropy_params *p, const float *x, const float *label, const float *prediction,
                          int64_t width) {
  double total = 0, normalizer = p->prediction == SOFTMAX_OF_X ? NAN : 0;
  for (int64_t i = 0; i < width; i++) {
    if (label[i] == 0 && !isnan(prediction[i])) continue;
    const bool underflows = prediction[i] < 1e-30f && p->prediction != X_ITSELF;
    if (underflows && isnan(normalizer)) normalizer = log_sum_exp(x, width);
    total -= label[i] * (underflows ? x[i] - normalizer : log((double)prediction[i]));
    if (p->subtracts_entropy) total += label[i] * log((double)label[i]);
  }
  return total;
}

static void entropy_run(const nntc_call *call) {
  const int64_t width = nntc_shape_last(&call->in[X]->shape), count = nntc_tensor_elements(call->in[X]);
  double total = 0;
  for (int64_t at = 0; at < count; at += width) {
    total += row_entropy(call->params, nntc_floats(call->in[X]) + at, nntc_floats(call->in[LABEL]) + at,
                         nntc_floats(call->in[PREDICTION]) + at, width);
  }
  *nntc_floats(call->out[0]) = (float)(total / samples_in_mean(call));
}

/* The inputs are the prediction, the label and the gradient of the loss. */
static void entropy_gradient_rows(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const nntc_kernels *kernels = call->device->kernels;
  const prediction_kind kind = ((const entropy_params *)call->params)->prediction;
  const int64_t width = nntc_shape_last(&call->out[0]->shape);
  const float scale = (float)(1 / samples_in_mean(call) * *nntc_floats(call->in[2]));
  for (int64_t at = begin * width; at < end * width; at += width) {
    const float *p = nntc_floats(call->in[0]) + at, *label = nntc_floats(call->in[LABEL]) + at;
    float *dx = nntc_floats(call->out[0]) + at;
    const float sum = (float)kernels->sum(label, width);
    if (kind == SOFTMAX_OF_X && sum == 1) {
      kernels->scaled_difference(dx, p, label, width, scale);
    } else if (kind == SOFTMAX_OF_X) {
      for (int64_t i = 0; i < width; i++) dx[i] = (p[i] * sum - label[i]) * scale;
    } else {
      for (int64_t i = 0; i < width; i++) {
        dx[i] = label[i] == 0 ? 0 : label[i] * scale * (kind == SIGMOID_OF_X ? p[i] - 1 : -1 / p[i]);
      }
    }
  }
}

static void entropy_gradient_run(const nntc_call *call) { nntc_split_rows(call, 3, entropy_gradient_rows); }

static const nntc_op_type entropy_gradient_op = {
    .name = "loss_gradient",
    .params_size = sizeof(entropy_params),
    .run = entropy_gradient_run,
    .in_place = NNTC_OPERAND(0) | NNTC_OPERAND(1),
};

static void entropy_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  dx[X] = NNTC_EMIT(g, &entropy_gradient_op, .in = {op->in[PREDICTION], op->in[LABEL], dy[0]}, .params = op->params);
}

static const nntc_op_type entropy = {
    .name = "loss",
    .params_size = sizeof(entropy_params),
    .infer = loss_infer,
    .gradient = entropy_gradient,
    .run = entropy_run,
    .batch = {nntc_batch_loss},
};

nntc_value nntc_softmax_cross_entropy(nntc_graph *g, nntc_value logits, nntc_value probabilities, nntc_value label) {
  return NNTC_EMIT(g, &entropy, .in = {logits, label, probabilities}, .params = &(entropy_params){SOFTMAX_OF_X});
}

/* Behind a softmax or a sigmoid it works on the logits, whose gradient does not vanish with the probability. */
nntc_value nntc_kl_divergence(nntc_graph *g, nntc_value x, nntc_value label) {
  const nntc_op *source = nntc_producer_of(g, x);
  while (source && source->type->is_view) source = nntc_producer_of(g, source->in[0]);
  const bool has_logits = source && (nntc_op_is_softmax(source) || nntc_op_is_sigmoid(source)) &&
                          nntc_shape_of(g, source->out[0]).dims[0] == nntc_shape_of(g, x).dims[0];
  if (!has_logits) return NNTC_EMIT(g, &entropy, .in = {x, label, x}, .params = &(entropy_params){X_ITSELF, true});
  const entropy_params params = {nntc_op_is_softmax(source) ? SOFTMAX_OF_X : SIGMOID_OF_X, true};
  const nntc_value logits = source->in[0], probabilities = source->out[0];
  label = nntc_reshape(g, label, nntc_shape_of(g, logits));
  return NNTC_EMIT(g, &entropy, .in = {logits, label, probabilities}, .params = &params);
}

static double unit_total(const nntc_call *call) {
  return nntc_find_not_finite(call->in[X]->data, nntc_tensor_elements(call->in[X])) < 0 ? 1 : NAN;
}

static void unit_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  const nntc_shape shape = nntc_shape_of(g, op->in[X]);
  nntc_shape ones = shape;
  for (int axis = 0; axis < ones.rank; axis++) ones.dims[axis] = 1;
  dx[X] = nntc_broadcast_to(g, nntc_reshape(g, dy[0], ones), shape);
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
  return NNTC_EMIT(g, &constant_derivative, .in = {x, x}, .params = &(loss_params){unit_total, 1});
}

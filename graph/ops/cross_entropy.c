/* Cross-entropy with class weights and label smoothing. For class indices, neither probabilities nor one-hot rows are
 * kept. */
#include <inttypes.h>
#include <string.h>

#include "graph/labels.h"
#include "graph/ops/linear_cross_entropy.h"
#include "graph/ops/memory_ops.h"
#include "graph/ops/ops.h"

enum { LOGITS, LABELS, MEAN_WEIGHT, DY };

typedef struct {
  nntc_label_weighting weighting;
  int64_t classes;
} entropy_params;

static double weight_of(const entropy_params *p, int64_t class_index) {
  return p->weighting.class_weights ? p->weighting.class_weights[class_index] : 1;
}

static nntc_status check_labels(const nntc_call *call) {
  const int64_t classes = *(const int64_t *)call->params;
  const int32_t *labels = call->in[0]->data;
  for (int64_t i = 0, count = nntc_tensor_elements(call->in[0]); i < count; i++) {
    if (labels[i] == NNTC_IGNORE_INDEX || (labels[i] >= 0 && labels[i] < classes)) continue;
    return NNTC_FAIL(NNTC_BAD_DATA, "label %" PRId32 " is out of range: the classes are 0 to %" PRId64, labels[i],
                     classes - 1);
  }
  return NNTC_OK;
}

static const nntc_op_type require_labels = {
    .name = "require_labels",
    .params_size = sizeof(int64_t),
    .dtypes = {NNTC_TAKES_INT32},
    .batch = {nntc_batch_unaffected},
    .check = check_labels,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
};

static nntc_status infer_scalar(const nntc_call *call, nntc_tensor *out) {
  out[0] = nntc_float_tensor((nntc_shape){0});
  return NNTC_OK;
}

/* The mean is over all class indices, ignored or not, or over the samples of probabilities that have a label. */
static void mean_weight_run(const nntc_call *call) {
  const entropy_params *p = call->params;
  const nntc_tensor *labels = call->in[0];
  int64_t count = labels->dtype == &nntc_dtype_int32 ? nntc_tensor_elements(labels) : 0;
  for (int64_t i = 0; labels->dtype != &nntc_dtype_int32 && i < labels->shape.dims[0]; i++) {
    count += nntc_has_class_label(labels, i);
  }
  const double total = nntc_total_label_weight(labels, p->weighting.class_weights, p->classes);
  *nntc_floats(call->out[0]) = (float)(total / (double)nntc_max(count, 1));
}

#define MEAN_WEIGHT_OP                                                                               \
  .name = "mean_label_weight", .params_size = sizeof(entropy_params), .dtypes = {NNTC_TAKES_NUMBER}, \
  .infer = infer_scalar, .run = mean_weight_run

const nntc_op_type nntc_op_mean_label_weight = {MEAN_WEIGHT_OP, .batch = {nntc_batch_unaffected}};

/* Labels that other ops compute exist only a micro-batch at a time, so counting them mixes samples. */
static const nntc_op_type mean_computed_label_weight = {MEAN_WEIGHT_OP};

static nntc_value mean_label_weight(nntc_graph *g, nntc_value labels, const entropy_params *params) {
  nntc_value source = labels;
  for (const nntc_op *op; (op = nntc_producer_of(g, source)) && op->type->batch.rule == nntc_batch_random;) {
    if (op->in[1]) break;
    source = op->in[0];
  }
  const bool is_port = g->values.items[source].kind == NNTC_VALUE_BATCH;
  return NNTC_EMIT(g, is_port ? &nntc_op_mean_label_weight : &mean_computed_label_weight, .in = {labels},
                   .params = params);
}

/* The results of micro-batches are averaged, so each takes an equal part of the weight of the batch's labels. */
static double mean_factor(const nntc_call *call) {
  const double total = *nntc_floats(call->in[MEAN_WEIGHT]) * (double)nntc_tensor_elements(call->in[LABELS]);
  return total > 0 ? 1 / total : 0;
}

static double sum_of_weights(const entropy_params *p) {
  double sum = 0;
  for (int64_t i = 0; i < p->classes; i++) sum += weight_of(p, i);
  return sum;
}

/* A row's target is the weighted, smoothed one-hot row, and its gradient is softmax * sum(target) - target. */
static void gradient_rows(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const entropy_params *p = call->params;
  const int64_t classes = p->classes, rows_at_once = nntc_ceil_div(NNTC_CHUNK_FLOATS, classes);
  const int32_t *labels = call->in[LABELS]->data;
  const double scale = mean_factor(call) * *nntc_floats(call->in[DY]);
  const double on_label = scale * (1 - p->weighting.smoothing),
               on_each = scale * p->weighting.smoothing / (double)classes;
  const double on_all = on_each != 0 ? on_each * sum_of_weights(p) : 0;
  for (int64_t row = begin; row < end; row++) {
    float *dx = nntc_floats(call->out[0]) + row * classes;
    if ((row - begin) % rows_at_once == 0) {
      call->device->kernels->softmax(dx, nntc_floats(call->in[LOGITS]) + row * classes,
                                     nntc_min(rows_at_once, end - row), classes);
    }
    if (labels[row] == NNTC_IGNORE_INDEX) {
      memset(dx, 0, (size_t)classes * sizeof *dx);
      continue;
    }
    const double hot = on_label * weight_of(p, labels[row]), probability = dx[labels[row]];
    const float sum = (float)(hot + on_all);
    for (int64_t i = 0; i < classes; i++) dx[i] *= sum;
    dx[labels[row]] = (float)(probability * (hot + on_all) - hot);
    for (int64_t i = 0; on_each != 0 && i < classes; i++) dx[i] -= (float)(on_each * weight_of(p, i));
  }
}

static void split_labels(const nntc_call *call, int64_t work, nntc_range_fn *run) {
  const entropy_params *p = call->params;
  nntc_threads_split(call->device->threads, nntc_tensor_elements(call->in[LABELS]), work * p->classes, run, call);
}

static void gradient_run(const nntc_call *call) { split_labels(call, 8, gradient_rows); }

/* Each op has two types. With the classes on the channels, the channels-last layout makes their rows consecutive. */
#define GRADIENT_OP                                                                                                 \
  .name = "cross_entropy_gradient", .params_size = sizeof(entropy_params), .dtypes = {[LABELS] = NNTC_TAKES_INT32}, \
  .run = gradient_run, .in_place = NNTC_OPERAND(LOGITS)

static const nntc_op_type gradient_ops[] = {{GRADIENT_OP}, {GRADIENT_OP, .layout = NNTC_NEEDS_CHANNELS_LAST}};

static void emit_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  dx[LOGITS] = NNTC_EMIT(g, &gradient_ops[op->type->layout == NNTC_NEEDS_CHANNELS_LAST],
                         .in = {op->in[LOGITS], op->in[LABELS], op->in[MEAN_WEIGHT], dy[0]}, .params = op->params);
}

static size_t cross_entropy_scratch(const nntc_call *call) {
  return (size_t)nntc_tensor_elements(call->in[LABELS]) * sizeof(float);
}

static float row_loss(const nntc_call *call, const float *x, int64_t label) {
  const entropy_params *p = call->params;
  const double smoothing = p->weighting.smoothing, log_loss = call->device->kernels->log_loss(x, p->classes, label);
  double of_all = 0;
  for (int64_t i = 0; smoothing > 0 && i < p->classes; i++) of_all += weight_of(p, i) * (log_loss + x[label] - x[i]);
  return (float)((1 - smoothing) * weight_of(p, label) * log_loss + smoothing / (double)p->classes * of_all);
}

static void loss_rows(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const int64_t classes = ((const entropy_params *)call->params)->classes;
  const int32_t *labels = call->in[LABELS]->data;
  float *losses = call->scratch;
  for (int64_t row = begin; row < end; row++) {
    const float *x = nntc_floats(call->in[LOGITS]) + row * classes;
    losses[row] = labels[row] == NNTC_IGNORE_INDEX ? 0 : row_loss(call, x, labels[row]);
  }
}

/* The rows are summed in order, so that the result does not depend on the number of threads. */
static void cross_entropy_run(const nntc_call *call) {
  split_labels(call, 4, loss_rows);
  const double sum = call->device->kernels->sum(call->scratch, nntc_tensor_elements(call->in[LABELS]));
  *nntc_floats(call->out[0]) = (float)(sum * mean_factor(call));
}

#define LOSS_OP                                                                                            \
  .name = "cross_entropy", .params_size = sizeof(entropy_params), .dtypes = {[LABELS] = NNTC_TAKES_INT32}, \
  .batch = {nntc_batch_loss}, .infer = infer_scalar, .gradient = emit_gradient,                            \
  .scratch_bytes = cross_entropy_scratch, .run = cross_entropy_run

static const nntc_op_type loss_ops[] = {{LOSS_OP}, {LOSS_OP, .layout = NNTC_NEEDS_CHANNELS_LAST}};

bool nntc_op_is_plain_cross_entropy(const nntc_op *op) {
  const entropy_params *p = op->params;
  return op->type == &loss_ops[0] && !p->weighting.class_weights && p->weighting.smoothing == 0;
}

/* Views a value as images, whose channels are the axis. */
static nntc_value with_axis_as_channels(nntc_graph *g, nntc_value x, int axis) {
  const nntc_shape shape = nntc_shape_of(g, x);
  if (axis == 1 && shape.rank == 4) return x;
  return nntc_reshape(g, x,
                      NNTC_SHAPE(nntc_shape_product(&shape, 0, axis), shape.dims[axis], 1,
                                 nntc_shape_product(&shape, axis + 1, shape.rank)));
}

nntc_value nntc_cross_entropy(nntc_graph *g, nntc_value logits, nntc_value labels, int axis,
                              nntc_label_weighting weighting) {
  if (!nntc_require_axis(g, logits, axis)) return 0;
  const nntc_shape shape = nntc_shape_of(g, logits), given = nntc_shape_of(g, labels);
  const entropy_params params = {weighting, shape.dims[axis]};
  nntc_shape rows = shape;
  rows.dims[axis] = 1;
  if (!nntc_shape_equal(&rows, &given)) {
    return NNTC_GRAPH_FAIL(g, "logits of shape %s take class indices of shape %s, not %s",
                           nntc_shape_format(&shape).text, nntc_shape_format(&rows).text,
                           nntc_shape_format(&given).text);
  }
  nntc_emit_op(g, (nntc_op){&require_labels, {labels}, .params = &params.classes});
  const nntc_value mean_weight = mean_label_weight(g, labels, &params);
  const bool uses_channels = axis != shape.rank - 1;
  if (uses_channels) {
    logits = with_axis_as_channels(g, logits, axis);
    labels = with_axis_as_channels(g, labels, axis);
  }
  return NNTC_EMIT(g, &loss_ops[uses_channels], .in = {logits, labels, mean_weight}, .params = &params);
}

static void target_rows(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const entropy_params *p = call->params;
  const double smoothing = p->weighting.smoothing, mean_weight = call->in[1]->data ? *nntc_floats(call->in[1]) : 1;
  const double scale = mean_weight > 0 ? 1 / mean_weight : 0;
  for (int64_t at = begin * p->classes; at < end * p->classes; at += p->classes) {
    const float *label = nntc_floats(call->in[0]) + at;
    float *target = nntc_floats(call->out[0]) + at;
    const double on_each = smoothing * call->device->kernels->sum(label, p->classes) / (double)p->classes;
    for (int64_t i = 0; i < p->classes; i++) {
      target[i] = (float)(scale * weight_of(p, i) * ((1 - smoothing) * label[i] + on_each));
    }
  }
}

static void target_run(const nntc_call *call) { nntc_split_rows(call, 4, target_rows); }

static const nntc_op_type weighted_target = {
    .name = "weighted_target",
    .params_size = sizeof(entropy_params),
    .batch = {nntc_batch_per_sample},
    .run = target_run,
};

nntc_value nntc_weighted_target(nntc_graph *g, nntc_value probabilities, nntc_label_weighting weighting) {
  if (!weighting.class_weights && weighting.smoothing == 0) return probabilities;
  const entropy_params params = {weighting, nntc_shape_last(&nntc_tensor_of(g, probabilities)->shape)};
  const nntc_value mean_weight = weighting.class_weights ? mean_label_weight(g, probabilities, &params) : 0;
  return NNTC_EMIT(g, &weighted_target, .in = {probabilities, mean_weight}, .params = &params);
}

/* Cross-entropy between logits and class indices. Neither probabilities nor one-hot rows are kept. */
#include <inttypes.h>
#include <string.h>

#include "graph/ops/memory_ops.h"
#include "graph/ops/ops.h"

enum { LOGITS, LABELS, LABELED_FRACTION, DY };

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

static void labeled_fraction_run(const nntc_call *call) {
  const int32_t *labels = call->in[0]->data;
  const int64_t count = nntc_tensor_elements(call->in[0]);
  int64_t counted = 0;
  for (int64_t i = 0; i < count; i++) counted += labels[i] != NNTC_IGNORE_INDEX;
  *nntc_floats(call->out[0]) = (float)((double)counted / (double)count);
}

const nntc_op_type nntc_op_labeled_fraction = {
    .name = "labeled_fraction",
    .dtypes = {NNTC_TAKES_INT32},
    .batch = {nntc_batch_unaffected},
    .infer = infer_scalar,
    .run = labeled_fraction_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
};

/* Labels that ops compute exist only a micro-batch at a time, so counting them mixes samples. */
static const nntc_op_type computed_labeled_fraction = {
    .name = "labeled_fraction",
    .dtypes = {NNTC_TAKES_INT32},
    .infer = infer_scalar,
    .run = labeled_fraction_run,
    .layout = NNTC_NEEDS_ONE_LAYOUT,
};

static nntc_value labeled_fraction(nntc_graph *g, nntc_value labels) {
  for (const nntc_op *op; (op = nntc_producer_of(g, labels)) && op->type->is_view;) labels = op->in[0];
  const bool is_port = g->values.items[labels].kind == NNTC_VALUE_BATCH;
  return NNTC_EMIT(g, is_port ? &nntc_op_labeled_fraction : &computed_labeled_fraction, .in = {labels});
}

/* The results of micro-batches are averaged, so each takes an equal part of the batch's counted labels. */
static double mean_factor(const nntc_call *call) {
  const double counted = *nntc_floats(call->in[LABELED_FRACTION]) * (double)nntc_tensor_elements(call->in[LABELS]);
  return counted > 0 ? 1 / counted : 0;
}

static void gradient_rows(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const int64_t classes = nntc_shape_last(&call->in[LOGITS]->shape);
  const int32_t *labels = call->in[LABELS]->data;
  const float scale = (float)(mean_factor(call) * *nntc_floats(call->in[DY]));
  for (int64_t row = begin; row < end; row++) {
    float *dx = nntc_floats(call->out[0]) + row * classes;
    if (labels[row] == NNTC_IGNORE_INDEX) {
      memset(dx, 0, (size_t)classes * sizeof *dx);
      continue;
    }
    call->device->kernels->softmax(dx, nntc_floats(call->in[LOGITS]) + row * classes, 1, classes);
    dx[labels[row]] -= 1;
    for (int64_t i = 0; i < classes; i++) dx[i] *= scale;
  }
}

static void gradient_run(const nntc_call *call) { nntc_split_rows(call, 8, gradient_rows); }

static const nntc_op_type cross_entropy_gradient = {
    .name = "cross_entropy_gradient",
    .dtypes = {[LABELS] = NNTC_TAKES_INT32},
    .run = gradient_run,
    .in_place = NNTC_OPERAND(LOGITS),
};

static void emit_gradient(nntc_graph *g, const nntc_op *op, const nntc_value *dy, nntc_value *dx) {
  dx[LOGITS] =
      NNTC_EMIT(g, &cross_entropy_gradient, .in = {op->in[LOGITS], op->in[LABELS], op->in[LABELED_FRACTION], dy[0]});
}

static nntc_status cross_entropy_infer(const nntc_call *call, nntc_tensor *out) {
  nntc_shape rows = call->in[LOGITS]->shape;
  if (rows.rank) rows.rank--;
  const nntc_shape expected = nntc_shape_squeeze(&rows), given = nntc_shape_squeeze(&call->in[LABELS]->shape);
  if (nntc_shape_equal(&expected, &given)) return infer_scalar(call, out);
  return NNTC_FAIL(NNTC_BAD_MODEL, "logits of shape %s take class indices of shape %s, not %s",
                   nntc_shape_format(&call->in[LOGITS]->shape).text, nntc_shape_format(&rows).text,
                   nntc_shape_format(&call->in[LABELS]->shape).text);
}

static size_t cross_entropy_scratch(const nntc_call *call) {
  return (size_t)nntc_tensor_elements(call->in[LABELS]) * sizeof(float);
}

static void loss_rows(const void *job, int64_t begin, int64_t end) {
  const nntc_call *call = job;
  const int64_t classes = nntc_shape_last(&call->in[LOGITS]->shape);
  const int32_t *labels = call->in[LABELS]->data;
  float *losses = call->scratch;
  for (int64_t row = begin; row < end; row++) {
    const float *x = nntc_floats(call->in[LOGITS]) + row * classes;
    losses[row] = labels[row] == NNTC_IGNORE_INDEX ? 0 : call->device->kernels->log_loss(x, classes, labels[row]);
  }
}

/* The rows are summed in order, so that the result does not depend on the number of threads. */
static void cross_entropy_run(const nntc_call *call) {
  const int64_t rows = nntc_tensor_elements(call->in[LABELS]);
  nntc_threads_split(call->device->threads, rows, 4 * nntc_shape_last(&call->in[LOGITS]->shape), loss_rows, call);
  *nntc_floats(call->out[0]) = (float)(call->device->kernels->sum(call->scratch, rows) * mean_factor(call));
}

static const nntc_op_type cross_entropy = {
    .name = "cross_entropy",
    .dtypes = {[LABELS] = NNTC_TAKES_INT32},
    .batch = {nntc_batch_loss},
    .infer = cross_entropy_infer,
    .gradient = emit_gradient,
    .scratch_bytes = cross_entropy_scratch,
    .run = cross_entropy_run,
};

nntc_value nntc_cross_entropy(nntc_graph *g, nntc_value logits, nntc_value labels) {
  const int64_t classes = nntc_shape_last(&nntc_tensor_of(g, logits)->shape);
  nntc_emit_op(g, (nntc_op){&require_labels, {labels}, .params = &classes});
  const nntc_value fraction = labeled_fraction(g, labels);
  return NNTC_EMIT(g, &cross_entropy, .in = {logits, labels, fraction});
}

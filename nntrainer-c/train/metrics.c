#include "nntrainer-c/train/metrics.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "graph/tokens.h"
#include "nntrainer-c/model/predictions.h"
#include "nntrainer-c/passes/chunk_logits.h"

#define METRIC(name) NNTC_METRIC_BIT(NNTC_METRIC_##name)

enum {
  CONFUSION_METRICS = METRIC(F1) | METRIC(BALANCED_ACCURACY) | METRIC(IOU),
  CLASS_METRICS = METRIC(ACCURACY) | CONFUSION_METRICS | METRIC(AUC) | METRIC(TOP5),
  REGRESSION_METRICS = METRIC(MAE) | METRIC(RMSE) | METRIC(R2),
  TOKEN_METRICS = METRIC(PERPLEXITY) | METRIC(TOKENS),
  LOGIT_METRICS = METRIC(AUC) | METRIC(TOP5), /* These need more than the predicted class. */
};

/* Above these numbers of classes, a metric that needs memory for each is measured only on request. */
enum { MAX_COUNTED_CLASSES = 4096, MAX_AUC_CLASSES = 32 };
enum { TOP = 5 };

typedef struct nntc_class_counts {
  int64_t labels, predictions, hits;
} class_counts;

/* The mean and the spread of a target follow Welford's method. */
typedef struct nntc_target_sums {
  double count, mean, squared_deviation, squared_error;
} target_sums;

static nntc_metric_totals describe_task(const nntc_dataset *dataset) {
  const nntc_port *port = nntc_dataset_label_ports(dataset).items;
  const nntc_class_layout rows = nntc_port_rows(port);
  const bool is_binary = rows.classes == 1 || (port->label == NNTC_LABEL_BINARY && !dataset->has_classes);
  /* NNTrainer's kinds of data cannot hold class indices, so there one-hot rows show a classifier. */
  const bool may_be_one_hot = dataset->source.kind->files != NNTC_FILE_PER_PORT && rows.classes > 1;
  const bool may_be_regression = port->label == NNTC_LABEL_REAL && !dataset->has_classes;
  return (nntc_metric_totals){
      port,
      is_binary ? nntc_port_class_layout(port) : rows,
      .is_binary = is_binary,
      .may_be_regression = may_be_regression,
      .has_classes = !may_be_regression || may_be_one_hot,
      .has_tokens = nntc_labels_are_tokens(dataset->source.input_ports, nntc_dataset_label_ports(dataset))};
}

static unsigned suitable_metrics(const nntc_metric_totals *t) {
  unsigned metrics = METRIC(LOSS) | (t->has_classes ? CLASS_METRICS : 0);
  if (t->is_binary) metrics &= ~METRIC(TOP5);
  if (t->has_tokens) metrics |= TOKEN_METRICS;
  if (nntc_label_has_large_vocabulary(t->port)) metrics &= ~(unsigned)LOGIT_METRICS;
  return t->may_be_regression ? metrics | REGRESSION_METRICS : metrics;
}

static unsigned default_metrics(const nntc_metric_totals *t) {
  const int64_t classes = t->layout.classes;
  const bool has_pixels = t->layout.stride > 1;
  if (t->has_tokens) return TOKEN_METRICS;
  unsigned metrics = METRIC(MAE);
  if (classes <= MAX_COUNTED_CLASSES) metrics |= METRIC(F1) | METRIC(BALANCED_ACCURACY) | REGRESSION_METRICS;
  if (has_pixels) return metrics | METRIC(IOU);
  if (classes <= MAX_AUC_CLASSES) metrics |= METRIC(AUC);
  return classes > TOP ? metrics | METRIC(TOP5) : metrics;
}

static nntc_status check_key(const nntc_settings *settings, const char *key, unsigned asked, unsigned suitable,
                             const nntc_port *port) {
  char listing[NNTC_MESSAGE_BYTES / 4] = "";
  const char *refused = NULL;
  for (int i = 0; i < NNTC_METRICS; i++) {
    if (suitable & NNTC_METRIC_BIT(i)) nntc_list_item(listing, sizeof listing, ", ", nntc_metric_names[i]);
    if (asked & ~suitable & NNTC_METRIC_BIT(i)) refused = nntc_metric_names[i];
  }
  if (!refused) return NNTC_OK;
  return nntc_locate_error(NNTC_FAIL(NNTC_BAD_MODEL, "%s does not suit layer '%s', whose metrics are %s", refused,
                                     port->info.layer, listing),
                           settings->model_section, key);
}

nntc_status nntc_check_metrics(const nntc_settings *settings, const nntc_dataset *dataset) {
  const nntc_metric_totals task = describe_task(dataset);
  const unsigned suitable = suitable_metrics(&task);
  NNTC_TRY(check_key(settings, "metrics", settings->model.metrics, suitable, task.port));
  return check_key(settings, "monitor", NNTC_METRIC_BIT(settings->model.monitor), suitable & ~METRIC(TOKENS),
                   task.port);
}

/* Takes the next part of a block. A null block only counts the bytes. */
static void *take(char *block, size_t *used, size_t bytes) {
  void *part = block && bytes ? block + *used : NULL;
  *used += (bytes + sizeof(double) - 1) / sizeof(double) * sizeof(double);
  return part;
}

/* Points the totals into the block, and returns the bytes that they take. */
static size_t place_totals(nntc_metric_totals *t, int64_t samples, char *block) {
  const size_t classes = (size_t)t->layout.classes;
  const size_t counts = t->wanted & CONFUSION_METRICS ? classes * (t->is_binary ? 2 : 1) : 0;
  const int64_t targets = t->wanted & (METRIC(RMSE) | METRIC(R2)) ? nntc_port_class_layout(t->port).classes : 0;
  const int64_t rows =
      samples * (t->port->info.elements / (nntc_port_has_class_indices(t->port) ? 1 : t->layout.classes));
  size_t used = 0;
  t->row = take(block, &used, t->layout.stride > 1 ? classes * sizeof(float) : 0);
  t->classes = take(block, &used, counts * sizeof(class_counts));
  t->targets = take(block, &used, (size_t)targets * sizeof(target_sums));
  t->curves = take(block, &used, (size_t)t->curve_count * sizeof(nntc_auc));
  for (int64_t i = 0; i < t->curve_count; i++) {
    void *memory = take(block, &used, nntc_auc_bytes(t->curve_count, rows));
    if (t->curves) t->curves[i] = nntc_auc_start(t->curve_count, rows, memory);
  }
  return used;
}

nntc_status nntc_metrics_start(nntc_metric_totals *totals, const nntc_model_config *keys, const nntc_dataset *dataset,
                               int64_t samples, nntc_workspace *memory) {
  nntc_metric_totals *t = totals;
  *t = describe_task(dataset);
  t->wanted = METRIC(ACCURACY);
  if (keys) t->wanted |= (keys->metrics ? keys->metrics : default_metrics(t)) | NNTC_METRIC_BIT(keys->monitor);
  t->wanted &= suitable_metrics(t);
  /* Two classes have one curve, since that of the other is its mirror image. */
  if (t->wanted & METRIC(AUC)) t->curve_count = t->layout.classes == 2 && !t->is_binary ? 1 : t->layout.classes;
  const size_t bytes = place_totals(t, samples, NULL);
  if (!bytes) return NNTC_OK;
  char *block = nntc_workspace_reserve(memory, bytes);
  if (!block) return NNTC_NO_MEMORY;
  memset(block, 0, bytes);
  (void)place_totals(t, samples, block);
  return NNTC_OK;
}

static void count_prediction(nntc_metric_totals *t, int64_t label, int64_t predicted) {
  t->rows++;
  t->hits += label == predicted;
  if (!t->classes) return;
  t->classes[label].labels++;
  t->classes[label].hits += label == predicted;
  t->classes[predicted].predictions++;
}

static void add_binary(nntc_metric_totals *t, const float *outputs, const nntc_tensor *labels) {
  for (int64_t i = 0, count = nntc_tensor_elements(labels); i < count; i++) {
    if (t->port->label == NNTC_LABEL_CATEGORICAL && nntc_floats(labels)[i] == 0) continue;
    const int64_t index = i / t->layout.stride % t->layout.classes, label = nntc_class_of_label(labels, i, 1);
    count_prediction(t, 2 * index + label, 2 * index + nntc_argmax_class(outputs + i, 1));
    if (t->curves) nntc_auc_add(&t->curves[index], outputs[i], label == 1);
  }
}

/* Of equal scores the first ranks highest, as for the prediction. */
static bool is_in_top5(const float *scores, int64_t classes, int64_t label) {
  int64_t ahead = 0;
  for (int64_t i = 0; i < label; i++) ahead += scores[i] >= scores[label];
  for (int64_t i = label + 1; i < classes; i++) ahead += scores[i] > scores[label];
  return ahead < TOP;
}

/* Logits are ranked by the logarithms of their probabilities, which do not saturate. */
static void add_to_curves(const nntc_metric_totals *t, const float *scores, int64_t best, int64_t label) {
  const int64_t classes = t->layout.classes, first = classes - t->curve_count;
  double normalizer = 0;
  if (nntc_port_has_class_indices(t->port)) {
    for (int64_t i = 0; i < classes; i++) normalizer += i == best ? 0 : exp((double)scores[i] - scores[best]);
    normalizer = log1p(normalizer);
  }
  const double shift = nntc_port_has_class_indices(t->port) ? scores[best] : 0;
  for (int64_t i = first; i < classes; i++) {
    nntc_auc_add(&t->curves[i - first], (float)(scores[i] - shift - normalizer), i == label);
  }
}

static void add_rows(nntc_metric_totals *t, const float *outputs, const nntc_tensor *labels) {
  const int64_t classes = t->layout.classes;
  const int64_t rows = nntc_tensor_elements(labels) / (nntc_port_has_class_indices(t->port) ? 1 : classes);
  for (int64_t row = 0; row < rows; row++) {
    const int64_t given = nntc_class_of_label(labels, row, classes), label = nntc_max(given, 0);
    if (given < 0 && t->port->label == NNTC_LABEL_CATEGORICAL) continue;
    const float *scores = nntc_gather_row(t->layout, outputs, row, t->row);
    const int64_t best = nntc_argmax_class(scores, classes);
    count_prediction(t, label, best);
    if (t->wanted & METRIC(TOP5)) t->top5_hits += is_in_top5(scores, classes, label);
    if (t->curves) add_to_curves(t, scores, best, label);
  }
}

static void add_targets(nntc_metric_totals *t, const float *outputs, const nntc_tensor *labels) {
  const nntc_class_layout layout = nntc_port_class_layout(t->port);
  const int64_t count = nntc_tensor_elements(labels);
  t->elements += count;
  for (int64_t i = 0; i < count; i++) {
    const double label = nntc_floats(labels)[i], error = outputs[i] - label;
    t->absolute_error += fabs(error);
    if (!t->targets) continue;
    target_sums *sums = &t->targets[i / layout.stride % layout.classes];
    const double deviation = label - sums->mean;
    sums->count++;
    sums->mean += deviation / sums->count;
    sums->squared_deviation += deviation * (label - sums->mean);
    sums->squared_error += error * error;
  }
}

static bool are_one_hot(const nntc_tensor *labels, int64_t width) {
  for (int64_t at = 0, count = nntc_tensor_elements(labels); at < count; at += width) {
    const float *row = nntc_floats(labels) + at;
    const int64_t hot = nntc_argmax_class(row, width);
    for (int64_t i = 0; i < width; i++) {
      if (row[i] != (float)(i == hot)) return false;
    }
  }
  return true;
}

void nntc_metrics_add(nntc_metric_totals *totals, const float *outputs, const nntc_tensor *labels) {
  if (totals->may_be_regression)
    totals->has_classes = totals->has_classes && are_one_hot(labels, totals->layout.classes);
  if (totals->has_classes) (totals->is_binary ? add_binary : add_rows)(totals, outputs, labels);
  if (totals->wanted & REGRESSION_METRICS) add_targets(totals, outputs, labels);
}

void nntc_metrics_add_classes(nntc_metric_totals *totals, const int32_t *predicted, const nntc_tensor *labels) {
  const int32_t *given = labels->data;
  totals->wanted &= ~(unsigned)LOGIT_METRICS;
  for (int64_t row = 0, rows = nntc_tensor_elements(labels); row < rows; row++) {
    if (given[row] != NNTC_IGNORE_INDEX) count_prediction(totals, given[row], predicted[row]);
  }
}

/* A mean that leaves out the terms that are undefined, and is itself undefined without any. */
typedef struct {
  double sum, count;
} mean;

static void add_term(mean *m, double term) {
  if (isnan(term)) return;
  m->sum += term;
  m->count++;
}

static double ratio(double part, double whole) { return whole > 0 ? part / whole : NAN; }

/* F1 and IoU are means over both classes of a single sigmoid, and over the positive classes of several. */
static void finish_classes(const nntc_metric_totals *t, double *values) {
  const int64_t count = t->classes ? t->layout.classes * (t->is_binary ? 2 : 1) : 0;
  mean f1 = {0}, iou = {0}, recall = {0}, auc = {0};
  for (int64_t i = 0; i < count; i++) {
    const double hits = (double)t->classes[i].hits, labels = (double)t->classes[i].labels;
    const double predictions = (double)t->classes[i].predictions;
    add_term(&recall, ratio(hits, labels));
    if (t->is_binary && count > 2 && i % 2 == 0) continue;
    add_term(&f1, ratio(2 * hits, labels + predictions));
    add_term(&iou, ratio(hits, labels + predictions - hits));
  }
  for (int64_t i = 0; i < t->curve_count; i++) add_term(&auc, nntc_auc_finish(&t->curves[i]));
  values[NNTC_METRIC_ACCURACY] = ratio((double)t->hits, (double)t->rows);
  values[NNTC_METRIC_TOP5] = ratio((double)t->top5_hits, (double)t->rows);
  values[NNTC_METRIC_F1] = ratio(f1.sum, f1.count);
  values[NNTC_METRIC_IOU] = ratio(iou.sum, iou.count);
  values[NNTC_METRIC_BALANCED_ACCURACY] = ratio(recall.sum, recall.count);
  values[NNTC_METRIC_AUC] = ratio(auc.sum, auc.count);
}

/* A constant target scores 1 if it is predicted exactly, and otherwise 0. */
static double r_squared(const target_sums *sums) {
  if (sums->count < 2) return NAN;
  if (sums->squared_deviation > 0) return 1 - sums->squared_error / sums->squared_deviation;
  return sums->squared_error == 0;
}

static void finish_targets(const nntc_metric_totals *t, double *values) {
  mean rmse = {0}, r2 = {0};
  for (int64_t i = 0; t->targets && i < nntc_port_class_layout(t->port).classes; i++) {
    add_term(&rmse, sqrt(ratio(t->targets[i].squared_error, t->targets[i].count)));
    add_term(&r2, r_squared(&t->targets[i]));
  }
  values[NNTC_METRIC_MAE] = ratio(t->absolute_error, (double)t->elements);
  values[NNTC_METRIC_RMSE] = ratio(rmse.sum, rmse.count);
  values[NNTC_METRIC_R2] = ratio(r2.sum, r2.count);
}

void nntc_metrics_finish(const nntc_metric_totals *totals, nntc_scores *scores) {
  double values[NNTC_METRICS] = {0};
  const unsigned measured = totals->wanted & (totals->has_classes ? CLASS_METRICS | TOKEN_METRICS : REGRESSION_METRICS);
  values[NNTC_METRIC_PERPLEXITY] = exp(scores->values[NNTC_METRIC_LOSS]);
  values[NNTC_METRIC_TOKENS] = (double)totals->rows;
  (totals->has_classes ? finish_classes : finish_targets)(totals, values);
  for (int i = 0; i < NNTC_METRICS; i++) {
    if (!(measured & NNTC_METRIC_BIT(i)) || !isfinite(values[i])) continue;
    scores->has[i] = true;
    scores->values[i] = values[i];
  }
}

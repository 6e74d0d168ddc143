/* Accumulates the metrics of a model's first output over batches, by scikit-learn's definitions. Means over classes
 * are unweighted ("macro"). Memory does not grow with the number of samples. */
#ifndef NNTC_TRAIN_METRICS_H
#define NNTC_TRAIN_METRICS_H

#include "nntrainer-c/data/dataset.h"
#include "nntrainer-c/train/auc.h"
#include "nntrainer-c/train/scores.h"

typedef struct {
  const nntc_port *port;    /* The first label. */
  nntc_class_layout layout; /* Of the classes, or of the independent sigmoids. */
  unsigned wanted;          /* Bits by nntc_metric. */
  bool is_binary;           /* Each element is thresholded by itself. */
  bool may_be_regression;   /* Then has_classes holds only while all labels have been one-hot. */
  bool has_classes, has_tokens;

  int64_t rows, hits, top5_hits; /* Only labeled rows count. */
  struct nntc_class_counts *classes;
  nntc_auc *curves;
  int64_t curve_count;
  float *row;

  int64_t elements;
  double absolute_error;
  struct nntc_target_sums *targets;
} nntc_metric_totals;

/* Fails if the keys ask for a metric that does not suit the dataset's labels. */
nntc_status nntc_check_metrics(const nntc_settings *settings, const nntc_dataset *dataset);

/* Without keys it measures only the accuracy. The number of samples is 0 if it is unknown. */
nntc_status nntc_metrics_start(nntc_metric_totals *totals, const nntc_model_config *keys, const nntc_dataset *dataset,
                               int64_t samples, nntc_workspace *memory);

void nntc_metrics_add(nntc_metric_totals *totals, const float *outputs, const nntc_tensor *labels);

/* The same for a program that gives the predicted classes in place of a large vocabulary's logits. */
void nntc_metrics_add_classes(nntc_metric_totals *totals, const int32_t *predicted, const nntc_tensor *labels);

/* Sets the metrics that are wanted and defined, given the loss. */
void nntc_metrics_finish(const nntc_metric_totals *totals, nntc_scores *scores);

#endif

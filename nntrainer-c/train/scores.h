/* The results of one evaluation. */
#ifndef NNTC_TRAIN_SCORES_H
#define NNTC_TRAIN_SCORES_H

#include "nntc/run.h"
#include "nntrainer-c/frontends/ini/settings.h"

/* Zeros mean that nothing was evaluated. */
typedef struct {
  int64_t samples;
  double values[NNTC_METRICS];
  bool has[NNTC_METRICS];
} nntc_scores;

static inline nntc_metrics nntc_metrics_of(const nntc_scores *scores) {
  return (nntc_metrics){scores->samples, scores->values[NNTC_METRIC_LOSS], scores->values[NNTC_METRIC_ACCURACY],
                        scores->has[NNTC_METRIC_ACCURACY]};
}

static inline bool nntc_metric_is_error(nntc_metric metric) {
  return metric == NNTC_METRIC_LOSS || metric == NNTC_METRIC_MAE || metric == NNTC_METRIC_RMSE ||
         metric == NNTC_METRIC_PERPLEXITY;
}

#endif

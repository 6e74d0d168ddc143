/* The ops that keep the running statistics of batch normalization. */
#ifndef NNTC_GRAPH_OPS_RUNNING_STATISTICS_H
#define NNTC_GRAPH_OPS_RUNNING_STATISTICS_H

#include "graph/ops/ops.h"

/* How a step updates one pair of running statistics. It is found under the parameter of their mean. */
typedef struct nntc_average {
  enum {
    NNTC_MOVING_AVERAGE,    /* Each keeps the share that the layer's momentum gives. */
    NNTC_POOLED_STATISTICS, /* They become the mean and variance of the earlier samples and the batch together. */
    NNTC_KEEP_STATISTICS,
  } rule;
  double samples; /* The number of samples that pooled statistics cover. The op adds those of its batch. */
} nntc_average;

/* A moving average takes the batch's variance times `correction`. */
void nntc_update_statistics(nntc_graph *g, nntc_statistics running, nntc_statistics batch, int64_t samples,
                            double momentum, double correction);

/* What the running statistics will be once the batch is pooled with them. It writes no state, and has no gradient. */
nntc_statistics nntc_pooled_statistics(nntc_graph *g, nntc_statistics running, nntc_statistics batch, int64_t samples);

#endif

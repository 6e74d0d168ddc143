/* Reducing the rows of a matrix in parallel. Each task leaves partial results in scratch, and the caller combines them
 * in task order, so the result does not depend on which thread took which task. */
#ifndef NNTC_GRAPH_OPS_PARALLEL_REDUCTION_H
#define NNTC_GRAPH_OPS_PARALLEL_REDUCTION_H

#include "graph/op.h"

typedef struct {
  const nntc_call *call;
  int64_t rows, columns, tasks;
  int64_t vector_floats; /* The columns, rounded up so that no two tasks share a cache line. */
  int vectors_per_task;
} nntc_reduction;

/* Describes a reduction over input 0, viewed as rows of that many columns. */
nntc_reduction nntc_reduction_of(const nntc_call *call, int64_t columns, int vectors_per_task);

static inline size_t nntc_reduction_scratch_bytes(const nntc_reduction *reduction, int extra_vectors) {
  const int64_t vectors = reduction->tasks * reduction->vectors_per_task + extra_vectors;
  return (size_t)(vectors * reduction->vector_floats) * sizeof(float);
}

/* The extra vectors follow as if they were those of one more task. */
static inline float *nntc_reduction_partial(const nntc_reduction *reduction, int64_t task, int vector) {
  return (float *)reduction->call->scratch + (task * reduction->vectors_per_task + vector) * reduction->vector_floats;
}

static inline nntc_range nntc_reduction_rows(const nntc_reduction *reduction, int64_t task) {
  return nntc_share(reduction->rows, 1, task, reduction->tasks);
}

double nntc_reduction_total(const nntc_reduction *reduction, int vector, int64_t column);

/* Runs the kernel normalize_sums: vector 0 gets the sums of dy, and vector 1 those of dy * (x - mean). */
void nntc_reduce_normalized(const nntc_reduction *reduction, const nntc_normalization *by, const float *dy,
                            const float *x);

#endif

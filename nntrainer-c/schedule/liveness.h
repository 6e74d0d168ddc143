/* Liveness analysis: when each value is read, and whether it can be recomputed. */
#ifndef NNTC_SCHEDULE_LIVENESS_H
#define NNTC_SCHEDULE_LIVENESS_H

#include "graph/graph.h"

enum { NNTC_NEVER = INT32_MAX };

/* Op i runs at time i, and the results are read after the last. Views and a parameter's later versions count as uses
 * of the value that has the memory, their root. */
typedef struct {
  nntc_value viewed, root;
  int32_t producer; /* The time of the op that produces it, or -1. */
  size_t bytes;
  int32_t *uses, use_count; /* Ascending times. */
  int32_t last_use;
  int32_t deadline;       /* The time at which a weight that it depends on is overwritten. */
  int32_t retained_until; /* If it is not recomputable: the last time that others may be recomputed from it. */
  bool is_state;          /* Its root is a parameter. */
  bool is_recomputable;
  bool is_dropped; /* It is freed after the forward pass and recomputed, whatever the budget. */
} nntc_value_liveness;

typedef struct {
  nntc_op_list ops;
  size_t value_count;
  nntc_value_liveness *values;
  double *costs;
  size_t *scratch_bytes;
  bool *ends_retention; /* By time: whether it is some value's retained_until. */
  size_t end_of_forward;
  bool drops_any;
} nntc_liveness;

nntc_status nntc_analyze_liveness(nntc_graph *g, const nntc_device *device, nntc_liveness *liveness);

/* Returns a positive lower bound on any schedule's peak: the largest op, or all of the loop's accumulators. */
size_t nntc_largest_op_bytes(const nntc_liveness *liveness, bool pages_parameters);

#endif

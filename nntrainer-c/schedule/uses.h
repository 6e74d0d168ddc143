/* What is known of each value before any is evicted: when it is read, and whether it can be made again. */
#ifndef NNTC_SCHEDULE_USES_H
#define NNTC_SCHEDULE_USES_H

#include "graph/graph.h"

enum { NNTC_NEVER = INT32_MAX };

/* Op i runs at time i, and the results are read after the last. Views and a parameter's later versions count as uses
 * of the value that has the memory, their root. */
typedef struct {
  nntc_value viewed, root;
  int32_t maker; /* -1 if no op makes it. */
  size_t bytes;
  int32_t *uses, use_count; /* Ascending times. */
  int32_t last_use;
  int32_t deadline;   /* When a weight that it stems from is overwritten. */
  int32_t kept_until; /* For one that cannot be made again: the last time that others may be made from it. */
  bool is_state;      /* Its root is. */
  bool can_redo;
  bool is_dropped; /* After the forward pass, whatever the budget. */
} nntc_value_uses;

typedef struct {
  nntc_op_list ops;
  size_t value_count;
  nntc_value_uses *values;
  double *costs;
  size_t *scratch_bytes;
  bool *ends_keeping; /* By time: whether it is some value's kept_until. */
  size_t end_of_forward;
  bool drops_any;
} nntc_uses;

nntc_status nntc_find_uses(nntc_graph *g, const nntc_device *device, nntc_uses *uses);

/* No schedule needs less than the largest op, nor than all that the slices fill. It is never 0. */
size_t nntc_largest_op_bytes(const nntc_uses *uses, bool pages_state);

#endif

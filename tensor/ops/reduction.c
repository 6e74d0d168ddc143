#include "tensor/ops/reduction.h"

/* A task sums in float, so its share is bounded to bound the rounding error. */
enum { MOST_ROWS_PER_TASK = 16384 };

nntc_reduction nntc_reduction_of(const nntc_call *call, int64_t columns, int vectors_per_task) {
  const int64_t elements = nntc_tensor_elements(call->in[0]), rows = elements / columns;
  const int64_t tasks = nntc_tasks_for(call->device->thread_count, elements * vectors_per_task);
  return (nntc_reduction){.call = call,
                          .rows = rows,
                          .columns = columns,
                          .tasks = nntc_clamp(tasks, nntc_ceil_div(rows, MOST_ROWS_PER_TASK), rows),
                          .vector_floats = nntc_round_up(columns, NNTC_VECTOR_ALIGNMENT / sizeof(float)),
                          .vectors_per_task = vectors_per_task};
}

double nntc_reduction_total(const nntc_reduction *reduction, int vector, int64_t column) {
  double total = 0;
  for (int64_t task = 0; task < reduction->tasks; task++) {
    total += nntc_reduction_partial(reduction, task, vector)[column];
  }
  return total;
}

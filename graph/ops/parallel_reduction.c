#include "graph/ops/parallel_reduction.h"

/* A task sums in float, so its share is bounded to bound the rounding error. */
enum { MAX_ROWS_PER_TASK = 16384 };

nntc_reduction nntc_reduction_of(const nntc_call *call, int64_t columns, int vectors_per_task) {
  const int64_t elements = nntc_tensor_elements(call->in[0]), rows = elements / columns;
  const int64_t tasks = nntc_tasks_for(call->device->thread_count, elements * vectors_per_task);
  return (nntc_reduction){.call = call,
                          .rows = rows,
                          .columns = columns,
                          .tasks = nntc_clamp(tasks, nntc_ceil_div(rows, MAX_ROWS_PER_TASK), rows),
                          .vector_floats = nntc_round_up(columns, NNTC_FLOATS_PER_LINE),
                          .vectors_per_task = vectors_per_task};
}

double nntc_reduction_total(const nntc_reduction *reduction, int vector, int64_t column) {
  double total = 0;
  for (int64_t task = 0; task < reduction->tasks; task++) {
    total += nntc_reduction_partial(reduction, task, vector)[column];
  }
  return total;
}

typedef struct {
  const nntc_reduction *reduction;
  const nntc_normalization *by;
  const float *dy, *x;
} normalized_job;

static void normalized_task(const void *context, int64_t task, int slot) {
  const normalized_job *job = context;
  const nntc_reduction *r = job->reduction;
  const nntc_range rows = nntc_reduction_rows(r, task);
  const int64_t at = rows.begin * r->columns;
  r->call->device->kernels->normalize_sums(job->by, nntc_reduction_partial(r, task, 0),
                                           nntc_reduction_partial(r, task, 1), job->dy + at, job->x + at,
                                           nntc_length(rows));
}

void nntc_reduce_normalized(const nntc_reduction *reduction, const nntc_normalization *by, const float *dy,
                            const float *x) {
  nntc_threads_run(reduction->call->device->threads, reduction->tasks, normalized_task,
                   &(normalized_job){reduction, by, dy, x});
}

/* A thread pool with work stealing, in which the calling thread works too. Null stands for the caller alone. */
#ifndef NNTC_BASE_THREADS_H
#define NNTC_BASE_THREADS_H

#include <stdint.h>

#include "base/context.h"
#include "base/sizes.h"

enum { NNTC_MAX_THREADS = 64 };

typedef struct nntc_threads nntc_threads;

/* Reads the monotonic clock. */
int64_t nntc_now_nanoseconds(void);

/* The count includes the caller. */
nntc_status nntc_threads_create(const nntc_context *context, int count, nntc_threads **threads);
void nntc_threads_destroy(nntc_threads *threads);

/* No two tasks that run at once have the same slot, and slots are below both the task and the thread count.
 * Which thread takes a task varies, so a result may depend on the task but not on the slot. */
typedef void nntc_task_fn(const void *job, int64_t task, int slot);

/* Returns when all tasks are done. They run in the caller's floating-point mode. */
void nntc_threads_run(nntc_threads *threads, int64_t tasks, nntc_task_fn *run, const void *job);

/* Into how many tasks `work` is worth cutting, counted in floats read or written. */
int64_t nntc_tasks_for(int thread_count, int64_t work);

/* The same, where a thread is to have only one task. */
static inline int64_t nntc_threads_for(int thread_count, int64_t work) {
  return nntc_min(nntc_tasks_for(thread_count, work), thread_count);
}

typedef void nntc_range_fn(const void *job, int64_t begin, int64_t end);

/* Covers 0..count with ranges, for work whose result does not depend on where it is cut. */
void nntc_threads_split(nntc_threads *threads, int64_t count, int64_t work_per_item, nntc_range_fn *run,
                        const void *job);

#endif

#include "base/threads.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

#include "base/cores.h"
#include "base/float_mode.h"
#include "base/forks.h"

enum {
  SPIN_NANOSECONDS = 300000, /* Longer than the gaps inside a step, short enough that an idle model is idle. */
  SPINS_PER_YIELD = 256,
  WORK_PER_TASK = 32768, /* A few microseconds, which is what handing over a task costs. */
  TASKS_PER_THREAD = 4,  /* So that a thread that is held up leaves most of its share to the others. */
};

/* Each thread starts on its own run of tasks, so that it meets the same data op after op, then steals. */
typedef struct {
  alignas(NNTC_VECTOR_ALIGNMENT) _Atomic uint64_t queue; /* The next task in the low half, the end in the high. */
  nntc_threads *pool;
  pthread_t thread;
} worker;

struct nntc_threads {
  const nntc_context *context;
  int count, started;
  unsigned fork_depth; /* Of the process that the workers run in. */
  pthread_mutex_t lock;
  pthread_cond_t wake;

  /* Read only after claiming a task, when the job cannot be replaced. */
  alignas(NNTC_VECTOR_ALIGNMENT) nntc_task_fn *run;
  const void *job;
  int64_t tasks;
  uint64_t float_mode;

  alignas(NNTC_VECTOR_ALIGNMENT) atomic_uint generation;
  atomic_int sleepers;
  atomic_bool stopping;

  alignas(NNTC_VECTOR_ALIGNMENT) _Atomic int64_t unfinished;
  worker workers[];
};

/* Returns true after the occasional yield, which lets a thread that shares this core get on. */
static bool spin(unsigned *spins) {
#if defined(__SSE2__)
  _mm_pause();
#elif defined(NNTC_ARM_KERNELS)
  __asm__ volatile("yield");
#endif
  if (++*spins % SPINS_PER_YIELD) return false;
  sched_yield();
  return true;
}

int64_t nntc_now_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* The owner takes from the front and a thief from the back. Returns -1 when none is left. */
static int64_t claim(worker *from, bool as_owner) {
  uint64_t queue = atomic_load(&from->queue);
  for (;;) {
    const uint32_t next = (uint32_t)queue, end = (uint32_t)(queue >> 32);
    if (next == end) return -1;
    const uint64_t rest = as_owner ? queue + 1 : queue - (UINT64_C(1) << 32);
    if (atomic_compare_exchange_weak(&from->queue, &queue, rest)) return as_owner ? next : end - 1;
  }
}

static void take_tasks(nntc_threads *pool, int self) {
  int64_t done = 0;
  for (int i = 0; i < pool->count; i++) {
    worker *from = &pool->workers[(self + i) % pool->count];
    for (int64_t task; (task = claim(from, i == 0)) >= 0; done++) {
      if (self && !done) nntc_set_float_mode(pool->float_mode);
      pool->run(pool->job, task, pool->tasks <= pool->count ? (int)task : self);
    }
  }
  if (done) atomic_fetch_sub(&pool->unfinished, done);
}

static unsigned await_generation_after(nntc_threads *pool, unsigned seen) {
  const int64_t deadline = nntc_now_nanoseconds() + SPIN_NANOSECONDS;
  for (unsigned spins = 0; atomic_load(&pool->generation) == seen;) {
    if (!spin(&spins) || nntc_now_nanoseconds() < deadline) continue;
    pthread_mutex_lock(&pool->lock);
    atomic_fetch_add(&pool->sleepers, 1);
    while (atomic_load(&pool->generation) == seen) pthread_cond_wait(&pool->wake, &pool->lock);
    atomic_fetch_sub(&pool->sleepers, 1);
    pthread_mutex_unlock(&pool->lock);
  }
  return atomic_load(&pool->generation);
}

static void start_generation(nntc_threads *pool) {
  atomic_fetch_add(&pool->generation, 1);
  if (!atomic_load(&pool->sleepers)) return;
  pthread_mutex_lock(&pool->lock);
  pthread_cond_broadcast(&pool->wake);
  pthread_mutex_unlock(&pool->lock);
}

static void *serve(void *argument) {
  worker *self = argument;
  nntc_threads *pool = self->pool;
  nntc_keep_to_big_cores(pool->count);
  for (unsigned seen = 0;;) {
    seen = await_generation_after(pool, seen);
    if (atomic_load(&pool->stopping)) return NULL;
    take_tasks(pool, (int)(self - pool->workers));
  }
}

/* In a forked child this abandons the lock and the condition, whose holders and waiters are gone. */
static void start_workers(nntc_threads *pool) {
  pool->fork_depth = nntc_fork_depth();
  pthread_mutex_init(&pool->lock, NULL);
  pthread_cond_init(&pool->wake, NULL);
  atomic_store(&pool->sleepers, 0);

  /* Workers inherit this mask, so the application's signals never land on them. */
  sigset_t all, previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  for (pool->started = 1; pool->started < pool->count; pool->started++) {
    worker *next = &pool->workers[pool->started];
    next->pool = pool;
    if (pthread_create(&next->thread, NULL, serve, next) != 0) break;
  }
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

static void stop_workers(nntc_threads *pool) {
  atomic_store(&pool->stopping, true);
  start_generation(pool);
  for (int i = 1; i < pool->started; i++) pthread_join(pool->workers[i].thread, NULL);
  pthread_cond_destroy(&pool->wake);
  pthread_mutex_destroy(&pool->lock);
}

nntc_status nntc_threads_create(const nntc_context *context, int count, nntc_threads **threads) {
  *threads = NULL;
  if (count <= 1) return NNTC_OK;
  const size_t bytes = sizeof(nntc_threads) + (size_t)count * sizeof(worker);
  nntc_threads *pool = nntc_allocate(context, bytes);
  if (!pool) return NNTC_NO_MEMORY;
  memset(pool, 0, bytes);
  pool->context = context;
  pool->count = count;
  start_workers(pool);
  if (pool->started < count) {
    nntc_threads_destroy(pool);
    return NNTC_FAIL(NNTC_NO_MEMORY, "cannot start %d threads; ask for fewer", count);
  }
  *threads = pool;
  return NNTC_OK;
}

void nntc_threads_destroy(nntc_threads *threads) {
  if (!threads) return;
  if (threads->fork_depth == nntc_fork_depth()) stop_workers(threads);
  nntc_release(threads->context, threads);
}

void nntc_threads_run(nntc_threads *threads, int64_t tasks, nntc_task_fn *run, const void *job) {
  if (!threads || tasks <= 1) {
    for (int64_t task = 0; task < tasks; task++) run(job, task, 0);
    return;
  }
  /* A forked child has no workers. The tasks of any that cannot start are stolen. */
  if (threads->fork_depth != nntc_fork_depth()) start_workers(threads);
  /* Plain stores, since each would otherwise wait for its cache line to come from another core. */
  threads->run = run;
  threads->job = job;
  threads->tasks = tasks;
  threads->float_mode = nntc_float_mode();
  atomic_store_explicit(&threads->unfinished, tasks, memory_order_relaxed);
  for (int i = 0; i < threads->count; i++) {
    const nntc_range share = nntc_share(tasks, 1, i, threads->count);
    atomic_store_explicit(&threads->workers[i].queue, (uint64_t)share.end << 32 | (uint64_t)share.begin,
                          memory_order_release);
  }
  start_generation(threads);
  take_tasks(threads, 0);
  for (unsigned spins = 0; atomic_load(&threads->unfinished);) spin(&spins);
}

int64_t nntc_tasks_for(int thread_count, int64_t work) {
  const int64_t tasks = thread_count > 1 ? nntc_max(work / WORK_PER_TASK, 1) : 1;
  return tasks <= thread_count ? tasks : nntc_min(tasks / thread_count, TASKS_PER_THREAD) * thread_count;
}

typedef struct {
  nntc_range_fn *run;
  const void *job;
  int64_t count, unit, tasks;
} split_job;

static void run_range(const void *job, int64_t task, int slot) {
  const split_job *split = job;
  const nntc_range range = nntc_share(split->count, split->unit, task, split->tasks);
  if (range.begin < range.end) split->run(split->job, range.begin, range.end);
}

void nntc_threads_split(nntc_threads *threads, int64_t count, int64_t work_per_item, nntc_range_fn *run,
                        const void *job) {
  const int64_t tasks = nntc_min(nntc_tasks_for(threads ? threads->count : 1, count * work_per_item), count);
  /* Long ranges end on whole cache lines, so that no two tasks write to the same one. */
  const int64_t unit = count > tasks * NNTC_FLOATS_PER_LINE * NNTC_FLOATS_PER_LINE ? NNTC_FLOATS_PER_LINE : 1;
  nntc_threads_run(threads, tasks, run_range, &(split_job){run, job, count, unit, tasks});
}

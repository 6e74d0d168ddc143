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
  JOB_BYTES = 1024,
  WORK_PER_TASK = 32768, /* A few microseconds, which is what handing over a task costs. */
  TASKS_PER_THREAD = 4,  /* So that a thread that is held up leaves most of its share to the others. */
};

typedef struct {
  nntc_task_fn *run;
  const void *data;
  uint64_t float_mode;
  bool slot_is_task;
} posted_job;

/* Each thread starts on its own run of tasks, so that it meets the same data op after op, then steals. All that it
 * needs to start is in one cache line, since each line from another core is a wait. */
typedef struct {
  alignas(NNTC_VECTOR_ALIGNMENT) _Atomic uint64_t queue; /* The next task in the low half, the end in the high. */
  atomic_uint generation;
  posted_job job; /* It is read only after claiming a task, when it cannot be replaced. */
  nntc_threads *pool;
  pthread_t thread;
} worker;

struct nntc_threads {
  const nntc_context *context;
  int count, started;
  unsigned fork_depth; /* Of the process that the workers run in. */
  pthread_mutex_t lock;
  pthread_cond_t wake;

  atomic_bool stopping;

  /* The tasks that workers have ever finished, and those that the caller has left to them. */
  alignas(NNTC_VECTOR_ALIGNMENT) _Atomic uint64_t finished;
  alignas(NNTC_VECTOR_ALIGNMENT) uint64_t awaited;
  unsigned generation;
  atomic_int sleepers;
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

/* A job and what it points to lie on the caller's stack. Fetched together, their lines cost one wait, not several. */
static void prepare_for(const posted_job *job) {
  for (uintptr_t at = 0; at < JOB_BYTES; at += NNTC_VECTOR_ALIGNMENT) {
    __builtin_prefetch((const void *)((uintptr_t)job->data + at)); /* NOLINT(performance-no-int-to-ptr) */
  }
  nntc_set_float_mode(job->float_mode);
}

/* Returns how many tasks it ran. */
static uint64_t drain_queue(nntc_threads *pool, int self, int owner) {
  worker *from = &pool->workers[owner];
  uint64_t done = 0;
  for (int64_t task; (task = claim(from, self == owner)) >= 0; done++) {
    if (self && !done) prepare_for(&from->job);
    from->job.run(from->job.data, task, from->job.slot_is_task ? (int)task : self);
  }
  return done;
}

static void take_tasks(nntc_threads *pool, int self) {
  for (int i = 0, owner = self; i < pool->count; i++, owner = owner + 1 < pool->count ? owner + 1 : 0) {
    const uint64_t done = drain_queue(pool, self, owner);
    if (!self) {
      pool->awaited -= done;
      if (atomic_load(&pool->finished) == pool->awaited) return;
    } else if (done) {
      atomic_fetch_add(&pool->finished, done);
    }
  }
}

static unsigned await_generation_after(worker *self, unsigned seen) {
  nntc_threads *pool = self->pool;
  int64_t deadline = 0;
  for (unsigned spins = 0; atomic_load(&self->generation) == seen;) {
    if (!spin(&spins)) continue;
    const int64_t now = nntc_now_nanoseconds();
    if (!deadline) deadline = now + SPIN_NANOSECONDS;
    if (now < deadline) continue;
    pthread_mutex_lock(&pool->lock);
    atomic_fetch_add(&pool->sleepers, 1);
    while (atomic_load(&self->generation) == seen) pthread_cond_wait(&pool->wake, &pool->lock);
    atomic_fetch_sub(&pool->sleepers, 1);
    pthread_mutex_unlock(&pool->lock);
  }
  return atomic_load(&self->generation);
}

/* Plain stores, since each would otherwise wait for its cache line to come from another core. */
static void post(nntc_threads *pool, posted_job job, int64_t tasks) {
  pool->generation++;
  pool->awaited += (uint64_t)tasks;
  for (int i = 0; i < pool->count; i++) {
    const nntc_range share = nntc_share(tasks, 1, i, pool->count);
    worker *to = &pool->workers[i];
    to->job = job;
    atomic_store_explicit(&to->queue, (uint64_t)share.end << 32 | (uint64_t)share.begin, memory_order_release);
    atomic_store_explicit(&to->generation, pool->generation, memory_order_release);
  }
  /* This orders those stores with a worker's falling asleep. */
  if (!atomic_fetch_add(&pool->sleepers, 0)) return;
  pthread_mutex_lock(&pool->lock);
  pthread_cond_broadcast(&pool->wake);
  pthread_mutex_unlock(&pool->lock);
}

static void *serve(void *argument) {
  worker *self = argument;
  nntc_threads *pool = self->pool;
  nntc_keep_to_big_cores(pool->count);
  for (unsigned seen = 0;;) {
    seen = await_generation_after(self, seen);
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
  atomic_store(&pool->finished, 0);
  pool->awaited = 0;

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
  post(pool, (posted_job){0}, 0);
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
  post(threads, (posted_job){run, job, nntc_float_mode(), tasks <= threads->count}, tasks);
  take_tasks(threads, 0);
  for (unsigned spins = 0; atomic_load(&threads->finished) != threads->awaited;) spin(&spins);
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

#include "base/forks.h"

#include <pthread.h>
#include <stdatomic.h>

static atomic_uint count, depth;

static void count_fork(void) { atomic_fetch_add(&count, 1); }

static void count_fork_in_child(void) {
  count_fork();
  atomic_fetch_add(&depth, 1);
}

/* A fork also counts before it happens, for the sake of other threads, which run on meanwhile. */
static void add_handlers(void) { (void)pthread_atfork(count_fork, count_fork, count_fork_in_child); }

static unsigned read_counter(atomic_uint *counter) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, add_handlers);
  return atomic_load(counter);
}

unsigned nntc_fork_count(void) { return read_counter(&count); }
unsigned nntc_fork_depth(void) { return read_counter(&depth); }

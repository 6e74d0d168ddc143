#include "memory/pool.h"

#include <stdint.h>
#include <string.h>
#include <unistd.h>

/* An overcommitting system grants any size, then kills the process that touches it. */
static nntc_status check_physical_memory(size_t bytes) {
  const long pages = sysconf(_SC_PHYS_PAGES), page_bytes = sysconf(_SC_PAGESIZE);
  if (pages <= 0 || page_bytes <= 0 || bytes / (size_t)page_bytes <= (size_t)pages) return NNTC_OK;
  return NNTC_FAIL(NNTC_NO_MEMORY, "out of memory: the pool needs %zu MiB and this machine has %llu MiB", bytes >> 20,
                   (unsigned long long)pages * (unsigned long long)page_bytes >> 20);
}

nntc_status nntc_pool_allocate(nntc_pool *pool, size_t state_bytes, size_t arena_bytes) {
  NNTC_TRY(check_physical_memory(state_bytes + arena_bytes));
  unsigned char *block = nntc_allocate(pool->context, state_bytes + arena_bytes);
  if (!block) return NNTC_NO_MEMORY;
  *pool = (nntc_pool){pool->context, block, block + state_bytes, state_bytes, arena_bytes};
  return NNTC_OK;
}

nntc_status nntc_pool_reserve_arena(nntc_pool *pool, size_t arena_bytes) {
  if (arena_bytes <= pool->arena_bytes) return NNTC_OK;
  nntc_pool grown = {.context = pool->context};
  NNTC_TRY(nntc_pool_allocate(&grown, pool->state_bytes, arena_bytes));
  memcpy(grown.state, pool->state, pool->state_bytes);
  nntc_pool_release(pool);
  *pool = grown;
  return NNTC_OK;
}

void nntc_pool_release(nntc_pool *pool) {
  nntc_release(pool->context, pool->state);
  *pool = (nntc_pool){.context = pool->context};
}

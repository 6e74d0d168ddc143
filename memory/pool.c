#include "memory/pool.h"

#include <stdint.h>
#include <string.h>
#include <unistd.h>

static nntc_status take(const nntc_pool *pool, size_t offset, size_t bytes, unsigned char **block) {
  if (pool->lent && offset + bytes > pool->lent_bytes) {
    return NNTC_FAIL(NNTC_NO_MEMORY, "the pool needs %zu bytes, and the application's block has %zu", offset + bytes,
                     pool->lent_bytes);
  }
  *block = pool->lent ? pool->lent + offset : nntc_allocate(pool->context, bytes);
  return *block ? NNTC_OK : NNTC_NO_MEMORY;
}

/* An allocator may keep a freed block for later, and the system would still count its pages against the process. */
static void give_back(const nntc_pool *pool, unsigned char *block, size_t bytes) {
  if (pool->lent || !block) return;
  const size_t page = (size_t)sysconf(_SC_PAGESIZE), before = (page - (uintptr_t)block % page) % page;
  if (bytes > before) nntc_release_pages(block + before, (bytes - before) / page * page);
  nntc_release(pool->context, block);
}

static void release_state(nntc_pool *pool) {
  if (!pool->state_file.start) give_back(pool, pool->state, pool->state_bytes);
  nntc_swap_close(&pool->state_file);
  pool->state = NULL;
}

nntc_status nntc_pool_place_state(nntc_pool *pool, size_t bytes, const char *swap_folder) {
  if (!bytes) swap_folder = NULL;
  if (pool->state && !swap_folder == !pool->state_file.start) return NNTC_OK;
  nntc_pool_release_arena_memory(pool);
  nntc_pool moved = *pool;
  moved.state_bytes = bytes;
  NNTC_TRY(nntc_swap_open(&moved.state_file, pool->context, swap_folder, swap_folder ? bytes : 0));
  moved.state = moved.state_file.start;
  if (!swap_folder) NNTC_TRY(take(pool, 0, bytes, &moved.state));

  nntc_status status = NNTC_OK;
  if (pool->state && swap_folder) status = nntc_swap_write(&moved.state_file, moved.state, pool->state, bytes);
  if (pool->state && !swap_folder) status = nntc_swap_read(&pool->state_file, pool->state, moved.state, bytes);
  release_state(status == NNTC_OK ? pool : &moved);
  if (status == NNTC_OK) *pool = moved;
  return status;
}

nntc_status nntc_pool_reserve_arena(nntc_pool *pool, size_t bytes, const char *swap_folder, size_t swap_bytes) {
  if (swap_bytes > pool->arena_file.bytes) {
    nntc_swap larger;
    NNTC_TRY(nntc_swap_open(&larger, pool->context, swap_folder, swap_bytes));
    nntc_swap_close(&pool->arena_file);
    pool->arena_file = larger;
  }
  NNTC_TRY(nntc_swap_unshare(&pool->state_file));
  NNTC_TRY(nntc_swap_unshare(&pool->arena_file));
  if (pool->arena && bytes <= pool->arena_bytes) return NNTC_OK;
  nntc_pool_release_arena_memory(pool);
  nntc_release_pages(pool->state_file.start, pool->state_file.bytes);
  NNTC_TRY(take(pool, pool->state_file.start ? 0 : pool->state_bytes, bytes, &pool->arena));
  pool->arena_bytes = bytes;
  return NNTC_OK;
}

void nntc_pool_release_arena_memory(nntc_pool *pool) {
  give_back(pool, pool->arena, pool->arena_bytes);
  pool->arena = NULL;
  pool->arena_bytes = 0;
}

void nntc_pool_release_arena(nntc_pool *pool) {
  nntc_pool_release_arena_memory(pool);
  nntc_swap_close(&pool->arena_file);
  nntc_release_pages(pool->state_file.start, pool->state_file.bytes);
}

void nntc_pool_release(nntc_pool *pool) {
  nntc_pool_release_arena(pool);
  release_state(pool);
}

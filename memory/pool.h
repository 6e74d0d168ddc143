/* A model's one block of memory: first the state, which lasts, then the arena, which every program reuses. */
#ifndef NNTC_MEMORY_POOL_H
#define NNTC_MEMORY_POOL_H

#include "base/context.h"

/* Start one with {.context = context}. Both parts are aligned for vectors. */
typedef struct {
  const nntc_context *context;
  unsigned char *state, *arena;
  size_t state_bytes, arena_bytes;
} nntc_pool;

/* The state's size is a multiple of the vector alignment. Nothing is cleared. */
nntc_status nntc_pool_allocate(nntc_pool *pool, size_t state_bytes, size_t arena_bytes);

/* Moves the pool if its arena is smaller than that, keeping the state. A failure changes nothing. */
nntc_status nntc_pool_reserve_arena(nntc_pool *pool, size_t arena_bytes);

void nntc_pool_release(nntc_pool *pool);

#endif

/* A model's memory: the state, which lasts, and the arena, which every program reuses and which holds nothing between
 * steps. Each may have a part in a swap file. */
#ifndef NNTC_MEMORY_POOL_H
#define NNTC_MEMORY_POOL_H

#include "base/context.h"
#include "memory/swap.h"

/* Start one with {.context = context}. Both parts are aligned for vectors, and neither is cleared. */
typedef struct {
  const nntc_context *context;
  unsigned char *state, *arena;
  size_t state_bytes, arena_bytes;
  nntc_swap state_file; /* If it is open, the state is its mapping. */
  nntc_swap arena_file; /* For what a step pages out. */

  /* The application's block, which serves in place of the allocator: first the state, then the arena. */
  unsigned char *lent;
  size_t lent_bytes;
} nntc_pool;

/* In a swap file in that folder, or given null in memory. The size is a multiple of the vector alignment.
 * State that exists moves there, and for that the arena goes. A failure leaves the state where it was. */
nntc_status nntc_pool_place_state(nntc_pool *pool, size_t bytes, const char *swap_folder);

/* Replaces whichever of the arena and its file is smaller than that. The state comes first. */
nntc_status nntc_pool_reserve_arena(nntc_pool *pool, size_t bytes, const char *swap_folder, size_t swap_bytes);

/* The second keeps the arena's file, and so the disk space. */
void nntc_pool_release_arena(nntc_pool *pool);
void nntc_pool_release_arena_memory(nntc_pool *pool);
void nntc_pool_release(nntc_pool *pool);

#endif

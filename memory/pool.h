/* One large block of a model's memory: on the heap, in the application's block, or in a swap file. */
#ifndef NNTC_MEMORY_POOL_H
#define NNTC_MEMORY_POOL_H

#include "base/context.h"
#include "memory/swap.h"

/* Memory that the application provides. Without a start, the context's allocator serves. */
typedef struct {
  unsigned char *start;
  size_t bytes;
} nntc_span;

/* Start one with {.context = context}. Its data is aligned for vectors, and not cleared. */
typedef struct {
  const nntc_context *context;
  unsigned char *data;
  size_t bytes;
  nntc_swap file; /* If it is open, the data is its mapping. */
  bool is_external;
} nntc_pool;

/* Replaces a pool that is smaller than that, and does not keep its contents. */
nntc_status nntc_pool_reserve(nntc_pool *pool, size_t bytes, nntc_span external);

/* Moves the pool with its contents to a swap file in that folder, or given null to memory. An empty pool is allocated
 * there. A failure leaves the pool where it was. */
nntc_status nntc_pool_place(nntc_pool *pool, size_t bytes, const char *swap_folder, nntc_span external);

/* Says that all of the pool is about to be written, so that huge pages would waste nothing and save most faults. */
void nntc_pool_advise_huge_pages(const nntc_pool *pool);

/* Gives the system back the whole pages within a range of a pool on the heap, whose contents are then undefined. */
void nntc_pool_discard(const nntc_pool *pool, size_t offset, size_t bytes);

void nntc_pool_release(nntc_pool *pool);

#endif

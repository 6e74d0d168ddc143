#include "memory/pool.h"

#include "base/error.h"

static nntc_status allocate(nntc_pool *pool, size_t bytes, nntc_span external) {
  if (external.start && bytes > external.bytes) {
    return NNTC_FAIL(NNTC_NO_MEMORY, "the pool needs %zu bytes more than the application's block has",
                     bytes - external.bytes);
  }
  pool->is_external = external.start != NULL;
  pool->data = external.start ? external.start : nntc_allocate(pool->context, bytes);
  if (!pool->data) return NNTC_NO_MEMORY;
  pool->bytes = bytes;
  return NNTC_OK;
}

/* The usual allocators give so large a block a mapping of its own, so the advice ends with the pool. */
void nntc_pool_advise_huge_pages(const nntc_pool *pool) {
  enum { MIN_BYTES = 32 << 20 };
  if (pool->is_external || pool->file.start || pool->bytes < MIN_BYTES) return;
  nntc_prefer_huge_pages(pool->data, pool->bytes);
}

void nntc_pool_discard(const nntc_pool *pool, size_t offset, size_t bytes) {
  if (pool->is_external || pool->file.start) return;
  nntc_discard_pages(pool->data + offset, bytes);
}

void nntc_pool_release(nntc_pool *pool) {
  if (pool->data && !pool->is_external && !pool->file.start) {
    nntc_release_with_pages(pool->context, pool->data, pool->bytes);
  }
  nntc_swap_close(&pool->file);
  *pool = (nntc_pool){.context = pool->context};
}

nntc_status nntc_pool_reserve(nntc_pool *pool, size_t bytes, nntc_span external) {
  if (pool->data && bytes <= pool->bytes) return NNTC_OK;
  nntc_pool_release(pool);
  return allocate(pool, bytes, external);
}

static nntc_status copy_contents(const nntc_pool *from, const nntc_pool *to) {
  if (!from->data) return NNTC_OK;
  if (to->file.start) return nntc_swap_write(&to->file, to->data, from->data, to->bytes);
  return nntc_swap_read(&from->file, from->data, to->data, to->bytes);
}

nntc_status nntc_pool_place(nntc_pool *pool, size_t bytes, const char *swap_folder, nntc_span external) {
  const bool in_file = swap_folder && bytes;
  if (pool->data && in_file == (pool->file.start != NULL)) return NNTC_OK;

  nntc_pool moved = {.context = pool->context};
  if (in_file) {
    NNTC_TRY(nntc_swap_open(&moved.file, pool->context, swap_folder, bytes));
    moved.data = moved.file.start;
    moved.bytes = bytes;
  } else {
    NNTC_TRY(allocate(&moved, bytes, external));
  }
  const nntc_status status = copy_contents(pool, &moved);
  if (status != NNTC_OK) {
    nntc_pool_release(&moved);
    return status;
  }
  nntc_pool_release(pool);
  *pool = moved;
  return NNTC_OK;
}

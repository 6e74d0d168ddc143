#define _GNU_SOURCE /* NOLINT: for madvise. */
#include "base/pages.h"

#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

/* Darwin goes on counting anonymous pages against the process after MADV_DONTNEED. */
#ifdef MADV_FREE_REUSABLE
enum { DISCARD = MADV_FREE_REUSABLE };
#else
enum { DISCARD = MADV_DONTNEED };
#endif

void nntc_release_pages(void *place, size_t bytes) {
  const size_t into_page = (uintptr_t)place % (size_t)sysconf(_SC_PAGESIZE);
  if (bytes) (void)madvise((char *)place - into_page, bytes + into_page, MADV_DONTNEED);
}

void nntc_populate_pages(void *place, size_t bytes) {
#ifdef MADV_POPULATE_WRITE
  const size_t page = (size_t)sysconf(_SC_PAGESIZE), into_page = (uintptr_t)place % page;
  if (bytes > page) (void)madvise((char *)place - into_page, bytes + into_page, MADV_POPULATE_WRITE);
#else
  (void)place;
  (void)bytes;
#endif
}

void nntc_prefer_huge_pages(void *place, size_t bytes) {
#ifdef MADV_HUGEPAGE
  const size_t page = (size_t)sysconf(_SC_PAGESIZE), before = (page - (uintptr_t)place % page) % page;
  if (bytes > before) (void)madvise((char *)place + before, (bytes - before) / page * page, MADV_HUGEPAGE);
#else
  (void)place;
  (void)bytes;
#endif
}

void nntc_discard_pages(void *place, size_t bytes) {
  const size_t page = (size_t)sysconf(_SC_PAGESIZE), before = (page - (uintptr_t)place % page) % page;
  if (bytes >= before + page) (void)madvise((char *)place + before, (bytes - before) / page * page, DISCARD);
}

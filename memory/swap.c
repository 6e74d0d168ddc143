#include "memory/swap.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"

/* Claims the disk space. Only where the file system cannot do that without writing does it write zeros. */
static nntc_status preallocate(int fd, size_t bytes) {
  static char zeros[1 << 14]; /* Not const, which would store them in the library. */
  NNTC_TRY(nntc_check_space(fd, bytes));
#ifdef __linux__
  if (posix_fallocate(fd, 0, (off_t)bytes) == 0) return NNTC_OK;
#endif
  for (size_t at = 0; at < bytes; at += sizeof zeros) {
    NNTC_TRY(nntc_write_at(fd, (int64_t)at, zeros, bytes - at < sizeof zeros ? bytes - at : sizeof zeros));
  }
  return NNTC_OK;
}

static nntc_status allocate_and_map(nntc_scratch_file *file, size_t bytes) {
  NNTC_TRY(preallocate(file->fd, bytes));
  return nntc_scratch_file_map(file, bytes);
}

nntc_status nntc_swap_open(nntc_swap *swap, const nntc_context *context, const char *folder, size_t bytes) {
  *swap = (nntc_swap){0};
  if (!bytes) return NNTC_OK;
  nntc_scratch_file *file;
  NNTC_TRY_IN(nntc_scratch_file_open(context, folder, &file), "the swap file");
  const nntc_status status = allocate_and_map(file, bytes);
  if (status != NNTC_OK) {
    nntc_error_context("a swap file of %zu bytes in %s", bytes, folder);
    nntc_scratch_file_close(file);
    return status;
  }
  *swap = (nntc_swap){file->map, bytes, file};
  return NNTC_OK;
}

void nntc_swap_close(nntc_swap *swap) {
  nntc_scratch_file_close(swap->file);
  *swap = (nntc_swap){0};
}

static int64_t offset_of(const nntc_swap *swap, const void *address) {
  return (const unsigned char *)address - swap->start;
}

nntc_status nntc_swap_read(const nntc_swap *swap, const void *address, void *to, size_t bytes) {
  NNTC_TRY_IN(nntc_read_at(swap->file->fd, offset_of(swap, address), to, bytes), "the swap file");
  return NNTC_OK;
}

nntc_status nntc_swap_write(const nntc_swap *swap, const void *address, const void *from, size_t bytes) {
  NNTC_TRY(nntc_swap_unshare(swap));
  NNTC_TRY_IN(nntc_write_at(swap->file->fd, offset_of(swap, address), from, bytes), "the swap file");
  return NNTC_OK;
}

void nntc_swap_prefetch(const nntc_swap *swap, const void *address, size_t bytes) {
#ifdef POSIX_FADV_WILLNEED
  (void)posix_fadvise(swap->file->fd, offset_of(swap, address), (off_t)bytes, POSIX_FADV_WILLNEED);
#endif
}

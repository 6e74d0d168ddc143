#include "memory/swap.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"

/* Written rather than merely reserved: not every system can reserve, and written zeros are as certain as anything. */
static nntc_status take_space(int fd, size_t bytes) {
  static char zeros[1 << 14]; /* Not const, which would store them in the library. */
  NNTC_TRY(nntc_check_space(fd, bytes));
  for (size_t at = 0; at < bytes; at += sizeof zeros) {
    NNTC_TRY(nntc_write_at(fd, (int64_t)at, zeros, bytes - at < sizeof zeros ? bytes - at : sizeof zeros));
  }
  return NNTC_OK;
}

nntc_status nntc_swap_open(nntc_swap *swap, const nntc_context *context, const char *folder, size_t bytes) {
  *swap = (nntc_swap){0};
  if (!bytes) return NNTC_OK;
  nntc_scratch_file *file;
  NNTC_TRY_IN(nntc_scratch_file_open(context, folder, &file), "the swap file");
  nntc_status status = take_space(file->fd, bytes);
  if (status == NNTC_OK) status = nntc_scratch_file_map(file, bytes);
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

static int64_t offset_of(const nntc_swap *swap, const void *place) {
  return (const unsigned char *)place - swap->start;
}

nntc_status nntc_swap_read(const nntc_swap *swap, const void *place, void *to, size_t bytes) {
  NNTC_TRY_IN(nntc_read_at(swap->file->fd, offset_of(swap, place), to, bytes), "the swap file");
  return NNTC_OK;
}

nntc_status nntc_swap_write(const nntc_swap *swap, const void *place, const void *from, size_t bytes) {
  NNTC_TRY(nntc_swap_unshare(swap));
  NNTC_TRY_IN(nntc_write_at(swap->file->fd, offset_of(swap, place), from, bytes), "the swap file");
  return NNTC_OK;
}

void nntc_swap_prefetch(const nntc_swap *swap, const void *place, size_t bytes) {
#ifdef POSIX_FADV_WILLNEED
  (void)posix_fadvise(swap->file->fd, offset_of(swap, place), (off_t)bytes, POSIX_FADV_WILLNEED);
#endif
}

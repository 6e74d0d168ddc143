#include "nntrainer-c/data/tables/spool.h"

#include <assert.h>
#include <string.h>

#include "base/sizes.h"
#include "nntrainer-c/formats/io.h"

enum { BUFFER_BYTES = 16384 };

static nntc_status flush(nntc_spool *spool) {
  if (!spool->has_file) NNTC_TRY(nntc_open_temporary(&spool->fd));
  spool->has_file = true;
  NNTC_TRY_IN(nntc_write_at(spool->fd, spool->file_bytes, spool->buffer, BUFFER_BYTES), "parsing it into TMPDIR");
  spool->file_bytes += BUFFER_BYTES;
  return NNTC_OK;
}

nntc_status nntc_spool_append(nntc_spool *spool, const void *data, size_t bytes) {
  if (!spool->buffer) spool->buffer = nntc_region_allocate_uncleared(spool->region, 1, BUFFER_BYTES);
  if (!spool->buffer) return NNTC_NO_MEMORY;
  for (int64_t done = 0, count; done < (int64_t)bytes; done += count) {
    if (spool->bytes - spool->file_bytes == BUFFER_BYTES) NNTC_TRY(flush(spool));
    const int64_t used = spool->bytes - spool->file_bytes;
    count = nntc_min((int64_t)bytes - done, BUFFER_BYTES - used);
    memcpy(spool->buffer + used, (const char *)data + done, (size_t)count);
    spool->bytes += count;
  }
  return NNTC_OK;
}

nntc_status nntc_spool_read(const nntc_spool *spool, int64_t offset, void *data, size_t bytes) {
  assert(offset >= 0 && offset + (int64_t)bytes <= spool->bytes);
  const size_t in_file = (size_t)nntc_clamp(spool->file_bytes - offset, 0, (int64_t)bytes);
  if (in_file) NNTC_TRY(nntc_read_at(spool->fd, offset, data, in_file));
  if (in_file == bytes) return NNTC_OK;
  memcpy((char *)data + in_file, spool->buffer + (offset + (int64_t)in_file - spool->file_bytes), bytes - in_file);
  return NNTC_OK;
}

void nntc_spool_close(nntc_spool *spool) {
  if (spool->has_file) nntc_close(&spool->fd);
  *spool = (nntc_spool){spool->region, spool->buffer};
}

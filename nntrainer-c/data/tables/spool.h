/* Bytes that are appended and then read back. All but the last few kilobytes lie in a temporary file. */
#ifndef NNTC_DATA_TABLES_SPOOL_H
#define NNTC_DATA_TABLES_SPOOL_H

#include <stdint.h>

#include "base/region.h"

/* Start one with {.region = region}. */
typedef struct {
  nntc_region *region;
  unsigned char *buffer;
  int64_t bytes, file_bytes;
  bool has_file;
  int fd;
} nntc_spool;

nntc_status nntc_spool_append(nntc_spool *spool, const void *data, size_t bytes);
nntc_status nntc_spool_read(const nntc_spool *spool, int64_t offset, void *data, size_t bytes);

/* Empties the spool, which stays usable. */
void nntc_spool_close(nntc_spool *spool);

#endif

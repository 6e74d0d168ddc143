/* The bytes of a file, wherever an application has them. Messages leave out the name, which callers add. */
#ifndef NNTC_FORMATS_EXTENT_H
#define NNTC_FORMATS_EXTENT_H

#include <stdbool.h>

#include "base/error.h"
#include "nntc/file.h"

/* Starts zeroed, which is closed. */
typedef struct {
  int fd;
  bool owns_fd;
  const unsigned char *memory; /* If it is not null, it takes the descriptor's place. */
  int64_t start, bytes;
  const nntc_reader *reader; /* So does this. */
} nntc_extent;

nntc_status nntc_extent_open(const nntc_file *file, nntc_extent *extent);
void nntc_extent_close(nntc_extent *extent);

/* Reads all of the requested bytes, or fails. */
nntc_status nntc_extent_read(const nntc_extent *extent, int64_t offset, void *buffer, size_t bytes);

/* Continues a CRC-32 over its bytes from that offset on. */
nntc_status nntc_extent_checksum(const nntc_extent *extent, int64_t offset, uint32_t *crc);

/* Returns the file's name for messages. */
const char *nntc_file_name(const nntc_file *file);

#endif

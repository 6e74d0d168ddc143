/* A read-only mapping of a part of a file, which lasts as long as anything refers to it. */
#ifndef NNTC_MEMORY_MAPPING_H
#define NNTC_MEMORY_MAPPING_H

#include <stdint.h>

#include "base/context.h"
#include "base/error.h"

typedef struct {
  const nntc_context *context;
  unsigned char *start;
  int64_t position; /* The file offset at which the mapping starts. */
  size_t bytes;
  size_t references;
} nntc_mapping;

/* Gives the caller one reference, or null if the system cannot map the file. The descriptor may then be closed. */
nntc_status nntc_mapping_open(const nntc_context *context, int fd, int64_t position, int64_t bytes,
                              nntc_mapping **mapping);

/* Drops a reference. It accepts null. */
void nntc_mapping_release(nntc_mapping *mapping);

static inline void *nntc_mapping_at(const nntc_mapping *mapping, int64_t position) {
  return mapping->start + (position - mapping->position);
}

#endif

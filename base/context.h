/* All of the library's memory and notices go through a context. */
#ifndef NNTC_BASE_CONTEXT_H
#define NNTC_BASE_CONTEXT_H

#include "base/error.h"
#include "nntc/context.h"

struct nntc_context {
  nntc_allocator allocator;
  nntc_log_fn log;
  void *log_data;
};

/* The given context, or the default one for null. */
const nntc_context *nntc_context_or_default(const nntc_context *context);

/* Aligned for vectors and not cleared. On failure it sets the error message and returns null. */
void *nntc_allocate(const nntc_context *context, size_t bytes);
void nntc_release(const nntc_context *context, void *block);

void nntc_log(const nntc_context *context, const char *format, ...) NNTC_PRINTF(2, 3);

#endif

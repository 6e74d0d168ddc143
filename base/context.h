/* All of the library's memory and warnings go through a context. */
#ifndef NNTC_BASE_CONTEXT_H
#define NNTC_BASE_CONTEXT_H

#include "base/error.h"
#include "nntc/context.h"

struct nntc_context {
  nntc_allocator allocator;
  nntc_log_fn log;
  void *log_data;
  struct nntc_extension *extensions;
  nntc_create_file_fn create_swap_file; /* May be null. */
  void *swap_data;
};

/* An extension that the application has registered. Its kind is any address that tells it from other kinds. */
typedef struct nntc_extension {
  struct nntc_extension *next;
  const void *kind;
  char name[32];
  max_align_t item[];
} nntc_extension;

nntc_status nntc_check_extension_name(const char *name);

/* Returns zeroed storage for the item, which lasts as long as the context. The name must be new and pass that check. */
nntc_extension *nntc_context_extend(nntc_context *context, const void *kind, const char *name, size_t item_bytes);

/* Returns the item, or null. */
const void *nntc_context_find(const nntc_context *context, const void *kind, const char *name);
void nntc_context_release_extensions(nntc_context *context);

/* The given context, or the default one for null. */
const nntc_context *nntc_context_or_default(const nntc_context *context);

static inline nntc_context nntc_context_without_log(const nntc_context *context) {
  nntc_context silent = *context;
  silent.log = NULL;
  return silent;
}

/* Returns uninitialized memory that is aligned for vectors. On failure it sets the error message and returns null. */
void *nntc_allocate(const nntc_context *context, size_t bytes);
void nntc_release(const nntc_context *context, void *block);

/* An allocator may keep a freed block for later, and the system would still count its pages against the process. This
 * gives back those of a large block too. */
void nntc_release_with_pages(const nntc_context *context, void *block, size_t bytes);

/* A block that only grows, so that a dry run of some work ensures that the real one allocates nothing.
 * Start one with {.context = context}. */
typedef struct {
  const nntc_context *context;
  void *block;
  size_t bytes;
} nntc_workspace;

/* The contents do not survive growing. Returns null on failure. */
void *nntc_workspace_reserve(nntc_workspace *workspace, size_t bytes);
void nntc_workspace_release(nntc_workspace *workspace);

void nntc_warn(const nntc_context *context, const char *format, ...) NNTC_PRINTF(2, 3);

#endif

/* The context holds an application's allocator, its log callback and its custom types (see dtype.h). */
#ifndef NNTC_CONTEXT_H
#define NNTC_CONTEXT_H

#include <stddef.h>

#include "nntc/status.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nntc_allocator {
  size_t struct_size; /* sizeof(nntc_allocator) */
  /* Returns null on failure. The alignment is a power of two, at most 64. */
  void *(*allocate)(void *user_data, size_t bytes, size_t alignment);
  void (*release)(void *user_data, void *block);
  void *user_data;
} nntc_allocator;

/* Receives warnings, such as of a skipped tensor. */
typedef void (*nntc_log_fn)(void *user_data, const char *message);

/* Must outlive everything created from it. Once set up it is only read, so threads may share it.
 * Wherever a context is taken, null means the C library's allocator and no log. */
typedef struct nntc_context nntc_context;

/* The allocator is copied; null selects the C library's. */
NNTC_API nntc_status nntc_context_create(const nntc_allocator *allocator, nntc_context **context);
NNTC_API void nntc_context_destroy(nntc_context *context);
NNTC_API nntc_status nntc_context_set_log(nntc_context *context, nntc_log_fn log, void *user_data);

/* Returns the descriptor of a new, empty file that is open for reading and writing, or -1. The library closes it. */
typedef int (*nntc_create_file_fn)(void *user_data);

/* Lets models that are compiled later swap to such files, in place of files in [Model] swap_dir or TMPDIR. A model may
 * need several at once. A null function undoes it. */
NNTC_API nntc_status nntc_context_set_swap_files(nntc_context *context, nntc_create_file_fn create, void *user_data);

/* Names the process's folder for temporary files where TMPDIR is unset, as in an app before Android 13. The text is
 * not copied, so it must stay valid. Null restores /tmp. */
NNTC_API void nntc_set_default_temporary_folder(const char *folder);

/* The library's version, such as "0.1.0". */
NNTC_API const char *nntc_version(void);

#ifdef __cplusplus
}
#endif
#endif

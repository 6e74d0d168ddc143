#include "base/context.h"

#include <stdlib.h>

#include "base/sizes.h"

static void *system_allocate(void *user_data, size_t bytes, size_t alignment) {
  (void)user_data;
  void *block = NULL;
  return posix_memalign(&block, alignment, bytes) == 0 ? block : NULL;
}

static void system_release(void *user_data, void *block) {
  (void)user_data;
  free(block);
}

const nntc_context *nntc_context_or_default(const nntc_context *context) {
  static const nntc_context fallback = {
      .allocator = {.struct_size = sizeof(nntc_allocator), .allocate = system_allocate, .release = system_release}};
  return context ? context : &fallback;
}

void *nntc_allocate(const nntc_context *context, size_t bytes) {
  const nntc_allocator *allocator = &context->allocator;
  void *block = allocator->allocate(allocator->user_data, bytes ? bytes : 1, NNTC_VECTOR_ALIGNMENT);
  if (!block) nntc_error_set("out of memory: cannot allocate %zu bytes", bytes);
  return block;
}

void nntc_release(const nntc_context *context, void *block) {
  if (block) context->allocator.release(context->allocator.user_data, block);
}

void nntc_log(const nntc_context *context, const char *format, ...) {
  if (!context->log) return;
  char message[NNTC_MESSAGE_BYTES];
  va_list arguments;
  va_start(arguments, format);
  nntc_format_message(message, sizeof message, format, arguments);
  va_end(arguments);
  context->log(context->log_data, message);
}

#include "base/context.h"

#include <stdlib.h>
#include <string.h>

#include "base/machine.h"
#include "base/pages.h"
#include "base/sizes.h"
#include "base/text.h"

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
  static const nntc_context default_context = {
      .allocator = {.struct_size = sizeof(nntc_allocator), .allocate = system_allocate, .release = system_release}};
  return context ? context : &default_context;
}

void *nntc_allocate(const nntc_context *context, size_t bytes) {
  const nntc_allocator *allocator = &context->allocator;
  if (nntc_check_spare_memory(bytes) != NNTC_OK) return NULL;
  void *block = allocator->allocate(allocator->user_data, bytes ? bytes : 1, NNTC_VECTOR_ALIGNMENT);
  if (!block) nntc_error_set("out of memory: cannot allocate %zu bytes", bytes);
  return block;
}

void nntc_release(const nntc_context *context, void *block) {
  if (block) context->allocator.release(context->allocator.user_data, block);
}

void nntc_release_with_pages(const nntc_context *context, void *block, size_t bytes) {
  enum { LARGE_BYTES = 64 << 10 };
  if (bytes >= LARGE_BYTES) nntc_discard_pages(block, bytes);
  nntc_release(context, block);
}

nntc_status nntc_check_extension_name(const char *name) {
  bool valid = name && *name && strlen(name) < sizeof((nntc_extension *)0)->name;
  for (const char *at = name; valid && *at; at++) {
    valid = nntc_is_digit(*at) || *at == '_' || (nntc_lower(*at) >= 'a' && nntc_lower(*at) <= 'z');
  }
  return valid ? NNTC_OK : NNTC_FAIL(NNTC_BAD_CALL, "a name has 1 to 31 letters, digits and underscores");
}

nntc_extension *nntc_context_extend(nntc_context *context, const void *kind, const char *name, size_t item_bytes) {
  nntc_extension *extension = nntc_allocate(context, sizeof *extension + item_bytes);
  if (!extension) return NULL;
  memset(extension, 0, sizeof *extension + item_bytes);
  extension->next = context->extensions;
  extension->kind = kind;
  strncpy(extension->name, name, sizeof extension->name - 1);
  return context->extensions = extension;
}

const void *nntc_context_find(const nntc_context *context, const void *kind, const char *name) {
  for (const nntc_extension *at = context->extensions; at; at = at->next) {
    if (at->kind == kind && nntc_same_name(at->name, name)) return at->item;
  }
  return NULL;
}

void nntc_context_release_extensions(nntc_context *context) {
  while (context->extensions) {
    nntc_extension *first = context->extensions;
    context->extensions = first->next;
    nntc_release(context, first);
  }
}

void *nntc_workspace_reserve(nntc_workspace *workspace, size_t bytes) {
  if (workspace->block && bytes <= workspace->bytes) return workspace->block;
  nntc_workspace_release(workspace);
  workspace->bytes = bytes;
  return workspace->block = nntc_allocate(workspace->context, bytes);
}

void nntc_workspace_release(nntc_workspace *workspace) {
  nntc_release(workspace->context, workspace->block);
  *workspace = (nntc_workspace){.context = workspace->context};
}

void nntc_warn(const nntc_context *context, const char *format, ...) {
  if (!context->log) return;
  char message[NNTC_MESSAGE_BYTES];
  va_list arguments;
  va_start(arguments, format);
  nntc_format_message(message, sizeof message, format, arguments);
  va_end(arguments);
  context->log(context->log_data, message);
}

#include "api/handles.h"

const char *nntc_last_error(void) { return nntc_error_message(); }

const char *nntc_version(void) { return NNTC_VERSION; }

nntc_status nntc_context_create(const nntc_allocator *allocator, nntc_context **context) {
  NNTC_REQUIRE_PLACE_FOR(context);
  nntc_context fresh = *nntc_context_or_default(NULL);
  if (allocator) {
    NNTC_REQUIRE(allocator->struct_size >= sizeof *allocator, "the allocator's struct_size is not set");
    NNTC_REQUIRE(allocator->allocate && allocator->release, "the allocator lacks a function");
    fresh.allocator = *allocator;
  }
  *context = nntc_allocate(&fresh, sizeof fresh);
  if (!*context) return NNTC_NO_MEMORY;
  **context = fresh;
  return NNTC_OK;
}

void nntc_context_destroy(nntc_context *context) {
  if (!context) return;
  nntc_context_release_extensions(context);
  nntc_release(context, context);
}

nntc_status nntc_context_set_log(nntc_context *context, nntc_log_fn log, void *user_data) {
  NNTC_REQUIRE_GIVEN(context);
  context->log = log;
  context->log_data = user_data;
  return NNTC_OK;
}

nntc_status nntc_context_set_swap_files(nntc_context *context, nntc_create_file_fn create, void *user_data) {
  NNTC_REQUIRE_GIVEN(context);
  context->create_swap_file = create;
  context->swap_data = user_data;
  return NNTC_OK;
}

nntc_status nntc_context_add_quantizer(nntc_context *context, const nntc_quantizer_descriptor *quantizer) {
  NNTC_REQUIRE_GIVEN(context);
  NNTC_REQUIRE(quantizer && quantizer->struct_size >= sizeof *quantizer,
               "the descriptor or its struct_size is not set");
  return nntc_register_quantizer(context, quantizer);
}

nntc_status nntc_context_add_dtype(nntc_context *context, const nntc_dtype_descriptor *dtype) {
  NNTC_REQUIRE_GIVEN(context);
  NNTC_REQUIRE(dtype && dtype->struct_size >= sizeof *dtype, "the descriptor or its struct_size is not set");
  return nntc_register_dtype(context, dtype);
}

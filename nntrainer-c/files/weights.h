/* Moving a model's weights to and from files. */
#ifndef NNTC_FILES_WEIGHTS_H
#define NNTC_FILES_WEIGHTS_H

#include "nntrainer-c/files/weight_sources.h"

/* Nothing changes until every file has been read through and found sound. */
nntc_status nntc_weights_load(const nntc_context *context, const nntc_variables *variables, nntc_paths paths,
                              bool partial);

/* What the last save wrote. Start one with {.region.context = context}. */
typedef struct {
  nntc_region region;
  NNTC_LIST(nntc_saved_tensor_info) tensors;
} nntc_save_report;

typedef struct {
  const char *path;
  nntc_format format; /* For matrices and filters whose layer names none; it may be absent. */
  uint32_t flags;
  nntc_paths from; /* Files to take the weights from, in place of the model's memory; there may be none. */
} nntc_save_request;

nntc_status nntc_weights_save(const nntc_variables *variables, const nntc_save_request *request,
                              nntc_save_report *report);

/* Fails now for a dtype or path that saving would refuse later. */
nntc_status nntc_weights_check_save(const nntc_variables *variables, const nntc_save_request *request);

#endif

/* Matching a model's weights, by name, to the tensors of one or more files. */
#ifndef NNTC_FILES_WEIGHT_SOURCES_H
#define NNTC_FILES_WEIGHT_SOURCES_H

#include "layers/variable.h"
#include "nntrainer-c/files/stored_tensor.h"

typedef struct {
  const char *const *items;
  size_t count;
} nntc_paths;

typedef struct {
  const char *path;
  nntc_stored_source source; /* Its tensor is null if no file supplies the variable. */
} nntc_weight_source;

typedef struct {
  nntc_region region;
  nntc_parameter_cache cache;
  nntc_weight_file **files;
  bool **wanted; /* By file and tensor. */
  size_t file_count;
  nntc_weight_source *by_variable;
} nntc_weight_sources;

/* Where several files hold a weight, the last wins. Close it even after a failure. */
nntc_status nntc_weight_sources_open(nntc_weight_sources *sources, const nntc_context *context,
                                     const nntc_variables *variables, nntc_paths paths, bool partial);
void nntc_weight_sources_log_unused(const nntc_weight_sources *sources);
void nntc_weight_sources_close(nntc_weight_sources *sources);

#endif

/* Weight files, which are safetensors. */
#ifndef NNTC_WEIGHTS_H
#define NNTC_WEIGHTS_H

#include "nntc/model.h"
#include "nntc/shape.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
  NNTC_LOAD_PARTIAL = 1, /* A missing or misshapen weight is logged and keeps its value. */
};

/* Loads a compiled model from one or more files; where several hold a weight, the last wins. Every file is checked
 * whole before any weight changes. Tensors that the model does not use are logged and skipped. */
NNTC_API nntc_status nntc_model_load_weights(nntc_model *model, const char *const *paths, size_t path_count,
                                             uint32_t flags);

enum {
  NNTC_SAVE_TRAINED_ONLY = 1, /* Leaves out the weights of frozen layers. */
  NNTC_SAVE_DRY_RUN = 2,      /* Only checks that the path can be written, as is wise before a long run. */
};

/* Writes a temporary file, syncs it and renames it, so an earlier file survives any failure. */
NNTC_API nntc_status nntc_model_save_weights(nntc_model *model, const char *path, uint32_t flags);

/* A file opened for a look at its contents. It owns the structs below, which may gain fields at their ends. */
typedef struct nntc_weight_file nntc_weight_file;

typedef struct nntc_weight_file_info {
  int32_t format_version; /* 0 for a file from elsewhere. */
  const char *checksum;   /* Already verified; null for a file from elsewhere. */
  size_t tensor_count;
  uint64_t bytes;
} nntc_weight_file_info;

typedef struct nntc_stored_tensor_info {
  const char *name;
  const char *dtype;
  nntc_shape shape;
  uint64_t bytes;
} nntc_stored_tensor_info;

NNTC_API nntc_status nntc_weight_file_open(const nntc_context *context, const char *path, nntc_weight_file **file);
NNTC_API void nntc_weight_file_close(nntc_weight_file *file);
NNTC_API const nntc_weight_file_info *nntc_weight_file_describe(const nntc_weight_file *file);

/* In file order; null past the last. */
NNTC_API const nntc_stored_tensor_info *nntc_weight_file_tensor(const nntc_weight_file *file, size_t index);

#ifdef __cplusplus
}
#endif
#endif

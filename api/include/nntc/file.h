/* Models and weights from wherever an app has them: a path, a buffer, or a byte range of a file descriptor. */
#ifndef NNTC_FILE_H
#define NNTC_FILE_H

#include <stdint.h>

#include "nntc/model.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum nntc_file_kind { NNTC_AT_PATH = 0, NNTC_IN_BUFFER = 1, NNTC_IN_DESCRIPTOR = 2 } nntc_file_kind;

/* Make one with a function below. What it refers to is needed only during the call that takes it. */
typedef struct nntc_file {
  nntc_file_kind kind;
  int fd;
  const char *name; /* The path. For the other kinds it may be null, or a name for messages. */
  const void *data;
  int64_t offset, length;
} nntc_file;

static inline nntc_file nntc_file_at(const char *path) {
  const nntc_file file = {NNTC_AT_PATH, -1, path, NULL, 0, -1};
  return file;
}

/* The bytes need no alignment, and text needs no null at its end. */
static inline nntc_file nntc_file_in_buffer(const void *data, size_t bytes) {
  const nntc_file file = {NNTC_IN_BUFFER, -1, NULL, data, 0, (int64_t)bytes};
  return file;
}

/* Refers to part of a regular file, as AAsset_openFileDescriptor64 gives. A length of -1 means all the rest. The
 * descriptor stays open, and keeps its position. */
static inline nntc_file nntc_file_in_descriptor(int fd, int64_t offset, int64_t length) {
  const nntc_file file = {NNTC_IN_DESCRIPTOR, fd, NULL, NULL, offset, length};
  return file;
}

/* Fills an empty model from a model file of any kind: INI or ONNX. An ONNX file becomes the section [net], beside an
 * empty [Model] and [Optimizer], and brings its weights. Those are read when they are first needed, so the model keeps
 * a copy of a buffer, or a duplicate of a descriptor. Only a file at a path can have external data. */
NNTC_API nntc_status nntc_model_read(nntc_model *model, const nntc_file *file);

/* Reads an INI file as nntc_model_read_ini does. Without a path, the relative paths in the text start from the working
 * directory. */
NNTC_API nntc_status nntc_model_read_ini_from(nntc_model *model, const nntc_file *file);

/* Loads weights as nntc_model_load_weights does. Buffers and descriptors hold safetensors. */
NNTC_API nntc_status nntc_model_load_weights_from(nntc_model *model, const nntc_file *files, size_t file_count,
                                                  uint32_t flags);

#ifdef __cplusplus
}
#endif
#endif

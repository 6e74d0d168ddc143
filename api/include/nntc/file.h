/* Reading and saving wherever an app has its files: at a path, in a buffer, in a descriptor, or behind a callback. */
#ifndef NNTC_FILE_H
#define NNTC_FILE_H

#include <stdbool.h>
#include <stdint.h>

#include "nntc/model.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum nntc_file_kind {
  NNTC_AT_PATH = 0,
  NNTC_IN_BUFFER = 1,
  NNTC_IN_DESCRIPTOR = 2,
  NNTC_IN_LASTING_BUFFER = 3,
  NNTC_IN_CALLBACK = 4,
} nntc_file_kind;

/* Make one with a function below. But for a lasting buffer, what it refers to is needed only during the call
 * that takes it. */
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

/* Refers to bytes that stay as they are until the model is destroyed, along with any that shares its weights. The model
 * keeps no copy of them. If they are aligned to 4, safetensors' weights that do not train are used where they lie. */
static inline nntc_file nntc_file_in_lasting_buffer(const void *data, size_t bytes) {
  const nntc_file file = {NNTC_IN_LASTING_BUFFER, -1, NULL, data, 0, (int64_t)bytes};
  return file;
}

/* Refers to part of a regular file, as AAsset_openFileDescriptor64 gives. A length of -1 means all the rest. The
 * descriptor stays open, and keeps its position. */
static inline nntc_file nntc_file_in_descriptor(int fd, int64_t offset, int64_t length) {
  const nntc_file file = {NNTC_IN_DESCRIPTOR, fd, NULL, NULL, offset, length};
  return file;
}

/* Fills in all of the bytes, or returns false. It is asked in any order, and must not call the model. */
typedef bool (*nntc_read_fn)(void *user_data, int64_t offset, void *bytes, size_t count);

typedef struct nntc_reader {
  nntc_read_fn read;
  void *user_data;
} nntc_reader;

static inline nntc_file nntc_file_in_callback(const nntc_reader *reader, int64_t length) {
  const nntc_file file = {NNTC_IN_CALLBACK, -1, NULL, reader, 0, length};
  return file;
}

/* The batch_size that a network without keys trains at, as nntc_model_set takes it. */
#define NNTC_IMPORTED_BATCH_SIZE "16"

/* Fills an empty model from a model file of any kind: INI, ONNX, GGUF, a Hugging Face folder or a bundle. A bundle
 * brings its sections, weights and preprocessing, and refers to no other file. A network of another format becomes the
 * section [net], beside an empty [Model] and [Optimizer], and brings its weights. Those are read when they are first
 * needed, so the model keeps a copy of a buffer or of what a callback gives, or a duplicate of a descriptor. Only a
 * file at a path can have external data. */
NNTC_API nntc_status nntc_model_read(nntc_model *model, const nntc_file *file);

/* Reads an INI file as nntc_model_read_ini does. Without a path, the relative paths in the text start from the working
 * directory. */
NNTC_API nntc_status nntc_model_read_ini_from(nntc_model *model, const nntc_file *file);

/* Loads weights as nntc_model_load_weights does. Files without a path hold safetensors. */
NNTC_API nntc_status nntc_model_load_weights_from(nntc_model *model, const nntc_file *files, size_t file_count,
                                                  uint32_t flags);

/* Takes a file's bytes in order, or returns false to fail the save. The offset 0 starts a file, and a last call with a
 * count of 0 says that it is whole; only then may it replace an earlier one. It must not call the model. */
typedef bool (*nntc_write_fn)(void *user_data, int64_t offset, const void *bytes, size_t count);

/* Where a save goes. Make one with a function below. */
typedef struct nntc_destination {
  const char *path;
  int fd;
  nntc_write_fn write;
  void *user_data;
} nntc_destination;

static inline nntc_destination nntc_to_path(const char *path) {
  const nntc_destination to = {path, -1, NULL, NULL};
  return to;
}

/* Refers to a regular file that is not open for appending. The descriptor stays open, and keeps its position. */
static inline nntc_destination nntc_to_descriptor(int fd) {
  const nntc_destination to = {NULL, fd, NULL, NULL};
  return to;
}

static inline nntc_destination nntc_to_callback(nntc_write_fn write, void *user_data) {
  const nntc_destination to = {NULL, -1, write, user_data};
  return to;
}

/* Saves as nntc_model_save_weights does. A descriptor's file must be empty, and is synced. */
NNTC_API nntc_status nntc_model_save_weights_to(nntc_model *model, const nntc_destination *to, const char *dtype,
                                                uint32_t flags);

/* Saves a checkpoint as nntc_model_save_checkpoint does.
 * A descriptor must be open for reading too, and its file empty or written by this call. The last checkpoint there
 * stays until the new one is on disk, so it survives a failure, or the process being killed. */
NNTC_API nntc_status nntc_model_save_checkpoint_to(nntc_model *model, const nntc_destination *to);

/* Makes training save its checkpoints in that way, in place of [Model] checkpoint_path; null undoes it. The model keeps
 * a copy of a path, or a duplicate of a descriptor. */
NNTC_API nntc_status nntc_model_set_checkpoint_destination(nntc_model *model, const nntc_destination *to);

/* Resumes as nntc_model_resume does. Unless `found` is null, it is no error that there is no checkpoint yet: the file
 * is missing or empty, or its first checkpoint was never finished. *found is then false, and nothing changes.
 * Only a checkpoint at a path can find its base; before resuming any other, load that. */
NNTC_API nntc_status nntc_model_resume_from(nntc_model *model, const nntc_file *file, bool *found);

#ifdef __cplusplus
}
#endif
#endif

/* The list of files that a load or a conversion takes its weights from. */
#ifndef NNTC_PARAMS_WEIGHT_FILES_H
#define NNTC_PARAMS_WEIGHT_FILES_H

#include "nntc/file.h"
#include "nntrainer-c/formats/known_files.h"
#include "nntrainer-c/params/weight_format.h"

typedef struct {
  const char *const *items;
  size_t count;
  nntc_weight_format format; /* The format of the files whose names it matches. The others are safetensors. */
  nntc_texts renames;
  const nntc_file *files;     /* If it is not null, it takes the place of the items. */
  nntc_metadata computations; /* Of the model's layers, to compare with the files' and to write. */
  bool into_model;            /* They are being loaded, so the weights in the model's memory may serve as a base. */
  bool is_conversion;         /* A save takes its weights from them and from the model's own file, not from memory. */
  bool maps;                  /* Loading leaves weights in their files where it can. */
  nntc_known_files *known_files;    /* Unless it is null, the files become inputs there. */
  nntc_weight_file **opened;        /* By file, after nntc_paths_open: null for a positional one. */
  const struct nntc_bundle *bundle; /* The model's own, which supplies what the files lack. It may be null. */
  nntc_region *shards;              /* Null unless opening has replaced an index by its shards, whose list is there. */
} nntc_paths;

static inline nntc_file nntc_paths_at(const nntc_paths *paths, size_t index) {
  return paths->files ? paths->files[index] : nntc_file_at(paths->items[index]);
}

/* Reads the headers of the safetensors files, once for all who need them. The index of a sharded model is
 * replaced by its shards. Checksums are not verified yet. */
nntc_status nntc_paths_open(nntc_paths *paths, const nntc_context *context);

/* Takes the status of the work on the files, and returns it. But if the work failed over what a file says, and a file
 * proves to be damaged, then that is the failure. */
nntc_status nntc_paths_close(nntc_paths *paths, const nntc_context *context, nntc_status status);

/* Verifies the checksums of open files. */
nntc_status nntc_paths_verify(const nntc_paths *paths);

#endif

/* The files that a model has read or written, by their identity on disk rather than by their names. */
#ifndef NNTC_FORMATS_KNOWN_FILES_H
#define NNTC_FORMATS_KNOWN_FILES_H

#include <sys/stat.h>

#include "nntrainer-c/formats/training_summary.h"

typedef struct {
  int64_t device, inode, bytes, modified;
} nntc_file_identity;

/* What the saves of one run to one path hand on to each other. */
typedef struct {
  nntc_training_summary replaced; /* Of a file from before the run, of which there is no backup. */
  double lowest_loss;             /* 0 if none is known. */
  bool has_kept_unscored;
} nntc_save_history;

typedef struct {
  nntc_file_identity identity;
  bool is_input;
  bool is_of_this_run;           /* The present run wrote it, or was resumed from it. */
  nntc_training_summary summary; /* Of a file that the model wrote, since a .bin file holds none. */
  nntc_save_history history;
  const char *path; /* Absolute, if weights were loaded from it by its path; else null. */
} nntc_known_file;

/* Start one with {.region.context = context}. */
typedef struct {
  nntc_region region;
  NNTC_LIST(nntc_known_file) list;
} nntc_known_files;

nntc_file_identity nntc_identity_of(const struct stat *info);

/* Returns null if the list is null or lacks the file. */
nntc_known_file *nntc_known_files_find(const nntc_known_files *known, nntc_file_identity identity);

/* Looks up the file at a path, which may be missing. */
nntc_status nntc_known_files_find_at(const nntc_known_files *known, const char *path, const nntc_known_file **found);

/* Does nothing for a buffer, or for a file that is missing. For a file at a path, *number becomes its place in the
 * list, counted from 1. It may be null, and then the path is not kept. */
nntc_status nntc_known_files_add_input(nntc_known_files *known, nntc_file file, size_t *number);

/* Adds an input whose identity is known. The path and the number may both be null. */
nntc_status nntc_known_files_add(nntc_known_files *known, nntc_file_identity identity, const char *path,
                                 size_t *number);

void nntc_known_files_start_run(nntc_known_files *known);

/* Lets the run replace the checkpoint that it has just loaded. */
void nntc_known_files_resume_from(nntc_known_files *known, const nntc_weight_file *checkpoint);

#endif

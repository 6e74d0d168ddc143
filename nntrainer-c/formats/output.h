/* The one rule for every file that is written: it never replaces an input, a file of another kind, or better work.
 * Either the write is refused, or the old file is kept beside the new one. docs/files.md has the table. */
#ifndef NNTC_FORMATS_OUTPUT_H
#define NNTC_FORMATS_OUTPUT_H

#include "nntrainer-c/formats/atomic_file.h"
#include "nntrainer-c/formats/destination.h"
#include "nntrainer-c/formats/known_files.h"

typedef enum {
  NNTC_OUTPUT_SAFETENSORS,
  NNTC_OUTPUT_BIN,
  NNTC_OUTPUT_ARRAY,
  NNTC_OUTPUT_INI,
  NNTC_OUTPUT_REPORT,
  NNTC_OUTPUT_ONNX, /* A model that this library exported, or with a signature its external data. */
} nntc_output_format;

#define NNTC_ONNX_PRODUCER "nntrainer-c"

/* What the rule compares of two files of tensors. */
typedef struct {
  bool is_model;   /* It holds a model, rather than loose tensors. */
  bool is_partial; /* It leaves out a base. */
  bool is_checkpoint;
  bool has_graph; /* It is a bundle. */
  bool has_summary;
  int64_t run_steps; /* The steps of a checkpoint's run, or of an old .bin file's. */
  nntc_training_summary summary;
} nntc_contents;

typedef struct {
  const nntc_context *context;
  const char *path;
  nntc_output_format format;
  nntc_known_files *known; /* May be null. */
  const char *signature;   /* How a report of its kind starts. */
  uint64_t bytes;          /* About how many will be written, or 0. */
  bool is_dry_run;         /* The writer then only opens and closes it. */
  bool is_conversion;      /* Its weights come from other files, so it belongs to no run. */
  nntc_contents contents;
  const struct nntc_file_entry *entries;
  size_t entry_count;
  /* A descriptor or a callback, or null. The path is then only a name for messages, and `bytes` must be exact. */
  const nntc_destination *stream;

  nntc_atomic_file file; /* nntc_output_open sets this and the following fields. */
  const char *reason;    /* Why the old file is kept, if it is. */
  size_t known_index;
  bool is_routine; /* The run has given a warning of such a backup before. */
  nntc_save_history history;
  nntc_stream_output streamed;
} nntc_output;

/* Applies the rule, and opens `file` for writing. Nothing changes without a commit.
 * Messages leave out the path, which callers add. */
nntc_status nntc_output_open(nntc_output *output);
nntc_status nntc_output_write(nntc_output *output, int64_t offset, const void *bytes, size_t count);
nntc_status nntc_output_commit(nntc_output *output);
void nntc_output_close(nntc_output *output);

#endif

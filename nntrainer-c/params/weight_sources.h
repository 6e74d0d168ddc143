/* Matching a model's weights, by name or by place, to the tensors of one or more files. */
#ifndef NNTC_PARAMS_WEIGHT_SOURCES_H
#define NNTC_PARAMS_WEIGHT_SOURCES_H

#include "nntrainer-c/params/peft.h"
#include "nntrainer-c/params/pretrained.h"
#include "nntrainer-c/params/transposed.h"
#include "nntrainer-c/params/weight_files.h"

typedef struct {
  const char *path;
  nntc_source values; /* It has no function if no file supplies the parameter. */

  /* Where those come from: the model's own file, a tensor of a positional file, or one or the sum of two from
   * safetensors. */
  const nntc_pretrained_weight *pretrained;
  nntc_positional_tensor *positional;
  nntc_stored_source source, addend;
  float factor; /* For a PEFT adapter: its own scale divided by the model's. */

  const struct nntc_source_file *file;
  nntc_weight_checksum origin; /* Known for a weight that is frozen, converted or part of a base. */
  nntc_running_crc values_crc; /* Of as many values as have been read through nntc_checksum_while_reading. */
  bool was_trained;            /* Its file records that it was trained and then frozen. */
  bool is_misshapen;           /* A partial load has left out a file's tensor for its shape. */

  /* The weight as it was held while another file was trained over it. Older files do not name the dtype. */
  nntc_weight_checksum as_trained;
  const char *trained_dtype;
} nntc_weight_source;

/* Whether the values are just those of one tensor of a safetensors file. */
static inline bool nntc_is_verbatim(const nntc_weight_source *from) {
  return from->source.stored && from->values.self == &from->source;
}

typedef struct nntc_source_file {
  const char *path;
  nntc_weight_file *safetensors;         /* Null for a positional file. */
  bool *wanted;                          /* By tensor. */
  const char **names;                    /* By tensor, once they are renamed. */
  const nntc_weight_format_type *format; /* Null for safetensors. */
  nntc_positional_file *positional;
  nntc_peft_info peft;
  nntc_mapping *mapping; /* Null unless a load has mapped it. */
  bool is_own;           /* It stands for the bundle, or the files that the model imports. */
  bool is_base_file;     /* It was not given, but a checkpoint names it. */
  size_t known_number;   /* Its number among the known files, if it is at a path. */
  bool has_base_checksum;
  bool needs_base; /* It has a base checksum, or holds adapters without their matrices. */
  bool names_base; /* It is a checkpoint that names its base's files, and so stands for a whole model. */
} nntc_source_file;

/* A metadata value from the last file that has it, or nulls. */
typedef struct {
  const char *text, *path;
} nntc_source_metadata;

typedef struct {
  nntc_region region;
  nntc_qparams_cache cache;
  nntc_band_cache band;
  nntc_source_file *files; /* One more, behind the last, stands for the model's own. The base files follow. */
  size_t file_count, base_file_count;
  const nntc_source_file **base_file_of; /* By parameter: the base file that may supply it, or null. */
  const char *missing_base;              /* A base file that is needed and is not open, or null. */
  const struct nntc_bundle *bundle;
  nntc_weight_source *by_parameter;
  nntc_run_progress progress; /* As the last file states it. Only if it does may moments have values. */
  nntc_source_metadata schema, input_ranges;
  bool into_model;
  bool keeps_base; /* All of the files need a base, and the model's memory has to supply it. */
} nntc_weight_sources;

/* Returns the one that stands for the model's own if there are no others. */
static inline const nntc_source_file *nntc_last_source_file(const nntc_weight_sources *s) {
  return &s->files[s->file_count ? s->file_count - 1 : 0];
}

/* Whether the file is applied in full or refused, as an adapter or a file of what was trained is. */
static inline bool nntc_is_indivisible(const nntc_source_file *file) { return file->needs_base && !file->names_base; }

/* Whether the model that is being loaded has more than initial values for the parameter. */
static inline bool nntc_is_in_memory(const nntc_weight_sources *s, const nntc_parameter *parameter) {
  return s->into_model && (parameter->provenance != NNTC_INITIALIZED || parameter->was_trained);
}

static inline nntc_source_file *nntc_base_files(const nntc_weight_sources *s) { return s->files + s->file_count + 1; }

/* Completes a file that has its path, and its header if it is safetensors. */
nntc_status nntc_source_file_open(nntc_weight_sources *sources, nntc_source_file *file, nntc_file from,
                                  const nntc_parameters *parameters, nntc_paths paths, nntc_run_progress *progress);

/* Takes paths that are open, and goes by their headers. Where several files hold a weight, the last wins, but an
 * indivisible file may come before its base. The files that a checkpoint names, and then the model's own, supply what
 * they lack; with no paths at all, that is all. Close it even after a failure. */
nntc_status nntc_weight_sources_open(nntc_weight_sources *sources, const nntc_context *context,
                                     const nntc_parameters *parameters, nntc_paths paths, bool partial);

/* Verifies the files' checksums and their bases. It reads only the data that has not been read since they were opened.
 */
nntc_status nntc_weight_sources_verify(nntc_weight_sources *sources, const nntc_parameters *parameters,
                                       nntc_paths paths, bool partial);

/* Whether all of the files need a base, which the model's memory would then have to supply. */
nntc_status nntc_files_keep_base(const nntc_context *context, const nntc_parameters *parameters, nntc_paths paths,
                                 bool *keeps_base);

/* Whether the parameter is held in the dtype of the model's own file, and one of the open files has it in another. */
bool nntc_files_replace_original(const nntc_paths *paths, const nntc_parameter *parameter);

/* Whether all of the stored codes, less their zero points, are codes of the other tensor under the same scales. */
bool nntc_widens_exactly(const nntc_tensor *stored, const nntc_tensor *into);

void nntc_weight_sources_log_unused(const nntc_weight_sources *sources);
void nntc_weight_sources_close(nntc_weight_sources *sources);

#endif

/* Moving a model's weights to and from files. */
#ifndef NNTC_PARAMS_WEIGHTS_H
#define NNTC_PARAMS_WEIGHTS_H

#include "nntc/integer.h"
#include "nntrainer-c/formats/tensor_writer.h"
#include "nntrainer-c/params/store.h"
#include "nntrainer-c/params/weight_sources.h"

/* Takes a store that has been placed, and paths that are open. A store without values reads each file once, initializes
 * what they lack, and is still without values after a failure. In any other nothing changes until every file has been
 * read through and found valid; should the second reading fail, the parameters are inconsistent.
 * Given somewhere to put the progress, and a file that states it, the moments are loaded too, and those that the file
 * lacks become zero. The schema starts empty, and takes that of the files. */
nntc_status nntc_weights_load(nntc_store *store, nntc_paths paths, bool partial, nntc_run_progress *progress,
                              nntc_schema *schema);

/* The formulas that the weights were trained under, as words such as "unit_variance=true final_states=false". */
#define NNTC_FORMULAS_KEY "nntc.formulas"

typedef struct {
  char text[80];
  const char *version; /* The format version that the file needs for them, or null if any will do. */
} nntc_formula_record;

/* What the last save wrote. Start one with {.region.context = context}. */
typedef struct {
  nntc_region region;
  NNTC_LIST(nntc_saved_tensor_info) tensors;
  const struct nntc_quantization_report *quantization; /* Null unless it quantized. */
} nntc_save_report;

/* What a checkpoint or a bundle adds to the weights. */
typedef struct {
  NNTC_LIST(nntc_file_entry) entries;
  nntc_metadata metadata;
  bool is_checkpoint; /* Its weights are saved just as they are held. */
  int64_t run_steps;  /* A checkpoint's. */
} nntc_file_extras;

/* If it has a function, that sees each weight that is about to be rounded, and may give its entry an encoder. */
typedef struct {
  nntc_status (*choose)(void *self, const nntc_parameter *parameter, nntc_file_entry *entry);
  void *self;
} nntc_encoder_choice;

typedef struct {
  const char *path;
  nntc_format format; /* For matrices and filters whose layer names none; it may be absent. */
  uint32_t flags;
  nntc_paths from; /* For a conversion: open files to take the weights from, in place of the model's memory. */
  nntc_weight_format file_format; /* Without a type, it is safetensors. */
  nntc_run_progress progress;     /* For a positional file. */
  const nntc_schema *schema;      /* Files to take the weights from bring their own. */
  const nntc_file_extras *extras; /* May be null. */
  const nntc_destination *stream; /* A descriptor or a callback, or null. The path is then only a name for messages. */
  nntc_known_files *known_files;
  nntc_training_summary summary;
  nntc_formula_record formulas;
  nntc_metadata input_shapes;
  nntc_encoder_choice encoders;
} nntc_save_request;

/* Under NNTC_SAVE_DRY_RUN it reads no weight, and leaves the report alone. */
nntc_status nntc_weights_save(const nntc_parameters *parameters, const nntc_save_request *request,
                              nntc_save_report *report);

#endif

/* A weight file format that a front end supplies, beside safetensors. Its files have no tensor names or metadata: they
 * hold every parameter, in a position that follows from the model. */
#ifndef NNTC_PARAMS_WEIGHT_FORMAT_H
#define NNTC_PARAMS_WEIGHT_FORMAT_H

#include "graph/parameter.h"
#include "nntc/file.h"
#include "nntrainer-c/formats/output.h"
#include "tensor/quant/stream.h"

/* How far the run that wrote a file had come. */
typedef struct {
  bool is_known;
  int64_t epochs, steps;
} nntc_run_progress;

/* The format defines these. */
typedef struct nntc_positional_file nntc_positional_file;
typedef struct nntc_positional_tensor nntc_positional_tensor;

typedef struct {
  const char *name; /* For messages, such as ".bin". */
  nntc_output_format output_format;
  nntc_provenance provenance; /* Of the parameters that it loads. */
  bool (*matches)(const void *config, const char *path);

  /* The file lives in the region. Close it even after a failure, unless it is null. */
  nntc_status (*open)(const void *config, const char *path, const nntc_parameters *parameters, nntc_region *region,
                      nntc_positional_file **file, nntc_run_progress *progress);
  void (*close)(nntc_positional_file *file);

  /* Returns null if the file lacks the parameter. Opening a tensor gives its values in row-major order. */
  nntc_positional_tensor *(*find_tensor)(nntc_positional_file *file, size_t parameter);
  nntc_status (*open_tensor)(nntc_positional_file *file, nntc_positional_tensor *tensor, nntc_source *values);

  /* Whether copy_tensor can fill the other tensor without changing a value. A dry run only checks the values. */
  bool (*can_copy_tensor)(const nntc_positional_tensor *tensor, const nntc_tensor *into);
  nntc_status (*copy_tensor)(nntc_positional_tensor *tensor, const nntc_tensor *into, bool is_dry_run);

  /* Writes fp32 from a source for each parameter; adapters may lack theirs. With a known progress, the optimizer's
   * state is written too. It closes the output. */
  nntc_status (*write)(const void *config, nntc_output *output, const nntc_parameters *parameters,
                       const nntc_source *sources, nntc_run_progress progress);
} nntc_weight_format_type;

/* The type is null if there is no such format. */
typedef struct {
  const nntc_weight_format_type *type;
  const void *config;
} nntc_weight_format;

static inline bool nntc_format_matches(nntc_weight_format format, nntc_file file) {
  return format.type && file.kind == NNTC_AT_PATH && file.name && format.type->matches(format.config, file.name);
}

#endif

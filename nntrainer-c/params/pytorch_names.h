/* The weights that PyTorch keeps under other names than ours, stacked together or split in two. */
#ifndef NNTC_PARAMS_PYTORCH_NAMES_H
#define NNTC_PARAMS_PYTORCH_NAMES_H

#include "graph/parameter.h"
#include "nntrainer-c/formats/safetensors.h"

typedef struct {
  const nntc_stored_tensor *tensor; /* Null if the file lacks it. It may be a part of one. */
  const nntc_stored_tensor *addend; /* The second of two biases, for a model that has one. */
} nntc_stored_weight;

/* Marks the tensors that it finds in `wanted`. The name is the parameter's own, or that under a layer which shares it.
 */
nntc_status nntc_find_stored_weight(nntc_weight_file *file, bool *wanted, const nntc_parameters *parameters,
                                    const nntc_parameter *parameter, const char *name, nntc_stored_weight *found);

#endif

/* Finding a weight in a file that names it otherwise: after another model's layers, or stacked or split as in PyTorch.
 */
#ifndef NNTC_PARAMS_TENSOR_NAMES_H
#define NNTC_PARAMS_TENSOR_NAMES_H

#include "base/keys.h"
#include "graph/parameter.h"
#include "nntrainer-c/formats/safetensors.h"

/* Each rule of [Model] rename is THEIRS:OURS, for the start of a name, or .THEIRS:.OURS, for its end. */
nntc_status nntc_check_renames(nntc_texts renames);

/* Changes the names that the file's tensors are found by, lists them by tensor, and adds their aliases. PEFT's parts of
 * a name are dropped. In a file that we wrote, names among `ours` stay. */
nntc_status nntc_rename_tensors(nntc_weight_file *file, nntc_texts renames, const nntc_name_index *ours,
                                const char **names);

typedef struct {
  const nntc_stored_tensor *tensor; /* Null if the file lacks it. It may be a part of one. */
  const nntc_stored_tensor *addend; /* The second of two biases, for a model that has one. */
} nntc_stored_weight;

/* Sets `wanted` for the tensors that it finds. The name is the parameter's own, or that under a layer which shares it.
 */
nntc_status nntc_find_stored_weight(nntc_weight_file *file, bool *wanted, const nntc_parameters *parameters,
                                    const nntc_parameter *parameter, const char *name, nntc_stored_weight *found);

/* Looks for the matrix that the adapter of that name is added to. */
nntc_status nntc_find_adapted_matrix(nntc_region *region, const char *adapter, const nntc_name_index *names,
                                     bool *is_found);

#endif

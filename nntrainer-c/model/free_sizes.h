/* Where neither an imported file nor a key states an input's size or the longest length, the data decides. */
#ifndef NNTC_MODEL_FREE_SIZES_H
#define NNTC_MODEL_FREE_SIZES_H

#include "nntrainer-c/frontends/ini/backbone_files.h"
#include "nntrainer-c/model/model.h"

/* Tells the file of the first layer the sizes that the datasets have, or else that the weights were saved with. It
 * comes before the layers are first parsed. */
nntc_status nntc_give_first_sizes(const nntc_splits *splits, nntc_paths weights);

/* Tensors or files, one for each input. With neither it stands for the datasets that have not been opened yet. */
typedef struct {
  nntc_tensor *const *tensors;
  const char *const *paths;
} nntc_sized_data;

typedef struct {
  nntc_open_backbone *file; /* Null if nothing changes. */
  nntc_region region;
  nntc_shape *previous;
} nntc_size_change;

/* Tells the file the sizes of data that the model has no room for. If there is such a change, the caller recompiles,
 * and then ends it with the status of that, which is returned. Data that fits no sizes is left for its reader to
 * refuse. */
nntc_status nntc_begin_size_change(const nntc_compiled_model *model, nntc_sized_data data, nntc_size_change *change);
nntc_status nntc_end_size_change(nntc_size_change *change, nntc_status status);

#endif

/* Loads a compiled model's weights from files. */
#ifndef NNTC_MODEL_LOAD_H
#define NNTC_MODEL_LOAD_H

#include "nntrainer-c/model/model.h"

/* What a load does to the position of the run. */
typedef struct {
  bool is_reset;  /* The optimizer's state was replaced or zeroed. */
  int64_t epochs; /* The epochs that count as done after a reset. */
} nntc_loaded_position;

/* Loads weights, and recompiles the model to or from integers if the files require that. */
nntc_status nntc_load_weights(nntc_compiled_model *model, nntc_paths paths, bool partial,
                              nntc_loaded_position *position);

/* Loads all weights, and keeps the model's precision whatever the files say. */
nntc_status nntc_load_weights_as_compiled(nntc_compiled_model *model, nntc_paths paths);

/* Returns the setup for weights that were saved under `found`. Training runs only its frozen backbone in integers.
 * Where [Model] activation_dtype is set, the weights decide only which tensors have another dtype. */
nntc_integer_setup nntc_integer_setup_for_weights(const nntc_settings *settings, bool trains,
                                                  const nntc_integer_setup *current, nntc_integer_setup found);

nntc_status nntc_check_can_change_precision(const nntc_compiled_model *model, const nntc_integer_setup *wanted);

#endif

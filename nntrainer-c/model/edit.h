/* Changing the description of a compiled model, which keeps all that it has learned. */
#ifndef NNTC_MODEL_EDIT_H
#define NNTC_MODEL_EDIT_H

#include "nntrainer-c/model/model.h"

/* Of all keys, only [Model] epochs and memory_budget can change after compiling. */
nntc_status nntc_set_key(nntc_compiled_model *model, const char *section, const char *key, const char *value);

/* Compiles another description. Weights may change their dtype. If the model `grows` they may gain rows, and the
 * optimizer starts afresh, without the samples that were given. The budget holds throughout, and a failure changes
 * nothing. */
nntc_status nntc_replace_description(nntc_compiled_model *model, const nntc_document *document, bool grows);

/* The document may differ from the model's in its datasets, and in [Model] batch_size, epochs, continue_train,
 * drop_last and the save paths. A failure changes nothing. */
nntc_status nntc_update_run_settings(nntc_compiled_model *model, const nntc_document *document);

#endif

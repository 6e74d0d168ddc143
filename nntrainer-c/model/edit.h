/* Changes the description of a compiled model, keeping its weights. */
#ifndef NNTC_MODEL_EDIT_H
#define NNTC_MODEL_EDIT_H

#include "nntrainer-c/model/model.h"

/* [Model] epochs and memory_budget can change at any time, even between two steps of a training call. */
bool nntc_is_live_key(const char *section, const char *key, const char *value);
nntc_status nntc_set_live_key(nntc_compiled_model *model, const char *key, const char *value);

/* Compiles another description. Weights may change their dtype. If the model `grows` they may gain rows, and the
 * optimizer starts afresh, without the samples that were given. The budget holds throughout, and a failure changes
 * nothing. */
nntc_status nntc_replace_description(nntc_compiled_model *model, const nntc_document *document, bool grows);

/* Fails unless the key, or given null the whole section, is a setting of the run: one that leaves the layers alone. */
nntc_status nntc_check_is_run_setting(const char *section, const char *key);

/* Applies a document that differs from the model's only in run settings. A failure changes nothing. */
nntc_status nntc_update_run_settings(nntc_compiled_model *model, const nntc_document *document);

#endif

/* The entries of a model's store that are no weights: its class names, its preprocessing and its formulas. */
#ifndef NNTC_MODEL_ENTRIES_H
#define NNTC_MODEL_ENTRIES_H

#include "nntc/edit.h"
#include "nntrainer-c/model/model.h"

enum { NNTC_CLASSES_ENTRY = 0 };

/* Returns an entry's description, or null past the last. The names have no dot, so they never collide with a weight's.
 */
const nntc_entry_info *nntc_data_entry_at(size_t index);

/* These take an index of that list. nntc/edit.h has their rules. */
nntc_status nntc_get_data_entry(nntc_compiled_model *model, size_t index, void *data, size_t capacity, size_t *bytes);
nntc_status nntc_data_entry_equals(nntc_compiled_model *model, size_t index, const void *data, size_t bytes,
                                   bool *is_equal);
nntc_status nntc_set_data_entry(nntc_compiled_model *model, size_t index, const void *data, size_t bytes);

#endif

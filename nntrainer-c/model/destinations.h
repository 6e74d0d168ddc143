/* Prevents an output file from overwriting a path that the description names. */
#ifndef NNTC_MODEL_DESTINATIONS_H
#define NNTC_MODEL_DESTINATIONS_H

#include "nntrainer-c/model/model.h"

/* Fails if the path is that of the INI file or a dataset, or that of save_path, save_best_path or checkpoint_path and
 * the output is of another of them. `own_key` is the field of the key that the output may share its file with. */
nntc_status nntc_check_destination(const nntc_compiled_model *model, const char *path, const char *const *own_key);

/* Whether two paths lead to one file, which need not exist yet. */
bool nntc_is_same_destination(const char *a, const char *b);

#endif

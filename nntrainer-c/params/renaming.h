/* [Model] rename: reading a weight file whose tensors are named after another model's layers. */
#ifndef NNTC_PARAMS_RENAMING_H
#define NNTC_PARAMS_RENAMING_H

#include "base/keys.h"
#include "nntrainer-c/formats/safetensors.h"

/* Each is THEIRS:OURS, for the start of a name, or .THEIRS:.OURS, for its end. */
nntc_status nntc_check_renames(nntc_texts renames);

/* Changes the names that the file's tensors are found by, lists them by tensor, and adds their aliases. PEFT's parts of
 * a name are dropped. In a file that we wrote, names among `ours` stay. */
nntc_status nntc_rename_tensors(nntc_weight_file *file, nntc_texts renames, const nntc_name_index *ours,
                                const char **names);

#endif

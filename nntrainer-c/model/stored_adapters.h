/* Takes a model's LoRA keys from the adapters in weight files. */
#ifndef NNTC_MODEL_STORED_ADAPTERS_H
#define NNTC_MODEL_STORED_ADAPTERS_H

#include "nntrainer-c/frontends/ini/document.h"
#include "nntrainer-c/params/weight_files.h"

/* For a network that came without keys and has been given none for LoRA, sets lora_targets, lora_rank and lora_alpha
 * as the files' adapters need them. Files that cannot be read are left for the load to report. A failure sets none. */
nntc_status nntc_set_lora_keys_from_files(nntc_document *document, nntc_paths files, bool *are_set);

/* Takes back what that has set. */
void nntc_remove_lora_keys(nntc_document *document);

#endif

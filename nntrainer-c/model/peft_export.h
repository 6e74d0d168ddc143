/* Writes a model's LoRA adapters as a folder that PEFT loads. */
#ifndef NNTC_MODEL_PEFT_EXPORT_H
#define NNTC_MODEL_PEFT_EXPORT_H

#include "nntrainer-c/model/export.h"

/* The store must have the values of the parameters. Messages leave out the folder, which the caller adds. */
nntc_status nntc_export_peft(nntc_compiled_model *model, const char *folder, nntc_export_options options,
                             nntc_region *work);

#endif

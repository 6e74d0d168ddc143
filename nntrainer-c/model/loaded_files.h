/* What a model remembers of the files that it loads: which they are, and what training lies behind their weights. */
#ifndef NNTC_MODEL_LOADED_FILES_H
#define NNTC_MODEL_LOADED_FILES_H

#include "nntrainer-c/model/model.h"

/* Registers open files as inputs, which no save replaces. The summary is that of the one with the most steps. */
nntc_status nntc_register_input_files(nntc_compiled_model *model, nntc_paths paths, nntc_training_summary *summary);

/* Makes the summary the model's. The weights must be loaded and the step count set. */
void nntc_adopt_summary(nntc_compiled_model *model, const nntc_training_summary *summary);

/* Reads one file's training summary. It is all zeros if the file is missing, is damaged or has none. */
nntc_status nntc_read_summary(const nntc_compiled_model *model, nntc_file from, nntc_training_summary *summary);

/* Tells apart models whose weight files are not interchangeable. It is never 0. */
int64_t nntc_module_checksum(const nntc_compiled_model *model);

#endif

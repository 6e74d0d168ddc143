/* Changing a compiled model. */
#ifndef NNTC_TRAINING_EDIT_H
#define NNTC_TRAINING_EDIT_H

#include "nntrainer-c/training/run.h"

nntc_status nntc_run_get_weight(nntc_run *run, const char *name, float *values, int64_t count);
nntc_status nntc_run_set_weight(nntc_run *run, const char *name, const float *values, int64_t count);

/* These replace the run's engine and the document that it came from, or fail and change nothing. */
nntc_status nntc_run_set_trainable(nntc_run *run, nntc_document *document, nntc_texts layers, bool trainable);
nntc_status nntc_run_add_classes(nntc_run *run, nntc_document *document, const char *layer, int64_t count);

#endif

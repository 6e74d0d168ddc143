/* Changes a compiled model, and keeps its trainer consistent with it. */
#ifndef NNTC_TRAIN_EDIT_H
#define NNTC_TRAIN_EDIT_H

#include "nntrainer-c/train/trainer.h"

nntc_status nntc_trainer_get_weight(nntc_trainer *trainer, const char *name, float *values, int64_t count);
nntc_status nntc_trainer_set_weight(nntc_trainer *trainer, const char *name, const float *values, int64_t count);

/* Compiles the same document again, and keeps the weights and moments. A failure changes nothing. */
nntc_status nntc_trainer_recompile(nntc_trainer *trainer, const nntc_document *document);

/* These replace the run's model and the document that it came from, or fail and change nothing. */
nntc_status nntc_trainer_set_trainable(nntc_trainer *trainer, nntc_document *document, nntc_texts layers,
                                       bool trainable);
/* The key is train or freeze, and null patterns remove it. */
nntc_status nntc_trainer_set_patterns(nntc_trainer *trainer, nntc_document *document, const char *key,
                                      const char *patterns);
nntc_status nntc_trainer_add_classes(nntc_trainer *trainer, nntc_document *document, const char *layer, int64_t count);

/* Takes a document in which that key, or given null that section, has changed. See nntc_update_run_settings. */
nntc_status nntc_trainer_update_run_settings(nntc_trainer *trainer, const nntc_document *document, const char *section,
                                             const char *key);

#endif

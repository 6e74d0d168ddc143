/* The learning rate, the seed and the threads, which can change between any two steps. */
#ifndef NNTC_TRAIN_HYPERPARAMETERS_H
#define NNTC_TRAIN_HYPERPARAMETERS_H

#include "nntrainer-c/train/trainer.h"

bool nntc_is_hyperparameter(const char *section, const char *key);

/* Sets the key in the model and in the document that it came from. A value that is refused changes neither. */
nntc_status nntc_trainer_set_hyperparameter(nntc_trainer *trainer, nntc_document *document, const char *section,
                                            const char *key, const char *value);

/* Gives the section for a key that has none: for a rate, the one that holds it, and otherwise [Model]. Where the
 * schedule has a max_learning_rate, the key learning_rate becomes that. */
void nntc_locate_key(const nntc_document *document, const char **section, const char **key);

#endif

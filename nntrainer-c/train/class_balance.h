/* Computes class_weights = balanced as scikit-learn does: labels / (classes that occur * labels of the class). */
#ifndef NNTC_TRAIN_CLASS_BALANCE_H
#define NNTC_TRAIN_CLASS_BALANCE_H

#include "nntrainer-c/train/loader.h"

/* Counts all labels of a loader's dataset, unless they have been counted or it is a stream. */
nntc_status nntc_balance_over_dataset(const nntc_loader *training);

/* Adds the labels that a program is about to train on, unless a whole dataset has been counted. */
void nntc_balance_over_batch(const nntc_compiled_model *model, const nntc_program *program);

/* Counts [train_set] for a model that has not trained. If that cannot be read, it warns and leaves the weights equal.
 */
nntc_status nntc_balance_for_evaluation(nntc_compiled_model *model);

/* Forgets the counts, after a change of the samples or of the classes. */
void nntc_balance_reset(const nntc_compiled_model *model);

#endif

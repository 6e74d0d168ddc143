/* Running a frozen backbone once for each sample, and from then on the head alone. */
#ifndef NNTC_TRAIN_FEATURES_H
#define NNTC_TRAIN_FEATURES_H

#include "nntrainer-c/model/model.h"
#include "nntrainer-c/train/spill_buffer.h"

/* The backbone and the head of a model, whose programs run in its session's arena. */
typedef struct nntc_features nntc_features;

/* For samples of one length. It gives null if the model has no backbone to spare. Its first programs may enlarge the
 * arena by `room`. */
nntc_status nntc_features_create(nntc_compiled_model *model, int64_t length, size_t room, nntc_features **features);
void nntc_features_destroy(nntc_features *features);

/* Call it when the model's memory has been planned anew. */
void nntc_features_drop_programs(nntc_features *features);

/* What is kept of one sample: its features, then its labels. */
size_t nntc_features_sample_bytes(const nntc_features *features);

/* Keeps the batch of samples that starts at `first`. */
nntc_status nntc_features_compute(nntc_features *features, const nntc_dataset *dataset, int64_t first,
                                  const nntc_spill_buffer *cache);

/* The head's program, or for NNTC_PHASE_PREDICT the backbone's, ready to be filled. It is null if it would not fit. */
nntc_status nntc_features_prepare(nntc_features *features, nntc_phase phase, int64_t batch, nntc_program **program);

/* Puts a kept sample into a row of a program of the head. */
nntc_status nntc_features_read(const nntc_spill_buffer *cache, int64_t sample, const nntc_program *program,
                               int64_t row);

#endif

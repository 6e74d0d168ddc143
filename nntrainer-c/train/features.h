/* Runs a frozen backbone once for each sample, and from then on the head alone. */
#ifndef NNTC_TRAIN_FEATURES_H
#define NNTC_TRAIN_FEATURES_H

#include "nntrainer-c/model/model.h"
#include "nntrainer-c/train/spill_buffer.h"

/* The backbone and the head of a model, whose programs run in its session's arena. */
typedef struct nntc_features nntc_features;

/* Splits the model for samples of one length. The result is null if there is no frozen backbone. The first programs may
 * enlarge the arena by `room` bytes. */
nntc_status nntc_features_create(nntc_compiled_model *model, int64_t length, size_t room, nntc_features **features);
void nntc_features_destroy(nntc_features *features);

/* Discards the compiled programs, which a new memory plan invalidates. */
void nntc_features_drop_programs(nntc_features *features);

/* Returns the size of one cached sample: its features, then its labels. */
size_t nntc_features_sample_bytes(const nntc_features *features);

/* Runs the backbone on the batch that starts at `first`, and caches the result. */
nntc_status nntc_features_compute(nntc_features *features, const nntc_dataset *dataset, int64_t first,
                                  const nntc_spill_buffer *cache);

/* Gives the head's program, or for NNTC_PHASE_PREDICT the backbone's, ready to be filled. It is null if it would not
 * fit. */
nntc_status nntc_features_prepare(nntc_features *features, nntc_phase phase, int64_t batch, nntc_program **program);

/* Puts a cached sample into a row of a program of the head. */
nntc_status nntc_features_read(const nntc_spill_buffer *cache, int64_t sample, const nntc_program *program,
                               int64_t row);

#endif

/* One pass over a dataset section, cut into batches. */
#ifndef NNTC_TRAIN_LOADER_H
#define NNTC_TRAIN_LOADER_H

#include "nntrainer-c/train/features.h"

typedef struct {
  nntc_compiled_model *model;
  const nntc_dataset *dataset;
  nntc_phase phase;
  const nntc_data_config *config;
  int64_t samples, batches; /* Less those of a dropped last batch. A stream has INT64_MAX batches until it ends. */
  int64_t least_batch;      /* That can train. */
  int64_t held_out;         /* So many of the dataset's samples are for validation. */
  bool takes_held_out;      /* Rather than the rest. */
  bool is_subset;
  const bool *is_cancelled; /* May be null. Another thread may set it. */
  const nntc_spill_buffer
      *cache; /* May be null. While it is open, the features are read from it and only the head runs. */
  nntc_features *features;
} nntc_loader;

/* Opens the files on first use, and compiles the program of a last, smaller batch, so that no step has to. */
nntc_status nntc_loader_open(nntc_loader *loader, nntc_compiled_model *model, nntc_split split, nntc_phase phase);

nntc_status nntc_loader_compile_last_batch(const nntc_loader *loader);

/* Takes samples from a feed for training, and opens one that evaluates them. Which they are follows from the seed. */
nntc_status nntc_loader_hold_out(nntc_loader *training, int64_t count, nntc_loader *held);

/* About `most` of the samples of a training feed that is no stream. They are a random choice, but always the same. */
nntc_loader nntc_loader_subset(const nntc_loader *training, nntc_phase phase, int64_t most);

nntc_status nntc_loader_check_cancelled(const nntc_loader *loader);

/* Prepares a program and reads a batch into it. The order of the samples is a function of the run's seed and the epoch.
 * There is no program if a stream has ended in a batch that is dropped. */
nntc_status nntc_loader_read(nntc_loader *loader, int64_t epoch, int64_t batch, nntc_program **program);

/* Reads a batch and runs it, for a loader that does not train. */
nntc_status nntc_loader_run(nntc_loader *loader, int64_t batch, nntc_program **program);

#endif

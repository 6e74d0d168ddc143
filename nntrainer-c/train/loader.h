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
  int64_t min_batch_size;   /* The smallest batch that can train. */
  int64_t held_out;         /* The number of samples that are held out for validation. */
  bool takes_held_out;      /* It reads the held-out samples rather than the rest. */
  bool is_subset;
  const struct nntc_trainer *trainer; /* The one whose cancelling stops the loader. It may be null. */
  const nntc_spill_buffer
      *cache; /* May be null. While it is open, the features are read from it and only the head runs. */
  nntc_features *features;
} nntc_loader;

/* Opens the files on first use, and compiles the program of a last, smaller batch, so that no step has to. */
nntc_status nntc_loader_open(nntc_loader *loader, nntc_compiled_model *model, nntc_split split, nntc_phase phase);

nntc_status nntc_loader_compile_last_batch(const nntc_loader *loader);

/* Holds out samples from a training loader, and opens a loader that evaluates them. The seed selects them. */
nntc_status nntc_loader_hold_out(nntc_loader *training, int64_t count, nntc_loader *held);

/* Returns a loader over a fixed random subset of about `most` training samples. The dataset must not be a stream. */
nntc_loader nntc_loader_subset(const nntc_loader *training, nntc_phase phase, int64_t most);

nntc_status nntc_loader_check_cancelled(const nntc_loader *loader);

/* Prepares a program and reads a batch into it. The order of the samples is a function of the run's seed and the epoch.
 * There is no program if a stream has ended in a batch that is dropped. */
nntc_status nntc_loader_read(nntc_loader *loader, int64_t epoch, int64_t batch, nntc_program **program);

/* Reads a batch and runs it, for a loader that does not train. */
nntc_status nntc_loader_run(nntc_loader *loader, int64_t batch, nntc_program **program);

#endif

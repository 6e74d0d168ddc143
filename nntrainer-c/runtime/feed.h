/* One pass over a dataset section, cut into batches. */
#ifndef NNTC_RUNTIME_FEED_H
#define NNTC_RUNTIME_FEED_H

#include "nntrainer-c/runtime/features.h"

typedef struct {
  nntc_engine *engine;
  const nntc_dataset *dataset;
  nntc_purpose purpose;
  const nntc_data_config *config;
  int64_t samples, batches; /* Less those of a dropped last batch. A stream has INT64_MAX batches until it ends. */
  int64_t held_out;         /* So many of the dataset's samples are for validation. */
  bool takes_held_out;      /* Rather than the rest. */
  bool is_subset;
  const bool *is_cancelled; /* May be null. Another thread may set it. */
  const nntc_stash *kept;   /* May be null. While it is open, the features are read from it and only the head runs. */
  nntc_features *features;
} nntc_feed;

/* Opens the files on first use, and compiles the program of a last, smaller batch, so that no step has to. */
nntc_status nntc_feed_open(nntc_feed *feed, nntc_engine *engine, nntc_split split, nntc_purpose purpose);

nntc_status nntc_feed_compile_last_batch(const nntc_feed *feed);

/* Takes samples from a feed for training, and opens one that evaluates them. Which they are follows from the seed. */
nntc_status nntc_feed_hold_out(nntc_feed *training, int64_t count, nntc_feed *held);

/* About `most` of the samples of a training feed that is no stream. They are a random choice, but always the same. */
nntc_feed nntc_feed_subset(const nntc_feed *training, nntc_purpose purpose, int64_t most);

nntc_status nntc_feed_check_cancelled(const nntc_feed *feed);

/* Reads a batch and runs it. The order of the samples is a function of the run's seed and the epoch.
 * There is no program if a stream has ended in a batch that is dropped. */
nntc_status nntc_feed_run(nntc_feed *feed, int64_t epoch, int64_t batch, nntc_program **program);

#endif

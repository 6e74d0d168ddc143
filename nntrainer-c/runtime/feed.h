/* One pass over a dataset section, cut into batches. */
#ifndef NNTC_RUNTIME_FEED_H
#define NNTC_RUNTIME_FEED_H

#include "nntrainer-c/runtime/engine.h"

typedef struct {
  nntc_engine *engine;
  const nntc_dataset *dataset;
  nntc_purpose purpose;
  const nntc_data_config *config;
  int64_t samples, batches; /* Less those that drop_last leaves out. A stream has INT64_MAX batches until it ends. */
} nntc_feed;

/* Opens the files on first use, and compiles the program of a last, smaller batch, so that no step has to. */
nntc_status nntc_feed_open(nntc_feed *feed, nntc_engine *engine, nntc_split split, nntc_purpose purpose);

/* Reads a batch and runs it. The order of the samples is a function of the seed and the epoch.
 * There is no program if a stream has ended in a batch that drop_last leaves out. */
nntc_status nntc_feed_run(nntc_feed *feed, int64_t epoch, int64_t batch, nntc_program **program);

#endif

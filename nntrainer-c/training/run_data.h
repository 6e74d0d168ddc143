/* The samples of a run: those that it learns from, those that it is judged by, and a checksum of both. */
#ifndef NNTC_TRAINING_RUN_DATA_H
#define NNTC_TRAINING_RUN_DATA_H

#include "nntrainer-c/data/given.h"
#include "nntrainer-c/runtime/feed.h"
#include "nntrainer-c/training/run.h"

typedef struct {
  nntc_feed training;
  nntc_feed judging; /* It has no dataset if nothing is evaluated. */
  bool validates;    /* Training does not see the samples that judge it. */
} nntc_run_data;

/* Whether the run reads two datasets. */
static inline bool nntc_judges_apart(const nntc_run_data *data) {
  return data->judging.dataset && data->judging.dataset != data->training.dataset;
}

nntc_status nntc_run_data_open(nntc_run *run, nntc_run_data *data);

/* Puts the checksum into the record, unless it is there. That reads every sample. */
nntc_status nntc_run_know_checksum(nntc_run *run, const nntc_run_data *data);

/* A quick checksum that tells datasets apart, from their size and a few samples. It is 0 for a stream. */
nntc_status nntc_feed_fingerprint(const nntc_feed *feed, int64_t *checksum);

/* Reads every sample of files, so that a bad one is found before any step. */
nntc_status nntc_feed_check_samples(const nntc_feed *feed);

/* After resuming: on other data than the checkpoint's, the epoch starts again. */
nntc_status nntc_run_compare_data(nntc_run *run, const nntc_run_data *data);

/* Has the feeds skip a frozen backbone where they can. The first call runs it on every sample. */
nntc_status nntc_run_use_features(nntc_run *run, nntc_run_data *data);

nntc_status nntc_run_give_samples(nntc_run *run, nntc_split split, const nntc_given_samples *samples);

#endif

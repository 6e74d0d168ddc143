/* A dataset of samples that the application holds in memory or produces by index. */
#ifndef NNTC_DATA_APP_DATASET_H
#define NNTC_DATA_APP_DATASET_H

#include "nntc/training.h"
#include "nntrainer-c/data/dataset.h"

/* The samples come either from arrays, one per port, or from a callback. */
typedef struct {
  int64_t count;
  const float *const *inputs, *const *labels;
  nntc_sample_fn make;
  void *user_data;
  const bool *is_stopped; /* May be null. Once it is true, the samples may be gone. */
} nntc_app_samples;

extern const nntc_data_kind nntc_data_application;

/* Opens the dataset. It copies the lists of arrays, but not the arrays. */
nntc_status nntc_open_app_samples(nntc_dataset *dataset, const nntc_context *context, const nntc_data_source *source,
                                  const nntc_app_samples *samples);

/* Returns null for a dataset of another kind, or one that is closed. */
const nntc_app_samples *nntc_app_samples_of(const nntc_dataset *dataset);

#endif

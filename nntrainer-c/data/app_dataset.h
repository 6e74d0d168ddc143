/* A dataset of samples that the application holds in memory or produces by index. */
#ifndef NNTC_DATA_APP_DATASET_H
#define NNTC_DATA_APP_DATASET_H

#include "nntc/frames.h"
#include "nntc/training.h"
#include "nntrainer-c/data/dataset.h"

/* The samples come from arrays or tensors, one per port, from frames, or from a callback. */
typedef struct {
  int64_t count;
  const float *const *inputs, *const *labels;
  const nntc_tensor *const *input_tensors, *const *label_tensors; /* Their shapes have been checked. */
  int64_t length;                                                 /* The sequence length of the tensors. */
  const nntc_frame *frames;                                       /* They and their classes have been checked. */
  const int32_t *classes;
  struct nntc_splits *splits; /* Those that hold the dataset, which say how frames are prepared. */
  nntc_sample_fn make;
  void *user_data;
  const bool *is_stopped; /* May be null. Once it is true, the samples may be gone. */
} nntc_app_samples;

extern const nntc_data_kind nntc_data_application;

/* Opens the dataset. It copies the lists of arrays, tensors or frames, but not their values. */
nntc_status nntc_open_app_samples(nntc_dataset *dataset, const nntc_context *context, const nntc_data_source *source,
                                  const nntc_app_samples *samples);

/* Returns null for a dataset of another kind, or one that is closed. */
const nntc_app_samples *nntc_app_samples_of(const nntc_dataset *dataset);

/* Fills one row of a port from a sample of one of those tensors. */
nntc_status nntc_fill_port_from_tensor(const nntc_port *port, const nntc_tensor *tensor, int64_t sample, void *row);

#endif

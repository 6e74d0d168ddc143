/* The files of one split: an array for each of the model's inputs and labels, checked against it. */
#ifndef NNTC_DATA_DATASET_H
#define NNTC_DATA_DATASET_H

#include "layers/layer.h"
#include "nntc/plan.h"
#include "nntrainer-c/data/array.h"

typedef struct {
  nntc_port_info info;
  nntc_label_kind label;
} nntc_port;

typedef struct {
  nntc_port *items;
  size_t count;
} nntc_ports;

/* Starts zeroed, which is closed. */
typedef struct {
  nntc_region region;
  nntc_ports input_ports, label_ports;
  nntc_array *inputs, *labels;
  int64_t samples;
} nntc_dataset;

/* Takes one path for each port; the paths must outlive the dataset. All labels are checked here, before any is used. */
nntc_status nntc_dataset_open(nntc_dataset *dataset, const nntc_context *context, nntc_ports inputs,
                              const char *const *input_paths, nntc_ports labels, const char *const *label_paths);
void nntc_dataset_close(nntc_dataset *dataset);

/* Whether a label file holds class indices, rather than values shaped like the output. */
bool nntc_dataset_has_classes(const nntc_dataset *dataset, size_t label);

/* Puts a sample into row `row` of each port's batch. Class indices become one-hot rows. */
nntc_status nntc_dataset_read(const nntc_dataset *dataset, int64_t sample, int64_t row, float *const *inputs,
                              float *const *labels);

/* The index of the first value outside 0..1, or -1. */
int64_t nntc_find_improbable(const float *values, int64_t count);

#endif

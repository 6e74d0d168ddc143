/* Chooses the range and the dtype of each tensor of a model that simulates integers. */
#ifndef NNTC_TRAIN_CALIBRATION_CALIBRATE_H
#define NNTC_TRAIN_CALIBRATION_CALIBRATE_H

#include "nntrainer-c/passes/quantization/precision.h"
#include "nntrainer-c/train/calibration/output_error.h"
#include "nntrainer-c/train/spill_buffer.h"

/* Start one with {model, options, .region.context = context}. */
typedef struct {
  nntc_compiled_model *model;
  const nntc_integer_options *options;
  nntc_region region;
  int64_t length; /* The length of the options' arrays, or 0 for the maximum. */
  nntc_samples samples;
  nntc_reference reference;
  nntc_range compared;                    /* The samples that the search compares. */
  struct nntc_calibrated_tensor *tensors; /* By precision. */
  nntc_spill_buffer exact_weights;        /* Laid out as the state, once weights are rounded in place. */
} nntc_calibrator;

/* Returns what calibrating the model allocates beside its pool, apart from a few bytes for each sample. */
size_t nntc_calibration_bytes(const nntc_compiled_model *model, const nntc_integer_options *options);

/* The first step leaves every tensor in floats, and the second records the dtypes that it has chosen. */
nntc_status nntc_calibrate_ranges(nntc_calibrator *calibrator);
nntc_status nntc_choose_precisions(nntc_calibrator *calibrator);

/* Rounds the quantized weights in place, as saving in that format will. Null gives them back their exact values. */
nntc_status nntc_round_weights(nntc_calibrator *calibrator, const nntc_format *format);

void nntc_calibrator_release(nntc_calibrator *calibrator);

/* Calibrates quantization-aware training that has no ranges yet, and does nothing for any other model.
 * Without inputs, it draws from [train_set]. */
nntc_status nntc_calibrate_simulation(nntc_compiled_model *model, const float *const *inputs, nntc_sizes sizes);

/* Finds whether quantization-aware training still needs calibration. */
nntc_status nntc_simulation_needs_ranges(nntc_compiled_model *model, bool *is_needed);

#endif

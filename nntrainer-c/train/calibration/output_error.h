/* How far a quantized model's outputs are from the float model's, on the same samples and without labels. */
#ifndef NNTC_TRAIN_CALIBRATION_OUTPUT_ERROR_H
#define NNTC_TRAIN_CALIBRATION_OUTPUT_ERROR_H

#include "nntrainer-c/train/calibration/samples.h"

/* The float model's outputs, for every sample. */
typedef struct {
  const nntc_samples *samples;
  struct nntc_reference_output *outputs;
} nntc_reference;

/* The error measures of the worst output. */
typedef struct {
  int64_t samples;      /* Those that were compared. */
  double error;         /* The root mean square error over the spread of the float values, from 0 to 1. */
  int64_t top1_changes; /* The samples whose most probable class is another. */
  double class_error;   /* The share of one class's samples that change, beyond what the other classes suffer. */
  int64_t worst_class;  /* That class. */
  bool has_classes;
} nntc_output_error;

/* Returns what recording that many samples allocates at most, apart from a few bytes for each. */
size_t nntc_reference_bytes(nntc_ports outputs, int64_t samples);

/* Both run the samples' model in its current configuration. */
nntc_status nntc_record_reference(nntc_reference *reference, const nntc_samples *samples, nntc_region *region);
nntc_status nntc_compare_with_reference(nntc_reference *reference, nntc_range samples, nntc_output_error *result);

/* Whether the float model puts this trusted sample in a class that has no other trusted sample. */
bool nntc_is_alone_in_class(const nntc_reference *reference, int64_t sample);

/* Combines all measures into one number, on the scale of `error`. */
double nntc_degradation(nntc_output_error measured);

#endif

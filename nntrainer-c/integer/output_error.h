/* How far a quantized model's outputs are from the float model's, on the same samples and without labels. */
#ifndef NNTC_INTEGER_OUTPUT_ERROR_H
#define NNTC_INTEGER_OUTPUT_ERROR_H

#include "nntrainer-c/integer/samples.h"

/* The float model's outputs. */
typedef struct {
  const nntc_samples *samples;
  int64_t count; /* Of the samples that are compared. */
  struct nntc_reference_output *outputs;
} nntc_reference;

/* Of the worst output. */
typedef struct {
  double error;         /* The root mean square error over the spread of the float values, from 0 to 1. */
  int64_t top1_changes; /* The samples whose most probable class is another. */
  bool has_classes;
} nntc_output_error;

/* What recording allocates at most. */
size_t nntc_reference_bytes(nntc_ports outputs);

/* Both run the engine of the samples as it now is. */
nntc_status nntc_record_reference(nntc_reference *reference, const nntc_samples *samples, nntc_region *region);
nntc_status nntc_compare_with_reference(nntc_reference *reference, nntc_output_error *result);

/* Both measures on the scale of the error. */
double nntc_degradation(const nntc_reference *reference, nntc_output_error measured);

#endif

/* The values that an activation takes, and the range that suits them. */
#ifndef NNTC_TRAIN_CALIBRATION_HISTOGRAM_H
#define NNTC_TRAIN_CALIBRATION_HISTOGRAM_H

#include "nntc/integer.h"
#include "tensor/integer/fixed_point.h"

enum { NNTC_HISTOGRAM_BINS = 2048 };

/* Zeros are left out, since every range holds them exactly. */
typedef struct {
  nntc_interval extremes; /* Known beforehand. */
  int64_t counts[NNTC_HISTOGRAM_BINS];
} nntc_histogram;

void nntc_histogram_add(nntc_histogram *histogram, const float *values, int64_t count);
nntc_interval nntc_histogram_range(const nntc_histogram *histogram, nntc_calibration method, nntc_code_type type);

#endif

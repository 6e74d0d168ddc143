/* Log-mel frames of waveforms. The op has no gradient, and stays in floats in an integer model. */
#ifndef NNTC_GRAPH_OPS_MEL_H
#define NNTC_GRAPH_OPS_MEL_H

#include "graph/graph.h"

/* Frame t covers n_fft samples from t * hop_length - padding on. It is multiplied by the window, and element m of its
 * output is log(log_offset + the sum over k of weight(m, k) * |DFT(frame)[k]|^2), for k from 0 to n_fft / 2. */
typedef struct {
  int64_t sample_rate, mel_bins;
  int64_t n_fft, win_length, hop_length; /* n_fft is even, and at least win_length. */
  int64_t padding;                       /* The samples that are added at each end of the waveform. */
  double f_min, f_max, log_offset;
  bool reflects; /* The padding is a mirror image, as in NumPy's reflect mode, rather than zeros. */
  bool slaney_scale, slaney_norm;
} nntc_mel_params;

/* Turns N:C:1:samples into N:C:frames:mel_bins. */
nntc_value nntc_mel_spectrogram(nntc_graph *g, nntc_value x, const nntc_mel_params *params);

/* Returns element i of the window: a periodic Hann window of win_length, in the middle of n_fft samples. */
float nntc_mel_window(const nntc_mel_params *params, int64_t i);

/* A triangle over the bins of the DFT. */
typedef struct {
  nntc_range bins; /* Those with a weight above 0. */
  double low, high, rising_slope, falling_slope;
} nntc_mel_filter;

nntc_mel_filter nntc_mel_filter_at(const nntc_mel_params *params, int64_t index);

/* The bin must be among the filter's. */
static inline float nntc_mel_weight(const nntc_mel_filter *filter, int64_t bin) {
  const double rising = ((double)bin - filter->low) * filter->rising_slope;
  const double falling = (filter->high - (double)bin) * filter->falling_slope;
  return (float)(rising < falling ? rising : falling);
}

#endif

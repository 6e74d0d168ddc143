#include "nntrainer-c/train/calibration/histogram.h"

#include <math.h>

enum { BINS = NNTC_HISTOGRAM_BINS, CANDIDATES = 100, ROUNDS = 2, ONE_OUTSIDE_IN = 10000 };

static double bin_width(const nntc_histogram *h) { return ((double)h->extremes.high - h->extremes.low) / BINS; }
static float edge(const nntc_histogram *h, double bin) { return (float)(h->extremes.low + bin * bin_width(h)); }

void nntc_histogram_add(nntc_histogram *h, const float *values, int64_t count) {
  const double low = h->extremes.low, per_unit = 1 / bin_width(h);
  for (int64_t i = 0; i < count; i++) {
    const double bin = (values[i] - low) * per_unit;
    h->counts[bin >= BINS - 1 ? BINS - 1 : bin > 0 ? (int)bin : 0] += values[i] != 0;
  }
}

static nntc_interval percentile_range(const nntc_histogram *h) {
  int64_t total = 0, low = 0, high = BINS - 1;
  for (int bin = 0; bin < BINS; bin++) total += h->counts[bin];
  const int64_t most_outside = total / ONE_OUTSIDE_IN; /* At each end. */
  for (int64_t below = h->counts[low]; total && below <= most_outside;) below += h->counts[++low];
  for (int64_t above = h->counts[high]; total && above <= most_outside;) above += h->counts[--high];
  return (nntc_interval){fminf(edge(h, (double)low), 0), fmaxf(edge(h, (double)high + 1), 0)};
}

static double squared_error(const nntc_histogram *h, nntc_interval range, nntc_code_type type) {
  const nntc_encoding e = nntc_encoding_for(type, NNTC_RANGE_OBSERVED, range, (nntc_interval){-INFINITY, INFINITY});
  const double step = e.scale, low = step * (e.codes.min - e.zero_point), high = step * (e.codes.max - e.zero_point);
  double error = 0;
  for (int bin = 0; bin < BINS; bin++) {
    const double x = edge(h, bin + 0.5), outside = x < low ? low - x : x > high ? x - high : 0;
    error += (double)h->counts[bin] * (outside * outside + step * step / 12);
  }
  return error;
}

/* Each end in turn tries fractions of its extreme. */
static nntc_interval least_error_range(const nntc_histogram *h, nntc_code_type type) {
  nntc_interval best = h->extremes;
  double least = squared_error(h, best, type);
  for (int turn = 0; turn < 2 * ROUNDS; turn++) {
    for (int i = CANDIDATES; i > 0; i--) {
      const float fraction = (float)i / CANDIDATES;
      const nntc_interval trial = {turn % 2 ? h->extremes.low * fraction : best.low,
                                   turn % 2 ? best.high : h->extremes.high * fraction};
      const double error = squared_error(h, trial, type);
      if (error >= least) continue;
      least = error;
      best = trial;
    }
  }
  return best;
}

nntc_interval nntc_histogram_range(const nntc_histogram *histogram, nntc_calibration method, nntc_code_type type) {
  return method == NNTC_CALIBRATE_PERCENTILE ? percentile_range(histogram) : least_error_range(histogram, type);
}

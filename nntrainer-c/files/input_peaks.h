/* The scale of the samples that weights were trained on, which is kept with them. A sample's peak is the largest
 * magnitude among its values. */
#ifndef NNTC_FILES_INPUT_PEAKS_H
#define NNTC_FILES_INPUT_PEAKS_H

#include "base/region.h"

#define NNTC_INPUT_PEAKS_KEY "nntc.input_peaks"

/* A fixed number, so that a step need not allocate. */
enum { NNTC_WATCHED_INPUTS = 8 };

/* Both are 0 until a sample with a peak above 0 is seen. */
typedef struct {
  float least, most;
} nntc_peak_range;

typedef struct {
  nntc_peak_range of[NNTC_WATCHED_INPUTS]; /* By port. */
} nntc_input_peaks;

/* The text is null if none is known. Parsing takes peaks that are all zeros. */
nntc_status nntc_input_peaks_format(const nntc_input_peaks *peaks, nntc_region *region, const char **text);
nntc_status nntc_input_peaks_parse(nntc_input_peaks *peaks, nntc_region *region, const char *text);

#endif

/* The scale of the samples that weights were trained on, which is kept with them. A sample's peak is the largest
 * magnitude among its values. */
#ifndef NNTC_PARAMS_INPUT_RANGES_H
#define NNTC_PARAMS_INPUT_RANGES_H

#include "base/region.h"

#define NNTC_INPUT_RANGES_KEY "nntc.input_peaks"

/* A fixed number, so that a step need not allocate. */
enum { NNTC_WATCHED_INPUTS = 8 };

/* Both are 0 until a sample with a peak above 0 is seen. */
typedef struct {
  float least, most;
} nntc_input_range;

typedef struct {
  nntc_input_range of[NNTC_WATCHED_INPUTS]; /* By port. */
} nntc_input_ranges;

/* The text is null if none is known. Parsing takes peaks that are all zeros. */
nntc_status nntc_input_ranges_format(const nntc_input_ranges *peaks, nntc_region *region, const char **text);
nntc_status nntc_input_ranges_parse(nntc_input_ranges *peaks, nntc_region *region, const char *text);

#endif

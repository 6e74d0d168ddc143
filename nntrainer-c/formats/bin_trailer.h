/* What may follow the weights in NNTrainer's .bin files: the tag of Adam's moments, and the counters of the run. */
#ifndef NNTC_FORMATS_BIN_TRAILER_H
#define NNTC_FORMATS_BIN_TRAILER_H

#include <stdint.h>

#define NNTC_BIN_TAG "adam"
enum { NNTC_BIN_TAG_BYTES = sizeof NNTC_BIN_TAG - 1 };

typedef struct {
  uint32_t epochs, steps;
} nntc_bin_counters;

#endif

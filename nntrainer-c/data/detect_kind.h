#ifndef NNTC_DATA_DETECT_KIND_H
#define NNTC_DATA_DETECT_KIND_H

#include "nntrainer-c/data/dataset.h"

/* Finds the kind of a file of inputs from its contents and its name. A folder holds sounds if the model takes them, and
 * otherwise images. */
nntc_status nntc_detect_data_kind(const char *path, bool takes_sound, const nntc_data_kind **kind);

#endif

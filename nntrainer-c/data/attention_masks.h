/* Checks and converts the values of inputs that may be added to the scores of a softmax. */
#ifndef NNTC_DATA_ATTENTION_MASKS_H
#define NNTC_DATA_ATTENTION_MASKS_H

#include "nntrainer-c/data/array.h"

/* Returns the index of the first NaN or infinity, or -1. A mask may hold minus infinity. */
int64_t nntc_find_invalid_value(const float *values, int64_t count, bool is_mask);

/* Fails for an array whose True or 1 would have to hide a score and be a number too. */
nntc_status nntc_refuse_mask_conflict(const nntc_array *array);

/* Fails for minus infinity in an input that is added to scores, but that the named layer needs to be finite. */
nntc_status nntc_refuse_infinite_mask(const char *layer);

/* Turns the values of a mask that was stored as bool into what is added to the scores. */
nntc_status nntc_convert_mask(const nntc_array *array, float *values, int64_t count);

#endif

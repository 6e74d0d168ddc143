/* Chooses the training samples that are held out for validation. */
#ifndef NNTC_DATA_HOLD_OUT_H
#define NNTC_DATA_HOLD_OUT_H

#include "nntrainer-c/frontends/ini/settings.h"

/* Returns the share that [Model] asks for or implies, which holds unless there is a [valid_set]. */
double nntc_hold_out_share(const nntc_settings *settings);

typedef struct {
  int64_t samples, count; /* The count of those that are held out. */
  uint64_t seed;
} nntc_hold_out;

/* With a positive share and two samples or more, each side gets at least one. */
nntc_hold_out nntc_choose_hold_out(double share, int64_t samples, uint64_t seed);

/* Returns one of the held-out samples, which ascend with the index. */
int64_t nntc_held_out_sample(nntc_hold_out hold_out, int64_t index);

#endif

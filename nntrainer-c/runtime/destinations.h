/* Keeps a slip in a path from costing a file. */
#ifndef NNTC_RUNTIME_DESTINATIONS_H
#define NNTC_RUNTIME_DESTINATIONS_H

#include "nntrainer-c/config/settings.h"

/* Fails if weights would replace the INI file, a dataset, or a file that is named as text. */
nntc_status nntc_check_replaceable(const nntc_settings *settings, const char *path);

/* Likewise for predictions, which may replace an array that is not the model's data. */
nntc_status nntc_check_replaceable_by_array(const nntc_settings *settings, const char *path);

/* Whether two paths lead to one file, which need not exist yet. */
bool nntc_is_same_place(const char *a, const char *b);

/* Gives a notice if training also writes the best weights or a checkpoint there. */
void nntc_report_shared_destination(const nntc_settings *settings, const char *path);

#endif

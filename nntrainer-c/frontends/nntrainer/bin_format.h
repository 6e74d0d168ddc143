/* NNTrainer's .bin files, as a weight format of the parameter store. */
#ifndef NNTC_FRONTENDS_NNTRAINER_BIN_FORMAT_H
#define NNTC_FRONTENDS_NNTRAINER_BIN_FORMAT_H

#include "nntrainer-c/frontends/ini/settings.h"
#include "nntrainer-c/params/weight_format.h"

/* The result refers to the settings. */
nntc_weight_format nntc_bin_format(const nntc_settings *settings);

bool nntc_is_bin_file(const nntc_settings *settings, nntc_file file);

#endif

/* NNTrainer's .bin files, as a weight format of the parameter store. */
#ifndef NNTC_FRONTENDS_NNTRAINER_BIN_FORMAT_H
#define NNTC_FRONTENDS_NNTRAINER_BIN_FORMAT_H

#include "nntrainer-c/frontends/ini/settings.h"
#include "nntrainer-c/params/weight_format.h"

/* Its config is an nntc_settings. In a build without -Dnntrainer it opens no file, and has no `write`. */
extern const nntc_weight_format_type nntc_bin_type;
bool nntc_is_bin_path(const void *config, const char *path);

/* The result refers to the settings. */
nntc_weight_format nntc_bin_format(const nntc_settings *settings);

bool nntc_is_bin_file(const nntc_settings *settings, nntc_file file);

#endif

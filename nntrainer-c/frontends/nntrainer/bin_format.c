#include "nntrainer-c/frontends/nntrainer/bin_format.h"

#include "base/text.h"

/* Under NNTrainer's conventions every name means .bin, unless it ends in .safetensors. */
bool nntc_is_bin_path(const void *config, const char *path) {
  const nntc_settings *settings = config;
  return settings->document->is_nntrainer ? !nntc_ends_with(path, ".safetensors") : nntc_ends_with(path, ".bin");
}

nntc_weight_format nntc_bin_format(const nntc_settings *settings) {
  return (nntc_weight_format){&nntc_bin_type, settings};
}

bool nntc_is_bin_file(const nntc_settings *settings, nntc_file file) {
  return nntc_format_matches(nntc_bin_format(settings), file);
}

/* The .bin format of a build without -Dnntrainer. It still claims its names, so that they mean nothing else. */
#include "nntrainer-c/frontends/nntrainer/bin_format.h"

static nntc_status refuse(const void *config, const char *path, const nntc_parameters *parameters, nntc_region *region,
                          nntc_positional_file **file, nntc_run_progress *progress) {
  *file = NULL;
  return NNTC_FAIL(NNTC_BAD_CALL, "%s: this build reads no .bin files; build with -Dnntrainer=enabled", path);
}

const nntc_weight_format_type nntc_bin_type = {.name = ".bin", .matches = nntc_is_bin_path, .open = refuse};

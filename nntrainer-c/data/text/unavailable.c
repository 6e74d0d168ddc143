/* The text dataset of a build without PCRE2 and utf8proc. */
#include "nntrainer-c/data/dataset.h"

static nntc_status refuse(nntc_dataset *dataset) {
  return NNTC_FAIL(NNTC_BAD_MODEL, "%s: this build reads no text; build with -Dtext=enabled",
                   dataset->source.input_paths[0]);
}

const nntc_data_kind nntc_data_text = {"text", NNTC_ONE_FILE, refuse, .keys = nntc_text_keys};

/* The gradient check of a build without -Dlayer_check. */
#include "base/error.h"
#include "nntrainer-c/train/gradient_check/layer_check.h"

nntc_status nntc_run_layer_check(const nntc_context *context, const nntc_layer_check *check) {
  return NNTC_FAIL(NNTC_BAD_CALL, "this build checks no layers; build with -Dlayer_check=enabled");
}

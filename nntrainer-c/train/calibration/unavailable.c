/* Calibration in a build without -Dinteger. */
#include "nntrainer-c/train/calibration/calibrate.h"
#include "nntrainer-c/train/calibration/quantize_model.h"
#include "nntrainer-c/train/calibration/quantize_weights.h"

static nntc_status refuse(void) {
  return NNTC_FAIL(NNTC_BAD_CALL,
                   "this build calibrates nothing; build with -Dinteger=enabled, or save weights in a quantized dtype "
                   "without samples");
}

nntc_status nntc_quantize_model(nntc_compiled_model *model, const nntc_integer_options *options, const char *path) {
  return refuse();
}

nntc_status nntc_quantize_weights(nntc_compiled_model *model, const nntc_integer_options *options, const char *path) {
  return refuse();
}

/* No model simulates integers, since compiling refuses those that would. */
nntc_status nntc_simulation_needs_ranges(nntc_compiled_model *model, bool *is_needed) {
  *is_needed = false;
  return NNTC_OK;
}

nntc_status nntc_calibrate_simulation(nntc_compiled_model *model, const float *const *inputs, nntc_sizes sizes) {
  return NNTC_OK;
}

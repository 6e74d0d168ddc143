#ifndef NNTC_TRAIN_CALIBRATION_QUANTIZE_WEIGHTS_H
#define NNTC_TRAIN_CALIBRATION_QUANTIZE_WEIGHTS_H

#include "nntc/integer.h"
#include "nntrainer-c/model/model.h"

/* Saves the weights. Those that get fewer than 8 bits get the codes that keep their layers' outputs on the samples. */
nntc_status nntc_quantize_weights(nntc_compiled_model *model, const nntc_integer_options *options, const char *path);

#endif

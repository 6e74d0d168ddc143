/* nntc/layer_check.h says what is checked. */
#ifndef NNTC_TRAIN_GRADIENT_CHECK_LAYER_CHECK_H
#define NNTC_TRAIN_GRADIENT_CHECK_LAYER_CHECK_H

#include "nntc/layer_check.h"

nntc_status nntc_run_layer_check(const nntc_context *context, const nntc_layer_check *check);

#endif

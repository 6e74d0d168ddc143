#ifndef NNTC_API_ML_UNAVAILABLE_H
#define NNTC_API_ML_UNAVAILABLE_H

#include "base/error.h"
#include "nntrainer.h"

static inline int nntc_ml_refuse(void) {
  return NNTC_FAIL(ML_ERROR_NOT_SUPPORTED, "this build lacks NNTrainer's API; build with -Dnntrainer=enabled");
}

#endif

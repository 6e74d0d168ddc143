/* Runs inference on exactly the tensors given, with a program that is compiled for their shapes. */
#ifndef NNTC_MODEL_RUN_ONCE_H
#define NNTC_MODEL_RUN_ONCE_H

#include "nntrainer-c/model/model.h"

/* Takes tensors of the public API. nntc/run.h says what it accepts. */
nntc_status nntc_run_once(nntc_compiled_model *model, const nntc_tensor *const *inputs, nntc_tensor **outputs);

#endif

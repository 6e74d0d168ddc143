/* Gives a compiled model the weights of another, as loading a save of that would, but without a copy of frozen ones. */
#ifndef NNTC_MODEL_SHARE_H
#define NNTC_MODEL_SHARE_H

#include "nntrainer-c/model/model.h"

nntc_status nntc_share_weights(nntc_compiled_model *model, nntc_compiled_model *from);

#endif

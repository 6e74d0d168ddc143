/* A model from a bundle starts as if the bundle had been loaded into it, though the weights are read only when they
 * are first needed. These do nothing for any other model. */
#ifndef NNTC_MODEL_BUNDLED_MODEL_H
#define NNTC_MODEL_BUNDLED_MODEL_H

#include "nntrainer-c/model/model.h"

/* These come before compiling, and change what the keys alone have given. */
nntc_status nntc_take_bundled_formulas(nntc_settings *settings);
nntc_status nntc_take_bundled_precision(const nntc_settings *settings, nntc_mode mode, nntc_integer_setup *setup);

/* Takes the class names, the preprocessing and the training summary, once the model is compiled. */
nntc_status nntc_adopt_bundle(nntc_compiled_model *model);

#endif

/* Copies a quantized weight from file to file. Rounding its values anew would choose other scales, and lose more. */
#ifndef NNTC_PARAMS_COPY_CODES_H
#define NNTC_PARAMS_COPY_CODES_H

#include "nntrainer-c/params/weight_sources.h"

/* Returns an encoder without a function unless the source has codes in the target's format. */
nntc_encoder nntc_code_copier(const nntc_weight_source *from, const nntc_tensor *target);

#endif

#ifndef NNTC_SCHEDULE_COMPRESS_ACTIVATIONS_H
#define NNTC_SCHEDULE_COMPRESS_ACTIVATIONS_H

#include "nntrainer-c/schedule/program.h"

/* Compresses the activations that are saved for the backward pass. One that only a ReLU's gradient reads becomes a bit
 * mask. Given a saved_dtype, those whose consumers tolerate rounding are saved in it. The graph stays scheduled. */
void nntc_compress_activations(nntc_program *program, const nntc_compiler *compiler);

#endif

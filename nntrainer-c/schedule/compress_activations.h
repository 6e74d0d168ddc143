#ifndef NNTC_SCHEDULE_COMPRESS_ACTIVATIONS_H
#define NNTC_SCHEDULE_COMPRESS_ACTIVATIONS_H

#include "nntrainer-c/schedule/program.h"

/* Makes what waits for the backward pass smaller. What only a ReLU's gradient reads becomes one bit for each element.
 * Given a saved_dtype, whatever can bear rounding waits in that. The graph is scheduled, and stays so. */
void nntc_compress_activations(nntc_program *program, const nntc_compiler *compiler);

#endif

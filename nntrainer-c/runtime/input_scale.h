/* Noticing inputs on another scale than those that the weights were trained on, such as pixels up to 255 after pixels
 * up to 1. The answers would be wrong, and nothing else would show it. */
#ifndef NNTC_RUNTIME_INPUT_SCALE_H
#define NNTC_RUNTIME_INPUT_SCALE_H

#include "nntrainer-c/runtime/session.h"

/* Call it when the program has its batch, before it runs. Returns the schema's peaks, widened by those of the batch. */
nntc_input_ranges nntc_check_input_ranges(const nntc_session *session, const nntc_program *program);

#endif

#ifndef NNTC_PASSES_QUANTIZATION_REWRITE_H
#define NNTC_PASSES_QUANTIZATION_REWRITE_H

#include "nntrainer-c/schedule/program.h"

/* The pass that brings a forward graph into the form that blueprint->integer asks for, if any. It declares a parameter
 * for each range, under the same name in every form. A failure is left in the graph. */
void nntc_rewrite_in_integers(nntc_program *program, nntc_blueprint *blueprint, nntc_parameter_scope *parameters);

#endif

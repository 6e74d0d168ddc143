#ifndef NNTC_INTEGER_REWRITE_H
#define NNTC_INTEGER_REWRITE_H

#include "nntrainer-c/compiler/program.h"

/* The pass that brings a forward graph into the form that blueprint->integer asks for, if any. It declares a variable
 * for each range, under the same name in every form. A failure is left in the graph. */
void nntc_rewrite_in_integers(nntc_program *program, nntc_blueprint *blueprint, nntc_variable_scope *variables);

#endif

#ifndef NNTC_PASSES_QUANTIZATION_REWRITE_H
#define NNTC_PASSES_QUANTIZATION_REWRITE_H

#include "graph/module.h"
#include "nntrainer-c/passes/quantization/setup.h"

/* The pass that brings a forward graph into the form that the setup asks for, if any. It declares a parameter
 * for each range, under the same name in every form. A failure is left in the graph. */
void nntc_rewrite_in_integers(const nntc_module *module, nntc_trace *trace, nntc_integer_setup *setup);

#endif

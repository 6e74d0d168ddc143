#ifndef NNTC_PASSES_QUANTIZATION_REWRITE_H
#define NNTC_PASSES_QUANTIZATION_REWRITE_H

#include "graph/module.h"
#include "nntrainer-c/passes/quantization/setup.h"

/* Rewrites a forward graph to run, simulate or calibrate integers, as the setup asks. It declares a parameter for each
 * range, under the same name in every mode. A failure is left in the graph. */
void nntc_rewrite_in_integers(const nntc_module *module, nntc_trace *trace, nntc_integer_setup *setup);

#endif

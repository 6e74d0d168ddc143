/* The quantization passes of a build without -Dinteger. */
#include "nntrainer-c/passes/quantization/fuse_qdq.h"
#include "nntrainer-c/passes/quantization/rewrite.h"

void nntc_rewrite_in_integers(const nntc_module *module, nntc_trace *trace, nntc_integer_setup *setup) {
  if (!setup->type) return;
  (void)NNTC_GRAPH_FAIL(trace->graph, "this build quantizes no activations; build with -Dinteger=enabled");
}

/* There is nothing to fuse, since tracing has refused every rounding. */
nntc_code_type nntc_fuse_qdq(const nntc_trace *trace) { return NNTC_FLOAT_CODES; }

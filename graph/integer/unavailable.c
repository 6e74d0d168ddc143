/* The ops that ONNX files name, in a build without -Dinteger. */
#include "graph/integer/ops.h"

const nntc_integer_method nntc_integer_methods[NNTC_INTEGER_KERNELS] = {0};

static nntc_value refuse(nntc_graph *g) {
  return NNTC_GRAPH_FAIL(g, "this build quantizes no activations; build with -Dinteger=enabled");
}

nntc_value nntc_fake_quantize(nntc_graph *g, nntc_value x, nntc_value encoding) { return refuse(g); }

nntc_value nntc_emit_quantize(nntc_graph *g, nntc_code_type type, nntc_value x, nntc_value encoding) {
  return refuse(g);
}

nntc_value nntc_emit_dequantize(nntc_graph *g, nntc_quantized_value x) { return refuse(g); }

bool nntc_op_broadcasts_codes(const nntc_op *op) { return false; }

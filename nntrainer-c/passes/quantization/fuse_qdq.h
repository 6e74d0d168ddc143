/* Runs in integers what a model's own file has quantized. Its front end emits a fake quantization, with a literal
 * encoding, wherever the file rounds an activation. */
#ifndef NNTC_PASSES_QUANTIZATION_FUSE_QDQ_H
#define NNTC_PASSES_QUANTIZATION_FUSE_QDQ_H

#include "graph/module.h"
#include "tensor/integer/fixed_point.h"

/* Replaces each op that lies between such roundings, and has an integer kernel, by that kernel. The float ops are left
 * for nntc_prune. Values that need a gradient stay in floats. Returns the narrowest type of the codes, if any. */
nntc_code_type nntc_fuse_qdq(const nntc_trace *trace);

#endif

#ifndef NNTC_INTEGER_QUANTIZE_MODEL_H
#define NNTC_INTEGER_QUANTIZE_MODEL_H

#include "nntc/integer.h"
#include "nntrainer-c/runtime/engine.h"

/* Calibrates, saves, and compares what it saved with the float model. The report goes to engine->saved. */
nntc_status nntc_engine_quantize(nntc_engine *engine, const nntc_integer_options *options, const char *path);

#endif

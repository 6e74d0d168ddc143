/* A variable's real values, in row-major order whatever its dtype and layout. It must have its memory. */
#ifndef NNTC_LAYERS_VARIABLE_VALUES_H
#define NNTC_LAYERS_VARIABLE_VALUES_H

#include "layers/variable.h"
#include "tensor/quant/stream.h"

void nntc_variable_read(const nntc_variable *variable, int64_t first, int64_t count, float *values);

/* It fails with NNTC_NOT_FINITE where training has diverged. */
nntc_source nntc_source_of_variable(nntc_variable *variable);

/* Checks values for the variable. If it is fp32, and `keeps` them, they go into it. */
nntc_status nntc_variable_stream(const nntc_variable *variable, nntc_source source, bool keeps);

/* Values that it cannot hold change nothing. */
nntc_status nntc_variable_assign(const nntc_context *context, nntc_variable *variable, nntc_source source);

#endif

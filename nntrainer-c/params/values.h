/* A parameter's real values, in row-major order whatever its dtype and layout. It must have its memory. */
#ifndef NNTC_PARAMS_VALUES_H
#define NNTC_PARAMS_VALUES_H

#include "graph/parameter.h"
#include "tensor/quant/stream.h"

void nntc_parameter_read(const nntc_parameter *parameter, int64_t first, int64_t count, float *values);

/* It fails with NNTC_NOT_FINITE where training has diverged. */
nntc_source nntc_source_of_parameter(nntc_parameter *parameter);

/* Checks values for the parameter. If it is fp32, and `keeps` them, they go into it, even bad ones. */
nntc_status nntc_parameter_stream(const nntc_parameter *parameter, nntc_source source, bool keeps);

/* Values that it cannot hold change nothing. */
nntc_status nntc_parameter_assign(const nntc_context *context, nntc_parameter *parameter, nntc_source source);

#endif

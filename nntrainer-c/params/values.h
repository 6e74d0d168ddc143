/* Reads a parameter's dequantized values in row-major order. The parameter must have memory. */
#ifndef NNTC_PARAMS_VALUES_H
#define NNTC_PARAMS_VALUES_H

#include "graph/parameter.h"
#include "tensor/quant/stream.h"

void nntc_parameter_read(const nntc_parameter *parameter, int64_t first, int64_t count, float *values);

/* Returns a source of the parameter's values, which fails with NNTC_NOT_FINITE on NaN or infinity. */
nntc_source nntc_source_of_parameter(nntc_parameter *parameter);

/* Validates a source's values for the parameter. With `keeps`, it also writes them into an fp32 parameter, even if they
 * turn out to be invalid. */
nntc_status nntc_parameter_stream(const nntc_parameter *parameter, nntc_source source, bool keeps);

/* Sets the parameter's values. If it cannot hold them, it stays unchanged. */
nntc_status nntc_parameter_assign(const nntc_context *context, nntc_parameter *parameter, nntc_source source);

#endif

/* Small dtypes for an optimizer's moments, whose steps are mostly less than one code. */
#ifndef NNTC_TENSOR_DTYPES_MOMENTS_H
#define NNTC_TENSOR_DTYPES_MOMENTS_H

#include "tensor/dtypes/dtype.h"

enum { NNTC_MOMENT_BLOCK = 128 };

/* Encodes one block as bf16 or root8, rounding up or down at random so that small steps count on average.
 * It may alter the values. Those past the count are zeros. */
void nntc_encode_moments(const nntc_dtype *dtype, void *bytes, float values[NNTC_MOMENT_BLOCK], int64_t count,
                         uint64_t key);

#endif

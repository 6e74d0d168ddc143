/* Arithmetic on fp32, fp16 and bf16 tensors, in any mix and layout. It is done in fp32, by the kernels that training
 * uses, on the calling thread. The caller creates the result, which may overlap the operands. */
#ifndef NNTC_TENSOR_MATH_H
#define NNTC_TENSOR_MATH_H

#include "nntc/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum nntc_operator { NNTC_ADD = 0, NNTC_SUBTRACT = 1, NNTC_MULTIPLY = 2, NNTC_DIVIDE = 3 } nntc_operator;
typedef enum nntc_reducer { NNTC_SUM = 0, NNTC_MEAN = 1, NNTC_MIN = 2, NNTC_MAX = 3 } nntc_reducer;

/* a and b are broadcast to the result's shape, as in NumPy. */
NNTC_API nntc_status nntc_tensor_combine(nntc_tensor *result, const nntc_tensor *a, nntc_operator op,
                                         const nntc_tensor *b);

/* Reduces over the axes where the result, which has the rank of x, has size 1; or over all if it has rank 0. A NaN
 * gives NaN.
 */
NNTC_API nntc_status nntc_tensor_reduce(nntc_tensor *result, nntc_reducer reducer, const nntc_tensor *x);

/* Finds the first maximum, or first NaN, along an axis: `count` indices, in row-major order of the other axes. */
NNTC_API nntc_status nntc_tensor_argmax(const nntc_tensor *x, int32_t axis, int64_t *indices, size_t count);

/* Multiplies over the last two axes; those before them are broadcast. */
NNTC_API nntc_status nntc_tensor_matmul(nntc_tensor *result, const nntc_tensor *a, const nntc_tensor *b);

/* Each value depends only on the seed and its index, whatever the layout. */
NNTC_API nntc_status nntc_tensor_fill_uniform(nntc_tensor *tensor, float low, float high, uint64_t seed);
NNTC_API nntc_status nntc_tensor_fill_normal(nntc_tensor *tensor, float mean, float deviation, uint64_t seed);

#ifdef __cplusplus
}
#endif
#endif

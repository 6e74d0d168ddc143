/* Plain loops that the compiler vectorizes. They stand apart so that the ops which use them can be built for size. An
 * output may be one of the inputs. */
#ifndef NNTC_TENSOR_FLOAT_LOOPS_H
#define NNTC_TENSOR_FLOAT_LOOPS_H

#include <stdint.h>

void nntc_scale_floats(float *y, const float *x, int64_t count, float factor);
void nntc_divide_floats(float *x, int64_t count, float divisor);
void nntc_shift_floats(float *x, int64_t count, float shift);

/* y = alpha * x + beta * y */
void nntc_axpby(float *y, float beta, const float *x, float alpha, int64_t count);

/* These keep a NaN of either operand. */
void nntc_maximum_floats(float *y, const float *a, const float *b, int64_t count);
void nntc_minimum_floats(float *y, const float *a, const float *b, int64_t count);

/* y = x / sqrt(variance + epsilon), by way of the reciprocal. */
void nntc_divide_by_std(float *y, const float *x, const float *variance, int64_t count, float epsilon);

#endif

#include "tensor/float_loops.h"

#include <math.h>

void nntc_scale_floats(float *y, const float *x, int64_t count, float factor) {
  for (int64_t i = 0; i < count; i++) y[i] = x[i] * factor;
}

void nntc_divide_floats(float *x, int64_t count, float divisor) {
  for (int64_t i = 0; i < count; i++) x[i] /= divisor;
}

void nntc_shift_floats(float *x, int64_t count, float shift) {
  for (int64_t i = 0; i < count; i++) x[i] += shift;
}

void nntc_axpby(float *y, float beta, const float *x, float alpha, int64_t count) {
  for (int64_t i = 0; i < count; i++) y[i] = beta * y[i] + alpha * x[i];
}

void nntc_maximum_floats(float *y, const float *a, const float *b, int64_t count) {
  for (int64_t i = 0; i < count; i++) y[i] = a[i] > b[i] || isnan(a[i]) ? a[i] : b[i];
}

void nntc_minimum_floats(float *y, const float *a, const float *b, int64_t count) {
  for (int64_t i = 0; i < count; i++) y[i] = a[i] < b[i] || isnan(a[i]) ? a[i] : b[i];
}

void nntc_divide_by_std(float *y, const float *x, const float *variance, int64_t count, float epsilon) {
  for (int64_t i = 0; i < count; i++) y[i] = x[i] * (1 / sqrtf(variance[i] + epsilon));
}

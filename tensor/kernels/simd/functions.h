/* Elementary functions on vectors, good to a few units in the last place. A NaN comes out as NaN. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_FUNCTIONS_H
#define NNTC_TENSOR_KERNELS_SIMD_FUNCTIONS_H

#include "base/sizes.h"
#include "tensor/kernels/simd/vector.h"

/* Where each pass over a row waits for the one before, it takes several short rows, which can overlap. */
enum { ROWS_PER_PASS = 8 };
INLINE int64_t rows_per_pass(int64_t columns) { return columns <= 512 ? ROWS_PER_PASS : 1; }

/* The highest power comes first. */
INLINE vfloat vpolynomial(vfloat x, const float *coefficients, size_t count) {
  vfloat sum = vsplat(coefficients[0]);
  UNROLL for (size_t i = 1; i < count; i++) sum = vfma(sum, x, vsplat(coefficients[i]));
  return sum;
}

/* e^x = power * (1 + fraction), with power = 2^n. It saturates at e^88, and is 0 below e^-87.7. */
typedef struct {
  vfloat power, fraction;
} vexponential;

INLINE vexponential vexp_parts(vfloat x) {
  static const float taylor[] = {1.f / 5040, 1.f / 720, 1.f / 120, 1.f / 24, 1.f / 6, 1.f / 2};
  const float log2_e = 1.44269504f, ln2_high = 0.693359375f, ln2_low = -2.12194440e-4f;
  const float rounder = 0x1.8p23f; /* Adding it leaves the nearest integer in the low bits. */

  x = vmin(vsplat(88), vmax(vsplat(-88), x));
  const vfloat shifted = vfma(x, vsplat(log2_e), vsplat(rounder)), n = shifted - rounder;
  const vfloat r = vfma(n, vsplat(-ln2_low), vfma(n, vsplat(-ln2_high), x));
  return (vexponential){(vfloat)(((vuint)shifted + 127) << 23),
                        vfma(r * r, vpolynomial(r, taylor, NNTC_COUNT(taylor)), r)};
}

INLINE vfloat vexp(vfloat x) {
  const vexponential e = vexp_parts(x);
  return vfma(e.power, e.fraction, e.power);
}

INLINE vfloat vexpm1(vfloat x) {
  const vexponential e = vexp_parts(x);
  return vfma(e.power, e.fraction, e.power - 1);
}

/* For x from 0 to 1, as 2 * atanh(x / (2 + x)). */
INLINE vfloat vlog1p(vfloat x) {
  static const float series[] = {2.f / 13, 2.f / 11, 2.f / 9, 2.f / 7, 2.f / 5, 2.f / 3, 2};
  const vfloat s = x / (2 + x);
  return s * vpolynomial(s * s, series, NNTC_COUNT(series));
}

INLINE vfloat vsigmoid(vfloat x) { return 1 / (1 + vexp(-x)); }
INLINE vfloat vsoftplus(vfloat x) { return vrelu(x) + vlog1p(vexp(-vabs(x))); }

INLINE vfloat vtanh(vfloat x) {
  const vfloat e = vexpm1(x + x);
  return e / (e + 2);
}

/* The standard normal distribution function, by Abramowitz and Stegun 7.1.26: absolute error 1.5e-7. */
INLINE vfloat vnormal_cdf(vfloat x) {
  static const float fit[] = {1.061405429f, -1.453152027f, 1.421413741f, -0.284496736f, 0.254829592f};
  const vfloat t = 1 / vfma(vabs(x), vsplat(0.3275911f * 0.70710678f), vsplat(1));
  const vfloat tail = 0.5f * t * vpolynomial(t, fit, NNTC_COUNT(fit)) * vexp(-0.5f * x * x);
  return vselect(x < 0, tail, 1 - tail);
}

/* x times that function, by their 26.2.19, which is as good and needs no exponential: the tail is 0.5 / (1 + u)^16.
 * The 1 is left out of the first squarings, where it would cost u its last bits. */
INLINE vfloat vgelu(vfloat x) {
  static const float fit[][2] = {
      {5.3830e-6f, 4.88906e-5f}, {3.80036e-5f, 3.2776263e-3f}, {2.11410061e-2f, 4.98673470e-2f}};
  const vfloat t = vabs(x), t2 = t * t;
  vfloat u = t * vfma(vfma(vpolynomial(t, fit[0], 2), t2, vpolynomial(t, fit[1], 2)), t2, vpolynomial(t, fit[2], 2));
  u = vfma(u, u, u + u);
  const vfloat fourth = vfma(u, u, u + u) + 1, eighth = fourth * fourth;
  return vfma(t / (eighth * eighth), vsplat(-0.5f), vrelu(x));
}

#endif

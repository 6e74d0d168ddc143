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

static const float LOG2_E = 1.44269504f, LN2_HIGH = 0.693359375f, LN2_LOW = -2.12194440e-4f;

/* e^x = power * (1 + fraction), with power = 2^n. It saturates at e^88, and is 0 below e^-87.7. */
typedef struct {
  vfloat power, fraction;
} vexponential;

INLINE vexponential vexp_parts(vfloat x) {
  static const float taylor[] = {1.f / 5040, 1.f / 720, 1.f / 120, 1.f / 24, 1.f / 6, 1.f / 2};
  const float rounder = 0x1.8p23f; /* Adding it leaves the nearest integer in the low bits. */

  x = vmin(vsplat(88), vmax(vsplat(-88), x));
  const vfloat shifted = vfma(x, vsplat(LOG2_E), vsplat(rounder)), n = shifted - rounder;
  const vfloat r = vfma(n, vsplat(-LN2_LOW), vfma(n, vsplat(-LN2_HIGH), x));
  return (vexponential){(vfloat)(((vuint)shifted + 127) << 23),
                        vfma(r * r, vpolynomial(r, taylor, NNTC_COUNT(taylor)), r)};
}

INLINE vfloat vexp(vfloat x) {
  const vexponential e = vexp_parts(x);
  return vfma(e.power, e.fraction, e.power);
}

/* A long chain of dependent instructions fills the CPU's scheduler before the next one can start. So the functions that
 * take an array of up to this many vectors interleave their chains. */
enum { INTERLEAVED = 2, INTERLEAVED_FLOATS = INTERLEAVED * LANES };

/* Replaces each x, which must not be positive, by e^x. It is 0 below e^-87.7. */
INLINE void vexp_nonpositive(vfloat *x, int count) {
  static const float minimax[] = {0.0082903197f, 0.0418979526f, 0.166676372f, 0.499991506f, 0.999999762f, 1};
  const float rounder = 0x1.8p23f + 127; /* Adding it leaves the biased exponent in the low bits. */
  vfloat shifted[INTERLEAVED], sum[INTERLEAVED];
  UNROLL for (int v = 0; v < count; v++) x[v] = vmax(vsplat(-88), x[v]);
  UNROLL for (int v = 0; v < count; v++) shifted[v] = vfma(x[v], vsplat(LOG2_E), vsplat(rounder));
  UNROLL for (int v = 0; v < count; v++) {
    const vfloat n = shifted[v] - rounder;
    x[v] = vfma(n, vsplat(-LN2_LOW), vfma(n, vsplat(-LN2_HIGH), x[v]));
    sum[v] = vsplat(minimax[0]);
  }
  UNROLL for (size_t i = 1; i < NNTC_COUNT(minimax); i++) {
    UNROLL for (int v = 0; v < count; v++) sum[v] = vfma(sum[v], x[v], vsplat(minimax[i]));
  }
  UNROLL for (int v = 0; v < count; v++) x[v] = sum[v] * (vfloat)((vuint)shifted[v] << 23);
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

/* Replaces each x by GELU's derivative, which is the standard normal distribution function plus x times its density.
 * The former is by Abramowitz and Stegun 7.1.26, with an absolute error of 1.5e-7, and shares the exponential. */
INLINE void vgelu_derivative(vfloat *x, int count) {
  static const float fit[] = {1.061405429f / 2, -1.453152027f / 2, 1.421413741f / 2, -0.284496736f / 2,
                              0.254829592f / 2};
  const float inverse_sqrt_2pi = 0.39894228f;
  vfloat t[INTERLEAVED], gaussian[INTERLEAVED];
  UNROLL for (int v = 0; v < count; v++) {
    t[v] = 1 / vfma(vabs(x[v]), vsplat(0.3275911f * 0.70710678f), vsplat(1));
    gaussian[v] = -0.5f * x[v] * x[v];
  }
  vexp_nonpositive(gaussian, count);
  UNROLL for (int v = 0; v < count; v++) {
    const vfloat factor = vfma(t[v], vpolynomial(t[v], fit, NNTC_COUNT(fit)), -inverse_sqrt_2pi * vabs(x[v]));
    const vfloat at_negative = gaussian[v] * factor;
    x[v] = vselect(x[v] < 0, at_negative, 1 - at_negative);
  }
}

/* x times that distribution function, by their 26.2.19, which is as good and needs no exponential: the tail is
 * 0.5 / (1 + u)^16. The 1 is left out of the first squarings, where it would cost u its last bits. */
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

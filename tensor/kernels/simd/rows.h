/* Normalization of each row by its own statistics, which are cheap enough to measure again for the gradient. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_ROWS_H
#define NNTC_TENSOR_KERNELS_SIMD_ROWS_H

#include <math.h>

#include "tensor/kernels/simd/reduce.h"

typedef struct {
  float mean, inverse_deviation;
} row_statistics;

INLINE row_statistics measure_row(const nntc_row_normalization *by, const float *x) {
  const int64_t columns = by->columns;
  const float mean = by->centered ? (float)(sum_all(x, columns) / (double)columns) : 0;
  vfloat spread = VZERO;
  for (int64_t i = 0; i < columns; i += LANES) {
    vfloat distance = vload_n(x + i, columns - i) - mean;
    if (columns - i < LANES) distance = vkeep(vfirst_lanes(columns - i), distance);
    spread = vfma(distance, distance, spread);
  }
  /* An overflow would otherwise zero the row, and go unnoticed. */
  const float variance = vsum(spread) / (float)columns;
  return (row_statistics){mean, isinf(variance) ? NAN : 1 / sqrtf(variance + by->epsilon)};
}

static void normalize_rows(const nntc_row_normalization *by, float *y, const float *x, int64_t rows) {
  const nntc_row_normalization n = *by;
  for (int64_t row = 0; row < rows; row++, x += n.columns, y += n.columns) {
    const row_statistics of = measure_row(&n, x);
    for (int64_t i = 0; i < n.columns; i += LANES) {
      const int64_t left = n.columns - i;
      const vfloat normal = (vload_n(x + i, left) - of.mean) * of.inverse_deviation;
      vstore_n(y + i, vfma(normal, vload_n(n.gamma + i, left), n.beta ? vload_n(n.beta + i, left) : VZERO), left);
    }
  }
}

static void normalize_rows_gradient(const nntc_row_normalization *by, float *dx, float *gamma_sums, float *beta_sums,
                                    const float *dy, const float *x, int64_t rows) {
  const nntc_row_normalization n = *by;
  for (int64_t at = 0; at < rows * n.columns; at += n.columns) {
    const row_statistics of = measure_row(&n, x + at);
    vfloat sum = VZERO, along = VZERO;
    for (int64_t i = 0; i < n.columns; i += LANES) {
      const int64_t left = n.columns - i;
      const vfloat normal = (vload_n(x + at + i, left) - of.mean) * of.inverse_deviation;
      const vfloat of_y = vload_n(dy + at + i, left), of_normal = of_y * vload_n(n.gamma + i, left);
      vstore_n(gamma_sums + i, vfma(of_y, normal, at ? vload_n(gamma_sums + i, left) : VZERO), left);
      vstore_n(beta_sums + i, of_y + (at ? vload_n(beta_sums + i, left) : VZERO), left);
      sum += of_normal;
      along = vfma(of_normal, normal, along);
    }
    const float offset = n.centered ? vsum(sum) / (float)n.columns : 0, slope = vsum(along) / (float)n.columns;
    for (int64_t i = 0; dx && i < n.columns; i += LANES) {
      const int64_t left = n.columns - i;
      const vfloat normal = (vload_n(x + at + i, left) - of.mean) * of.inverse_deviation;
      const vfloat of_normal = vload_n(dy + at + i, left) * vload_n(n.gamma + i, left);
      vstore_n(dx + at + i, (of_normal - offset - normal * slope) * of.inverse_deviation, left);
    }
  }
}

#endif

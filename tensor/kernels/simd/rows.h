/* Normalization of each row by its own statistics, which are cheap enough to measure again for the gradient. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_ROWS_H
#define NNTC_TENSOR_KERNELS_SIMD_ROWS_H

#include <math.h>

#include "tensor/kernels/simd/reduce.h"

typedef struct {
  float mean, inverse_std;
} row_statistics;

static void measure_rows(const nntc_row_normalization *by, row_statistics *of, const float *x, int64_t rows) {
  const int64_t columns = by->columns;
  for (int64_t row = 0; row < rows; row++) {
    of[row].mean = by->centered ? (float)(sum_all(x + row * columns, columns) / (double)columns) : 0;
  }
  for (int64_t row = 0; row < rows; row++, x += columns) {
    vfloat m2 = VZERO;
    for (int64_t i = 0; i < columns; i += LANES) {
      vfloat distance = vload_n(x + i, columns - i) - of[row].mean;
      if (columns - i < LANES) distance = vkeep(vfirst_lanes(columns - i), distance);
      m2 = vfma(distance, distance, m2);
    }
    /* An overflow would otherwise zero the row, and go unnoticed. */
    const float variance = vsum(m2) / (float)columns;
    of[row].inverse_std = isinf(variance) ? NAN : 1 / sqrtf(variance + by->epsilon);
  }
}

/* Rows must be asked for in order. */
INLINE row_statistics statistics_of_row(const nntc_row_normalization *by, row_statistics *measured, const float *x,
                                        int64_t row, int64_t rows) {
  const int64_t at_once = rows_per_pass(by->columns), place = row & (at_once - 1);
  if (!place) measure_rows(by, measured, x, nntc_min(at_once, rows - row));
  return measured[place];
}

static void normalize_rows(const nntc_row_normalization *by, float *y, const float *x, int64_t rows) {
  const nntc_row_normalization n = *by;
  row_statistics measured[ROWS_PER_PASS];
  for (int64_t row = 0; row < rows; row++, x += n.columns, y += n.columns) {
    const row_statistics of = statistics_of_row(by, measured, x, row, rows);
    for (int64_t i = 0; i < n.columns; i += LANES) {
      const int64_t left = n.columns - i;
      const vfloat normal = (vload_n(x + i, left) - of.mean) * of.inverse_std;
      vstore_n(y + i, vfma(normal, vload_n(n.gamma + i, left), n.beta ? vload_n(n.beta + i, left) : VZERO), left);
    }
  }
}

static void normalize_rows_gradient(const nntc_row_normalization *by, float *dx, float *gamma_sums, float *beta_sums,
                                    const float *dy, const float *x, int64_t rows) {
  const nntc_row_normalization n = *by;
  row_statistics measured[ROWS_PER_PASS];
  for (int64_t row = 0, at = 0; row < rows; row++, at += n.columns) {
    const row_statistics of = statistics_of_row(by, measured, x + at, row, rows);
    vfloat sum = VZERO, along = VZERO;
    for (int64_t i = 0; i < n.columns; i += LANES) {
      const int64_t left = n.columns - i;
      const vfloat normal = (vload_n(x + at + i, left) - of.mean) * of.inverse_std;
      const vfloat y_gradient = vload_n(dy + at + i, left), normal_gradient = y_gradient * vload_n(n.gamma + i, left);
      vstore_n(gamma_sums + i, vfma(y_gradient, normal, at ? vload_n(gamma_sums + i, left) : VZERO), left);
      vstore_n(beta_sums + i, y_gradient + (at ? vload_n(beta_sums + i, left) : VZERO), left);
      sum += normal_gradient;
      along = vfma(normal_gradient, normal, along);
    }
    const float offset = n.centered ? vsum(sum) / (float)n.columns : 0, coefficient = vsum(along) / (float)n.columns;
    for (int64_t i = 0; dx && i < n.columns; i += LANES) {
      const int64_t left = n.columns - i;
      const vfloat normal = (vload_n(x + at + i, left) - of.mean) * of.inverse_std;
      const vfloat normal_gradient = vload_n(dy + at + i, left) * vload_n(n.gamma + i, left);
      vstore_n(dx + at + i, (normal_gradient - offset - normal * coefficient) * of.inverse_std, left);
    }
  }
}

#endif

/* Sums and normalization by column, which for channels-last images is by channel. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_COLUMNS_H
#define NNTC_TENSOR_KERNELS_SIMD_COLUMNS_H

#include "tensor/kernels/kernels.h"
#include "tensor/kernels/simd/prefetch.h"

/* A band of rows is summed in registers, one vector of columns after another. Bands are short so that memory is
 * read nearly in order, and summing in two levels keeps the rounding error down. */
enum { BAND_ROWS = 16 };

INLINE void add_to_sums(float *sums, vfloat band, bool first_band, int64_t left) {
  vstore_n(sums, first_band ? band : vload_n(sums, left) + band, left);
}

static void column_sums(float *sums, const float *x, int64_t rows, int64_t columns) {
  for (int64_t top = 0; top < rows; top += BAND_ROWS) {
    const int64_t end = nntc_min(top + BAND_ROWS, rows) * columns;
    for (int64_t column = 0; column < columns; column += LANES) {
      const int64_t left = columns - column;
      vfloat sum = VZERO;
      for (int64_t at = top * columns + column; at < end; at += columns) {
        prefetch(x + at, BAND_ROWS * columns);
        sum += vload_n(x + at, left);
      }
      add_to_sums(sums + column, sum, top == 0, left);
    }
  }
}

/* Each band is measured from the mean so far, so that a mean far from zero costs no precision. */
static void column_moments(float *mean, float *m2, const float *x, int64_t rows, int64_t columns) {
  for (int64_t top = 0; top < rows; top += BAND_ROWS) {
    const int64_t bottom = nntc_min(top + BAND_ROWS, rows), end = bottom * columns;
    const float per_row = 1 / (float)bottom;
    for (int64_t column = 0; column < columns; column += LANES) {
      const int64_t left = columns - column;
      const vfloat center = vload_n((top ? mean : x) + column, left);
      vfloat sum = VZERO, squares = VZERO;
      for (int64_t at = top * columns + column; at < end; at += columns) {
        prefetch(x + at, BAND_ROWS * columns);
        const vfloat distance = vload_n(x + at, left) - center;
        sum += distance;
        squares = vfma(distance, distance, squares);
      }
      vstore_n(mean + column, center + sum * per_row, left);
      add_to_sums(m2 + column, vrelu(squares - sum * sum * per_row), top == 0, left);
    }
  }
}

typedef struct {
  vfloat mean, scale, shift;
} column_terms;

INLINE column_terms load_terms(const nntc_normalization *by, int64_t column, int64_t left) {
  return (column_terms){vload_n(by->mean + column, left), vload_n(by->scale + column, left),
                        vload_n(by->shift + column, left)};
}

/* Redoing the forward arithmetic tells where the ReLU was open, so its output need not be kept. */
INLINE vfloat through_relu(const nntc_normalization *by, column_terms terms, vfloat centered, vfloat dy) {
  if (!by->relu) return dy;
  const vfloat value = vfma(centered, terms.scale, terms.shift);
  return by->ceiling != 0 ? vkeep((value > 0) & (value < vsplat(by->ceiling)), dy) : vkeep(value > 0, dy);
}

static void normalize(const nntc_normalization *by, float *y, const float *x, int64_t rows) {
  const nntc_normalization n = *by;
  for (int64_t row = 0; row < rows; row++, x += n.columns, y += n.columns) {
    for (int64_t column = 0; column < n.columns; column += LANES) {
      const int64_t left = n.columns - column;
      const column_terms terms = load_terms(&n, column, left);
      prefetch(x + column, STREAM_AHEAD);
      vfloat value = vfma(vload_n(x + column, left) - terms.mean, terms.scale, terms.shift);
      if (n.ceiling != 0) value = vmin(vsplat(n.ceiling), value);
      vstore_n(y + column, n.relu ? vrelu(value) : value, left);
    }
  }
}

static void normalize_sums(const nntc_normalization *by, float *sums, float *centered_sums, const float *dy,
                           const float *x, int64_t rows) {
  const nntc_normalization n = *by;
  for (int64_t top = 0; top < rows; top += BAND_ROWS) {
    const int64_t end = nntc_min(top + BAND_ROWS, rows) * n.columns;
    for (int64_t column = 0; column < n.columns; column += LANES) {
      const int64_t left = n.columns - column;
      const column_terms terms = load_terms(&n, column, left);
      vfloat sum = VZERO, centered_sum = VZERO;
      for (int64_t at = top * n.columns + column; at < end; at += n.columns) {
        prefetch(x + at, BAND_ROWS * n.columns);
        prefetch(dy + at, BAND_ROWS * n.columns);
        const vfloat centered = vload_n(x + at, left) - terms.mean;
        const vfloat g = through_relu(&n, terms, centered, vload_n(dy + at, left));
        sum += g;
        centered_sum = vfma(g, centered, centered_sum);
      }
      add_to_sums(sums + column, sum, top == 0, left);
      add_to_sums(centered_sums + column, centered_sum, top == 0, left);
    }
  }
}

static void normalize_gradient(const nntc_normalization *by, const float *coefficient, const float *offset, float *dx,
                               const float *dy, const float *x, int64_t rows) {
  const nntc_normalization n = *by;
  for (int64_t row = 0; row < rows; row++, x += n.columns, dy += n.columns, dx += n.columns) {
    for (int64_t column = 0; column < n.columns; column += LANES) {
      const int64_t left = n.columns - column;
      const column_terms terms = load_terms(&n, column, left);
      prefetch(x + column, STREAM_AHEAD);
      prefetch(dy + column, STREAM_AHEAD);
      const vfloat centered = vload_n(x + column, left) - terms.mean;
      const vfloat g = through_relu(&n, terms, centered, vload_n(dy + column, left));
      const vfloat correction = vfma(centered, vload_n(coefficient + column, left), vload_n(offset + column, left));
      vstore_n(dx + column, (g + correction) * terms.scale, left);
    }
  }
}

#endif

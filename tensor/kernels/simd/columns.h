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

/* The kernels below take this many vectors of a row together, and so a whole cache line on most machines. */
enum { STRIP_VECTORS = 2, STRIP = STRIP_VECTORS * LANES };

INLINE void prefetch_strip(const float *x, int64_t ahead, int vectors) {
  UNROLL for (int i = 0; i < vectors * LANES; i += NNTC_FLOATS_PER_LINE) prefetch(x, ahead + i);
}

/* The strips of a band share out the prefetching of the next one, in the order of its memory. */
INLINE int64_t next_band_at(int64_t columns, int64_t column) { return BAND_ROWS * (columns + column); }

/* Each band is measured from the mean so far, so that a mean far from zero costs no precision. */
INLINE void strip_moments(float *mean, float *m2, const float *band, int64_t top, int64_t rows, int64_t columns,
                          int64_t column, int64_t left, int vectors) {
  const float per_row = 1 / (float)(top + rows), *x = band + column;
  vfloat center[STRIP_VECTORS], sum[STRIP_VECTORS] = {0}, squares[STRIP_VECTORS] = {0};
  UNROLL for (int64_t v = 0; v < vectors; v++) center[v] = vload_n((top ? mean + column : x) + v * LANES, left);
  for (int64_t row = 0; row < rows; row++, x += columns) {
    prefetch_strip(band, next_band_at(columns, column) + row * vectors * LANES, vectors);
    UNROLL for (int64_t v = 0; v < vectors; v++) {
      const vfloat distance = vload_n(x + v * LANES, left) - center[v];
      sum[v] += distance;
      squares[v] = vfma(distance, distance, squares[v]);
    }
  }
  UNROLL for (int v = 0; v < vectors; v++, column += LANES) {
    vstore_n(mean + column, center[v] + sum[v] * per_row, left);
    add_to_sums(m2 + column, vrelu(squares[v] - sum[v] * sum[v] * per_row), top == 0, left);
  }
}

static void column_moments(float *mean, float *m2, const float *x, int64_t rows, int64_t columns) {
  for (int64_t top = 0; top < rows; top += BAND_ROWS) {
    const int64_t count = nntc_min(rows - top, BAND_ROWS);
    int64_t column = 0;
    for (; column + STRIP <= columns; column += STRIP) {
      strip_moments(mean, m2, x + top * columns, top, count, columns, column, LANES, STRIP_VECTORS);
    }
    for (; column < columns; column += LANES) {
      strip_moments(mean, m2, x + top * columns, top, count, columns, column, columns - column, 1);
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

INLINE void strip_sums(const nntc_normalization *by, float *sums, float *centered_sums, const float *dy, const float *x,
                       bool is_first, int64_t rows, int64_t column, int64_t left, int vectors) {
  column_terms terms[STRIP_VECTORS];
  vfloat sum[STRIP_VECTORS] = {0}, centered_sum[STRIP_VECTORS] = {0};
  UNROLL for (int64_t v = 0; v < vectors; v++) terms[v] = load_terms(by, column + v * LANES, left);
  for (int64_t row = 0, at = column; row < rows; row++, at += by->columns) {
    const int64_t ahead = next_band_at(by->columns, column) + row * vectors * LANES;
    prefetch_strip(x, ahead, vectors);
    prefetch_strip(dy, ahead, vectors);
    UNROLL for (int64_t v = 0; v < vectors; v++) {
      const vfloat centered = vload_n(x + at + v * LANES, left) - terms[v].mean;
      const vfloat g = through_relu(by, terms[v], centered, vload_n(dy + at + v * LANES, left));
      sum[v] += g;
      centered_sum[v] = vfma(g, centered, centered_sum[v]);
    }
  }
  UNROLL for (int v = 0; v < vectors; v++, column += LANES) {
    add_to_sums(sums + column, sum[v], is_first, left);
    add_to_sums(centered_sums + column, centered_sum[v], is_first, left);
  }
}

static void normalize_sums(const nntc_normalization *by, float *sums, float *centered_sums, const float *dy,
                           const float *x, int64_t rows) {
  const nntc_normalization n = *by;
  for (int64_t top = 0; top < rows; top += BAND_ROWS) {
    const int64_t count = nntc_min(rows - top, BAND_ROWS), at = top * n.columns;
    int64_t column = 0;
    for (; column + STRIP <= n.columns; column += STRIP) {
      strip_sums(&n, sums, centered_sums, dy + at, x + at, top == 0, count, column, LANES, STRIP_VECTORS);
    }
    for (; column < n.columns; column += LANES) {
      strip_sums(&n, sums, centered_sums, dy + at, x + at, top == 0, count, column, n.columns - column, 1);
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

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

INLINE void prefetch_strip_for_writing(const float *y, int64_t ahead, int vectors) {
  UNROLL for (int i = 0; i < vectors * LANES; i += NNTC_FLOATS_PER_LINE) prefetch_for_writing(y, ahead + i);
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

static void column_moments(float *mean, float *m2, const float *x, int64_t rows, int64_t columns,
                           int64_t earlier_rows) {
  for (int64_t top = 0; top < rows; top += BAND_ROWS) {
    const int64_t count = nntc_min(rows - top, BAND_ROWS);
    int64_t column = 0;
    for (; column + STRIP <= columns; column += STRIP) {
      strip_moments(mean, m2, x + top * columns, earlier_rows + top, count, columns, column, LANES, STRIP_VECTORS);
    }
    for (; column < columns; column += LANES) {
      strip_moments(mean, m2, x + top * columns, earlier_rows + top, count, columns, column, columns - column, 1);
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

INLINE vfloat apply_terms(const column_terms *terms, vfloat x) {
  return vfma(x - terms->mean, terms->scale, terms->shift);
}

/* A ReLU, a ReLU6 or nothing, which then need no branches. */
typedef struct {
  vfloat low, high;
} bounds;

INLINE bounds bounds_of(const nntc_normalization *by) {
  const float infinity = __builtin_inff();
  return (bounds){vsplat(by && by->relu ? 0 : -infinity), vsplat(by && by->ceiling != 0 ? by->ceiling : infinity)};
}

INLINE vfloat bounded(const bounds *by, vfloat value) { return vmax(by->low, vmin(by->high, value)); }

/* Redoing the forward arithmetic tells where the ReLU was open, so its output need not be kept. */
INLINE vfloat through_bounds(const bounds *by, vfloat value, vfloat dy) {
  return vkeep((value > by->low) & (value < by->high), dy);
}

/* Kernels that write as much as they read keep closer to the order of memory. These rows share the loads of terms. */
enum { SHORT_BAND_ROWS = 4 };

INLINE int64_t next_short_band_at(int64_t columns, int64_t column) {
  return SHORT_BAND_ROWS * (columns + column) + STREAM_AHEAD;
}

INLINE void normalize_strip(const nntc_normalization *by, const bounds *limits, float *y, const float *x, int64_t rows,
                            int64_t column, int64_t left, int vectors) {
  column_terms terms[STRIP_VECTORS];
  UNROLL for (int64_t v = 0; v < vectors; v++) terms[v] = load_terms(by, column + v * LANES, left);
  for (int64_t row = 0, at = column; row < rows; row++, at += by->columns) {
    const int64_t ahead = next_short_band_at(by->columns, column) + row * vectors * LANES;
    prefetch_strip(x, ahead, vectors);
    prefetch_strip_for_writing(y, ahead, vectors);
    UNROLL for (int64_t v = 0; v < vectors; v++) {
      vstore_n(y + at + v * LANES, bounded(limits, apply_terms(&terms[v], vload_n(x + at + v * LANES, left))), left);
    }
  }
}

static void normalize(const nntc_normalization *by, float *y, const float *x, int64_t rows) {
  const nntc_normalization n = *by;
  const bounds limits = bounds_of(&n);
  for (int64_t top = 0; top < rows; top += SHORT_BAND_ROWS) {
    const int64_t count = nntc_min(rows - top, SHORT_BAND_ROWS), at = top * n.columns;
    int64_t column = 0;
    for (; column + STRIP <= n.columns; column += STRIP) {
      normalize_strip(&n, &limits, y + at, x + at, count, column, LANES, STRIP_VECTORS);
    }
    for (; column < n.columns; column += LANES) {
      normalize_strip(&n, &limits, y + at, x + at, count, column, n.columns - column, 1);
    }
  }
}

INLINE void strip_sums(const nntc_normalization *by, const bounds *limits, float *sums, float *centered_sums,
                       const float *dy, const float *x, bool is_first, int64_t rows, int64_t column, int64_t left,
                       int vectors) {
  column_terms terms[STRIP_VECTORS];
  vfloat sum[STRIP_VECTORS] = {0}, centered_sum[STRIP_VECTORS] = {0};
  UNROLL for (int64_t v = 0; v < vectors; v++) terms[v] = load_terms(by, column + v * LANES, left);
  for (int64_t row = 0, at = column; row < rows; row++, at += by->columns) {
    const int64_t ahead = next_band_at(by->columns, column) + row * vectors * LANES;
    prefetch_strip(x, ahead, vectors);
    prefetch_strip(dy, ahead, vectors);
    UNROLL for (int64_t v = 0; v < vectors; v++) {
      const vfloat value = vload_n(x + at + v * LANES, left), centered = value - terms[v].mean;
      const vfloat g = through_bounds(limits, apply_terms(&terms[v], value), vload_n(dy + at + v * LANES, left));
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
  const bounds limits = bounds_of(&n);
  for (int64_t top = 0; top < rows; top += BAND_ROWS) {
    const int64_t count = nntc_min(rows - top, BAND_ROWS), at = top * n.columns;
    int64_t column = 0;
    for (; column + STRIP <= n.columns; column += STRIP) {
      strip_sums(&n, &limits, sums, centered_sums, dy + at, x + at, top == 0, count, column, LANES, STRIP_VECTORS);
    }
    for (; column < n.columns; column += LANES) {
      strip_sums(&n, &limits, sums, centered_sums, dy + at, x + at, top == 0, count, column, n.columns - column, 1);
    }
  }
}

typedef struct {
  column_terms forward;
  vfloat coefficient, offset; /* Both are multiplied by the scale. */
} gradient_terms;

INLINE gradient_terms load_gradient_terms(const nntc_normalization_gradient *of, int64_t column, int64_t left) {
  const column_terms forward = load_terms(&of->by, column, left);
  return (gradient_terms){forward, vload_n(of->coefficient + column, left) * forward.scale,
                          vload_n(of->offset + column, left) * forward.scale};
}

INLINE vfloat input_gradient(const gradient_terms *terms, const bounds *limits, vfloat x, vfloat dy) {
  const vfloat g = through_bounds(limits, apply_terms(&terms->forward, x), dy);
  return vfma(g, terms->forward.scale, vfma(x - terms->forward.mean, terms->coefficient, terms->offset));
}

INLINE void strip_gradient(const nntc_normalization_gradient *of, const bounds *limits, float *dx, const float *dy,
                           const float *x, int64_t rows, int64_t column, int64_t left, int vectors) {
  gradient_terms terms[STRIP_VECTORS];
  UNROLL for (int64_t v = 0; v < vectors; v++) terms[v] = load_gradient_terms(of, column + v * LANES, left);
  for (int64_t row = 0, at = column; row < rows; row++, at += of->by.columns) {
    const int64_t ahead = next_short_band_at(of->by.columns, column) + row * vectors * LANES;
    prefetch_strip(x, ahead, vectors);
    prefetch_strip(dy, ahead, vectors);
    prefetch_strip_for_writing(dx, ahead, vectors);
    UNROLL for (int64_t v = 0; v < vectors; v++) {
      const vfloat value = vload_n(x + at + v * LANES, left), g = vload_n(dy + at + v * LANES, left);
      vstore_n(dx + at + v * LANES, input_gradient(&terms[v], limits, value, g), left);
    }
  }
}

static void normalize_gradient(const nntc_normalization *by, const float *coefficient, const float *offset, float *dx,
                               const float *dy, const float *x, int64_t rows) {
  const nntc_normalization_gradient of = {*by, coefficient, offset};
  const bounds limits = bounds_of(by);
  for (int64_t top = 0; top < rows; top += SHORT_BAND_ROWS) {
    const int64_t count = nntc_min(rows - top, SHORT_BAND_ROWS), at = top * of.by.columns;
    int64_t column = 0;
    for (; column + STRIP <= of.by.columns; column += STRIP) {
      strip_gradient(&of, &limits, dx + at, dy + at, x + at, count, column, LANES, STRIP_VECTORS);
    }
    for (; column < of.by.columns; column += LANES) {
      strip_gradient(&of, &limits, dx + at, dy + at, x + at, count, column, of.by.columns - column, 1);
    }
  }
}

#endif

/* Softmax along rows, and its gradient. A row that is all minus infinity gives zeros. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_SOFTMAX_H
#define NNTC_TENSOR_KERNELS_SIMD_SOFTMAX_H

#include <float.h>
#include <math.h>

#include "tensor/kernels/simd/functions.h"

INLINE float largest_of_row(const float *x, int64_t columns) {
  vfloat largest = vsplat(-FLT_MAX), odd = largest;
  int64_t i = 0;
  for (; i + (int64_t)2 * LANES <= columns; i += (int64_t)2 * LANES) {
    largest = vmax(largest, vload(x + i));
    odd = vmax(odd, vload(x + i + LANES));
  }
  largest = vmax(largest, odd);
  for (; i < columns; i += LANES) {
    largest = vmax(largest, vselect(vfirst_lanes(columns - i), vload_n(x + i, columns - i), largest));
  }
  return vlargest(largest);
}

/* `shift` must be at least the row's largest element. */
INLINE float exponentiate_row(float *y, const float *x, int64_t columns, float shift) {
  vfloat sum = VZERO, e[INTERLEAVED];
  int64_t i = 0;
  for (; i + INTERLEAVED_FLOATS <= columns; i += INTERLEAVED_FLOATS) {
    UNROLL for (int64_t v = 0; v < INTERLEAVED; v++) e[v] = vload(x + i + v * LANES) - shift;
    vexp_nonpositive(e, INTERLEAVED);
    UNROLL for (int64_t v = 0; v < INTERLEAVED; v++) {
      vstore(y + i + v * LANES, e[v]);
      sum += e[v];
    }
  }
  for (; i < columns; i += LANES) {
    e[0] = vload_n(x + i, columns - i) - shift;
    vexp_nonpositive(e, 1);
    vstore_n(y + i, e[0], columns - i);
    sum += vkeep(vfirst_lanes(columns - i), e[0]);
  }
  return vsum(sum);
}

static void softmax(float *y, const float *x, int64_t rows, int64_t columns) {
  for (int64_t count; rows > 0; rows -= count, x += count * columns, y += count * columns) {
    float of_row[ROWS_PER_PASS];
    count = nntc_min(rows, rows_per_pass(columns));
    for (int64_t row = 0; row < count; row++) of_row[row] = largest_of_row(x + row * columns, columns);
    for (int64_t row = 0; row < count; row++) {
      const float sum = exponentiate_row(y + row * columns, x + row * columns, columns, of_row[row]);
      of_row[row] = 1 / larger(FLT_MIN, sum);
    }
    for (int64_t row = 0; row < count; row++) {
      float *to = y + row * columns;
      const float factor = of_row[row];
      int64_t i = 0;
      UNROLL_TWICE for (; i + LANES <= columns; i += LANES) vstore(to + i, vload(to + i) * factor);
      if (i < columns) vstore_part(to + i, vload_part(to + i, columns - i) * factor, columns - i);
    }
  }
}

static float log_loss(const float *x, int64_t columns, int64_t label) {
  const float largest = largest_of_row(x, columns);
  vfloat sum = VZERO;
  for (int64_t i = 0; i < columns; i += LANES) {
    const vfloat e = vexp(vload_n(x + i, columns - i) - largest);
    sum += columns - i >= LANES ? e : vkeep(vfirst_lanes(columns - i), e);
  }
  return logf(vsum(sum)) + (largest - x[label]);
}

static void softmax_gradient(float *dx, const float *dy, const float *y, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; row++, dx += columns, dy += columns, y += columns) {
    vfloat products = VZERO, odd = VZERO; /* A second sum hides the latency of a multiply-add. */
    int64_t i = 0;
    for (; i + (int64_t)2 * LANES <= columns; i += (int64_t)2 * LANES) {
      products = vfma(vload(dy + i), vload(y + i), products);
      odd = vfma(vload(dy + i + LANES), vload(y + i + LANES), odd);
    }
    if (i < columns) products = vfma(vload_n(dy + i, columns - i), vload_n(y + i, columns - i), products);
    i += LANES;
    if (i < columns) odd = vfma(vload_part(dy + i, columns - i), vload_part(y + i, columns - i), odd);
    const float mean = vsum(products + odd);
    UNROLL_TWICE for (i = 0; i + LANES <= columns; i += LANES) vstore(dx + i, (vload(dy + i) - mean) * vload(y + i));
    if (i < columns) {
      vstore_part(dx + i, (vload_part(dy + i, columns - i) - mean) * vload_part(y + i, columns - i), columns - i);
    }
  }
}

#endif

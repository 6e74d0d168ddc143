/* Kernels that pack, copy and transpose floats. */
#ifndef NNTC_TENSOR_KERNELS_SIMD_COPY_H
#define NNTC_TENSOR_KERNELS_SIMD_COPY_H

#include "tensor/kernels/kernels.h"
#include "tensor/kernels/simd/tile.h"

static void copy_rows(float *to, int64_t to_step, const float *from, int64_t from_step, int64_t rows, int64_t columns) {
  const int64_t whole = columns / LANES * LANES;
  for (int64_t row = 0; row < rows; row++, to += to_step, from += from_step) {
    for (int64_t i = 0; i < whole; i += LANES) vstore(to + i, vload(from + i));
    if (whole < columns) vstore(to + whole, vload_part(from + whole, columns - whole));
  }
}

INLINE void transpose_four(float *to, int64_t to_step, const float *from, int64_t from_step) {
  four_floats rows[4], pairs[4];
  UNROLL for (int i = 0; i < 4; i++) memcpy(&rows[i], from + i * from_step, sizeof *rows);
  UNROLL for (int i = 0; i < 4; i++) {
    const four_floats a = rows[i & 2], b = rows[(i & 2) + 1];
    pairs[i] = i & 1 ? (four_floats){a[2], b[2], a[3], b[3]} : (four_floats){a[0], b[0], a[1], b[1]};
  }
  UNROLL for (int i = 0; i < 4; i++) {
    const four_floats a = pairs[i / 2], b = pairs[i / 2 + 2];
    const four_floats column = i & 1 ? (four_floats){a[2], a[3], b[2], b[3]} : (four_floats){a[0], a[1], b[0], b[1]};
    memcpy(to + i * to_step, &column, sizeof column);
  }
}

/* The last square of a row or column overlaps the one before it. */
INLINE void transpose_by(int side, float *to, int64_t to_step, const float *from, int64_t from_step, int64_t rows,
                         int64_t columns) {
  for (int64_t down = 0; down < rows; down += side) {
    for (int64_t across = 0; across < columns; across += side) {
      const int64_t row = nntc_min(down, rows - side), column = nntc_min(across, columns - side);
      float *const target = to + column * to_step + row;
      const float *const source = from + row * from_step + column;
      if (side == SQUARE) {
        transpose_square(target, to_step, source, from_step);
      } else {
        transpose_four(target, to_step, source, from_step);
      }
    }
  }
}

/* The channels of a color image. The compiler vectorizes this. */
static void interleave_three(float *restrict to, const float *a, const float *b, const float *c, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    to[3 * i] = a[i];
    to[3 * i + 1] = b[i];
    to[3 * i + 2] = c[i];
  }
}

static void transpose(float *to, int64_t to_step, const float *from, int64_t from_step, int64_t rows, int64_t columns) {
  if (nntc_min(rows, columns) >= SQUARE) {
    transpose_by(SQUARE, to, to_step, from, from_step, rows, columns);
  } else if (nntc_min(rows, columns) >= 4) {
    transpose_by(4, to, to_step, from, from_step, rows, columns);
  } else if (rows == 3 && to_step == 3) {
    interleave_three(to, from, from + from_step, from + 2 * from_step, columns);
  } else if (rows < columns) {
    for (int64_t row = 0; row < rows; row++, to++, from += from_step) {
      for (int64_t column = 0; column < columns; column++) to[column * to_step] = from[column];
    }
  } else {
    for (int64_t column = 0; column < columns; column++, to += to_step, from++) {
      for (int64_t row = 0; row < rows; row++) to[row] = from[row * from_step];
    }
  }
}

/* Row by row, so that the source is read in order. */
static void pack_whole_panels(float *to, int64_t panel_step, const float *from, int64_t from_step, int64_t rows,
                              int64_t panels) {
  for (int64_t row = 0; row < rows; row++, to += PANEL_WIDTH, from += from_step) {
    for (int64_t panel = 0; panel < panels; panel++) {
      UNROLL for (int64_t i = 0; i < PANEL_WIDTH; i += LANES) {
        vstore(to + panel * panel_step + i, vload(from + panel * PANEL_WIDTH + i));
      }
    }
  }
}

static void pack(const nntc_panels *panels, int64_t first_row, int64_t rows, nntc_matrix source) {
  const int64_t width = panels->width;
  float *start = panels->data + first_row * width;
  int64_t column = 0;
  if (source.column_step == 1) {
    const int64_t whole = panels->columns / PANEL_WIDTH;
    pack_whole_panels(start, panels->depth * PANEL_WIDTH, source.data, source.row_step, rows, whole);
    column = whole * PANEL_WIDTH;
  }
  for (; column < panels->columns; column += width) {
    const int64_t count = nntc_min(width, panels->columns - column);
    const float *from = nntc_matrix_at(source, 0, column).data;
    float *to = start + column * panels->depth;
    if (source.column_step == 1) {
      copy_rows(to, width, from, source.row_step, rows, count);
      continue;
    }
    for (int64_t row = 0; count % LANES && row < rows; row++) vstore(to + row * width + count / LANES * LANES, VZERO);
    transpose(to, width, from, source.column_step, count, rows);
  }
}

#endif

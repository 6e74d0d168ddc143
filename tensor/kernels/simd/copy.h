/* Moving floats about: packing, copying and transposing. */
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

static void transpose_elements(float *to, int64_t to_step, const float *from, int64_t from_step, nntc_range rows,
                               nntc_range columns) {
  for (int64_t row = rows.begin; row < rows.end; row++) {
    for (int64_t column = columns.begin; column < columns.end; column++) {
      to[column * to_step + row] = from[row * from_step + column];
    }
  }
}

static void transpose(float *to, int64_t to_step, const float *from, int64_t from_step, int64_t rows, int64_t columns) {
  const int64_t square_rows = rows / SQUARE * SQUARE, square_columns = columns / SQUARE * SQUARE;
  for (int64_t row = 0; row < square_rows; row += SQUARE) {
    for (int64_t column = 0; column < square_columns; column += SQUARE) {
      transpose_square(to + column * to_step + row, to_step, from + row * from_step + column, from_step);
    }
  }
  transpose_elements(to, to_step, from, from_step, (nntc_range){0, square_rows}, (nntc_range){square_columns, columns});
  transpose_elements(to, to_step, from, from_step, (nntc_range){square_rows, rows}, (nntc_range){0, columns});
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

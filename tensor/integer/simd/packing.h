/* Bringing images and filters into the layout that tiles read. */
#ifndef NNTC_TENSOR_INTEGER_SIMD_PACKING_H
#define NNTC_TENSOR_INTEGER_SIMD_PACKING_H

#include "tensor/integer/simd/lanes.h"

/* Whole vectors of each row first, and then the few codes left over, a column at a time. */
ALWAYS_INLINE void copy_as(size_t to_bytes, size_t from_bytes, nntc_code_copy c, void *to, const void *from,
                           int64_t rows) {
  const bool widens = to_bytes > from_bytes;
  const int64_t step = widens ? 2 * LANES : LANES, whole = c.length / step * step;
  for (int64_t row = 0; whole && row < rows; row++) {
    for (int64_t i = 0, source = row * c.from_step, target = row * c.to_step; i < whole; i += step) {
      if (widens) {
        store((int16_t *)to + target + i,
              (ints)((pairs)load_char_pairs((const int8_t *)from + source + i) + (int16_t)c.add));
        continue;
      }
      store_codes(to, to_bytes, target + i, LANES, load_codes(from, from_bytes, source + i, LANES) + c.add);
    }
  }
  for (int64_t i = whole; i < c.length; i++) {
    for (int64_t row = 0; row < rows; row++) {
      nntc_set_code(to, to_bytes, row * c.to_step + i, nntc_code_at(from, from_bytes, row * c.from_step + i) + c.add);
    }
  }
}

/* Bytes have 0 or 128 added. A row's last cell is filled up with whatever follows it, which only meets zeros. */
ALWAYS_INLINE void copy_bytes(nntc_code_copy c, int8_t *to, const int8_t *from, int64_t rows) {
  const int32_t signs = c.add ? (int32_t)0x80808080 : 0;
  const int64_t step = sizeof(ints), whole = c.length / step * step;
  for (int64_t row = 0; whole && row < rows; row++) {
    const int8_t *source = from + row * c.from_step;
    int8_t *target = to + row * c.to_step;
    for (int64_t i = 0; i < whole; i += step) store(target + i, load(source + i) ^ signs);
  }
  for (int64_t i = whole; i < c.length; i += sizeof signs) {
    int64_t row = 0;
    const int64_t last_start = (rows - 1) * c.from_step + c.length - (int64_t)sizeof signs;
    for (int64_t at = i; at <= last_start && row < rows; at += c.from_step, row++) {
      int32_t cell;
      memcpy(&cell, from + at, sizeof cell);
      cell ^= signs;
      memcpy(to + row * c.to_step + i, &cell, sizeof cell);
    }
    for (; row < rows; row++) {
      for (int64_t k = i; k < c.length; k++) to[row * c.to_step + k] = (int8_t)(from[row * c.from_step + k] + c.add);
    }
  }
}

static void copy(const nntc_code_copy *how, void *to, const void *from, int64_t rows) {
  nntc_code_copy c = *how;
  if (c.length == c.to_step && c.length == c.from_step) {
    c.length *= rows;
    rows = 1;
  }
  if (c.to_bytes == 1) {
    copy_bytes(c, to, from, rows);
  } else if (c.from_bytes == 1) {
    copy_as(2, 1, c, to, from, rows);
  } else {
    copy_as(2, 2, c, to, from, rows);
  }
}

ALWAYS_INLINE void pack_cells_of(int per_cell, nntc_filter_cells f, int32_t *panel, int32_t *column_sums) {
  const int width = 32 / per_cell;
  for (int64_t column = 0; column < f.columns; column += LANES) {
    ints sum = load(column_sums + column);
    for (int64_t row = 0; row < f.channels / per_cell; row++) {
      for (int64_t tap = 0; tap < f.taps; tap++) {
        ints cell = splat(0);
        UNROLLED for (int i = 0; i < per_cell; i++) {
          const int64_t k = (row * per_cell + i) * f.taps + tap;
          /* Loading a few bytes early brings the wanted one to the top of each lane. */
          const ints code = load((const char *)(f.cells + (k >> 2) * f.columns + column) + (k & 3) - 3) >> 24;
          sum += code;
          cell |= shift_left(code & ((1 << width) - 1), i * width);
        }
        store(panel + (tap * f.tap_step + row) * f.columns + column, cell);
      }
    }
    store(column_sums + column, sum);
  }
}

static void pack(const nntc_filter_cells *filter, int32_t *panel, int32_t *column_sums) {
  if (filter->codes_per_cell == 2) {
    pack_cells_of(2, *filter, panel, column_sums);
  } else {
    pack_cells_of(4, *filter, panel, column_sums);
  }
}

#endif

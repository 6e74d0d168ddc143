/* SMMLA multiplies two rows by two columns of eight signed bytes, so each register holds a 2 by 2 square of sums. */
#include <arm_neon.h>

#include "tensor/integer/kernels.h"

enum { ROW_PAIRS = NNTC_CODE_TILE_ROWS / 2, COLUMN_PAIRS = 8, COLUMNS = 2 * COLUMN_PAIRS };

#define UNROLLED _Pragma("GCC unroll 24")

static void multiply(const nntc_cell_walk *walk, const int32_t *const *rows, int32_t *sums) {
  int32x4_t squares[ROW_PAIRS][COLUMN_PAIRS];
  UNROLLED for (int i = 0; i < ROW_PAIRS * COLUMN_PAIRS; i++) squares[i % ROW_PAIRS][i / ROW_PAIRS] = vdupq_n_s32(0);
  const int32_t *panel = walk->panel;
  for (int64_t run = 0; run < walk->runs; run++) {
    int64_t at = walk->run_starts[run];
    for (const int64_t end = at + walk->run_cells; at < end; at += 2, panel += (int64_t)2 * COLUMNS) {
      int8x16_t left[ROW_PAIRS];
      UNROLLED for (int64_t r = 0; r < ROW_PAIRS; r++) {
        left[r] = vreinterpretq_s8_s32(vcombine_s32(vld1_s32(rows[2 * r] + at), vld1_s32(rows[2 * r + 1] + at)));
      }
      UNROLLED for (int64_t c = 0; c < COLUMN_PAIRS; c++) {
        /* Zipping two of the panel's rows brings each column's eight bytes together. */
        const int32x4_t upper = vld1q_s32(panel + c / 2 * 4), lower = vld1q_s32(panel + COLUMNS + c / 2 * 4);
        const int8x16_t right = vreinterpretq_s8_s32(c % 2 ? vzip2q_s32(upper, lower) : vzip1q_s32(upper, lower));
        UNROLLED for (int r = 0; r < ROW_PAIRS; r++) squares[r][c] = vmmlaq_s32(squares[r][c], left[r], right);
      }
    }
  }
  UNROLLED for (int r = 0; r < ROW_PAIRS; r++, sums += (int64_t)2 * COLUMNS) {
    UNROLLED for (int64_t c = 0; c < COLUMN_PAIRS; c++) {
      vst1_s32(sums + 2 * c, vget_low_s32(squares[r][c]));
      vst1_s32(sums + COLUMNS + 2 * c, vget_high_s32(squares[r][c]));
    }
  }
}

const nntc_integer_tile nntc_tile_i8mm = {
    .name = "i8mm",
    .multiply = multiply,
    .columns = COLUMNS,
    .codes_per_cell = 4,
    .cells_at_once = 2,
    .kernels = &nntc_code_kernels_neon,
};

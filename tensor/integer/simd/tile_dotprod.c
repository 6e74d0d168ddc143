/* SDOT adds four products of signed bytes to each lane, and nothing saturates. */
#include <arm_neon.h>

#include "tensor/integer/kernels.h"

enum { ROWS = NNTC_CODE_TILE_ROWS, LANES = 4, VECTORS = 4, COLUMNS = LANES * VECTORS };

#define UNROLLED _Pragma("GCC unroll 24")

static void multiply(const nntc_cell_walk *walk, const int32_t *const *rows, int32_t *sums) {
  int32x4_t total[ROWS * VECTORS];
  UNROLLED for (int i = 0; i < ROWS * VECTORS; i++) total[i] = vdupq_n_s32(0);
  const int32_t *panel = walk->panel;
  for (int64_t run = 0; run < walk->runs; run++) {
    for (int64_t at = walk->run_starts[run], end = at + walk->run_cells; at < end; at++, panel += COLUMNS) {
      int8x16_t right[VECTORS];
      UNROLLED for (int64_t v = 0; v < VECTORS; v++) right[v] = vreinterpretq_s8_s32(vld1q_s32(panel + v * LANES));
      UNROLLED for (int row = 0; row < ROWS; row++) {
        const int8x16_t left = vreinterpretq_s8_s32(vld1q_dup_s32(rows[row] + at));
        UNROLLED for (int v = 0; v < VECTORS; v++) {
          total[row * VECTORS + v] = vdotq_s32(total[row * VECTORS + v], left, right[v]);
        }
      }
    }
  }
  UNROLLED for (int64_t i = 0; i < (int64_t)ROWS * VECTORS; i++) vst1q_s32(sums + i * LANES, total[i]);
}

const nntc_integer_tile nntc_tile_dotprod = {
    .name = "dotprod",
    .multiply = multiply,
    .columns = COLUMNS,
    .codes_per_cell = 4,
    .cells_at_once = 1,
    .kernels = &nntc_code_kernels_neon,
};

/* VPDPBUSD adds four products of unsigned and signed bytes to each lane, and nothing saturates. */
#include <immintrin.h>

#include "tensor/integer/kernels.h"

#ifndef VNNI_TILE
#define VNNI_TILE nntc_tile_avx512_vnni
#endif

enum { ROWS = NNTC_CODE_TILE_ROWS, LANES = 16, VECTORS = 4, COLUMNS = LANES * VECTORS };

/* Sums have the instruction's own lane type, or GCC copies each of them twice at every step. */
typedef int32_t lanes __attribute__((vector_size(LANES * sizeof(int32_t))));
typedef int32_t cells __attribute__((vector_size(LANES * sizeof(int32_t)), aligned(4), may_alias));

#define UNROLLED _Pragma("GCC unroll 24")

static void multiply(const nntc_cell_walk *walk, const int32_t *const *rows, int32_t *sums) {
  lanes total[ROWS * VECTORS];
  UNROLLED for (int i = 0; i < ROWS * VECTORS; i++) total[i] = (lanes){0};
  const cells *panel = (const cells *)walk->panel;
  for (int64_t run = 0; run < walk->runs; run++) {
    for (int64_t at = walk->run_starts[run], end = at + walk->run_cells; at < end; at++, panel += VECTORS) {
      UNROLLED for (int row = 0; row < ROWS; row++) {
        const __m512i left = (__m512i)((cells){0} + rows[row][at]);
        UNROLLED for (int v = 0; v < VECTORS; v++) {
          total[row * VECTORS + v] =
              (lanes)_mm512_dpbusd_epi32((__m512i)total[row * VECTORS + v], left, (__m512i)panel[v]);
        }
      }
    }
  }
  UNROLLED for (int i = 0; i < ROWS * VECTORS; i++)((cells *)sums)[i] = (cells)total[i];
}

const nntc_integer_tile VNNI_TILE = {
    .name = "avx512_vnni",
    .multiply = multiply,
    .columns = COLUMNS,
    .codes_per_cell = 4,
    .cells_at_once = 1,
    .left_offset = 128,
    .kernels = &nntc_code_kernels_avx2,
};

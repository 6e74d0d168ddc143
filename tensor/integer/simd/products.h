/* The tiles for codes of 16 bits, and the products of one row. */
#ifndef NNTC_TENSOR_INTEGER_SIMD_PRODUCTS_H
#define NNTC_TENSOR_INTEGER_SIMD_PRODUCTS_H

#include "tensor/integer/simd/lanes.h"

enum { ROWS = NNTC_CODE_TILE_ROWS, VECTORS = 2, COLUMNS = VECTORS * LANES };

static void multiply_pairs(const nntc_cell_walk *walk, const int32_t *const *rows, int32_t *sums) {
  pair_sums total[ROWS * VECTORS];
  UNROLLED for (int i = 0; i < ROWS * VECTORS; i++) total[i] = (pair_sums){0};
  const int32_t *panel = walk->panel;
  for (int64_t run = 0; run < walk->runs; run++) {
    int64_t at = walk->run_starts[run];
    for (const int64_t end = at + walk->run_cells; at < end; at++, panel += COLUMNS) {
      const ints right[VECTORS] = {load(panel), load(panel + LANES)};
      UNROLLED for (int i = 0; i < ROWS * VECTORS; i++) {
        add_products(&total[i], splat(rows[i / VECTORS][at]), right[i % VECTORS]);
      }
    }
  }
  UNROLLED for (int64_t i = 0; i < (int64_t)ROWS * VECTORS; i++) store(sums + i * LANES, reduce_pair_sums(total[i]));
}

static void multiply_depthwise(const nntc_cell_walk *walk, const int32_t *const *rows, int32_t *sums) {
  pair_sums total[ROWS * VECTORS];
  UNROLLED for (int i = 0; i < ROWS * VECTORS; i++) total[i] = (pair_sums){0};
  const int32_t *panel = walk->panel;
  for (int64_t run = 0; run < walk->runs; run++, panel += COLUMNS) {
    const int64_t at = walk->first_cell + walk->run_starts[run];
    const ints right[VECTORS] = {load(panel), load(panel + LANES)};
    UNROLLED for (int i = 0; i < ROWS * VECTORS; i++) {
      add_products(&total[i], load_shorts(rows[i / VECTORS] + at + i % VECTORS * LANES / 2), right[i % VECTORS]);
    }
  }
  UNROLLED for (int64_t i = 0; i < (int64_t)ROWS * VECTORS; i++) store(sums + i * LANES, reduce_pair_sums(total[i]));
}

static int32_t dot(const int16_t *x, const int8_t *weights, int64_t count) {
  const int64_t step = (int64_t)2 * LANES, whole = count / step * step;
  ints total = splat(0);
  for (int64_t i = 0; i < whole; i += step) total += pair_products(load(x + i), load_char_pairs(weights + i));
  int32_t sum = 0;
  for (int i = 0; i < LANES; i++) sum += total[i];
  for (int64_t i = 0; i < (count & (step - 1)); i++) sum += x[whole + i] * weights[whole + i];
  return sum;
}

#endif

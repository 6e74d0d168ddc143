/* ggml's Q6_K: blocks of 256 six-bit codes, with an 8-bit scale for each 16 and an fp16 scale over those. */
#include <math.h>

#include "tensor/dtypes/block_codec.h"

enum { BLOCK = 256, GROUP = 16, GROUPS = BLOCK / GROUP, ZERO = 32 };

/* Each half of the block has its own half of both arrays of bits, and goes round that until the bytes are full. */
typedef struct {
  uint8_t low_bits[BLOCK / 2], high_bits[BLOCK / 4];
  int8_t scales[GROUPS];
  uint16_t scale;
} q6_block;

static int low_byte(int i) { return i / 128 * 64 + i % 64; }
static int low_shift(int i) { return i % 128 / 64 * 4; }
static int high_byte(int i) { return i / 128 * 32 + i % 32; }
static int high_shift(int i) { return i % 128 / 32 * 2; }

static void q6_decode(void *user_data, float *restrict values, const void *restrict bytes, int64_t count) {
  for (const q6_block *block = bytes; count > 0; count -= BLOCK, values += BLOCK, block++) {
#pragma GCC unroll 1
    for (int first = 0; first < BLOCK; first += GROUP) {
      const int group = first / GROUP;
      const float scale = nntc_half_value(block->scale) * (float)block->scales[group];
      const uint8_t *low = block->low_bits + low_byte(first), *high = block->high_bits + high_byte(first);
      for (int i = 0; i < GROUP; i++) {
        const int code = (low[i] >> low_shift(first) & 0xf) | (high[i] >> high_shift(first) & 3) << 4;
        values[first + i] = scale * (float)(code - ZERO);
      }
    }
  }
}

static void read_grids(const void *bytes, nntc_grid *grids) {
  const q6_block *block = bytes;
  for (int g = 0; g < GROUPS; g++) grids[g] = (nntc_grid){nntc_half_value(block->scale) * (float)block->scales[g]};
}

/* The scale of the largest magnitude becomes -128, and each other is rounded whichever way costs less. */
static void fit(const nntc_grid_type *type, void *bytes, const float *values, const float *importance) {
  q6_block *block = bytes;
  float exact[GROUPS], extreme = 0;
  for (ptrdiff_t g = 0; g < GROUPS; g++) {
    exact[g] = nntc_fit_grid(type, values + g * GROUP, importance + g * GROUP).scale;
    if (fabsf(exact[g]) > fabsf(extreme)) extreme = exact[g];
  }
  block->scale = nntc_half_saturate(extreme / INT8_MIN);
  const float unit = nntc_half_value(block->scale);
  for (int g = 0; g < GROUPS; g++, values += GROUP, importance += GROUP) {
    const float below = nntc_nearest_code(exact[g] * nntc_inverse_scale(unit) - 0.5f, INT8_MIN, INT8_MAX - 1);
    const float down = nntc_grid_error(type, (nntc_grid){unit * below}, values, importance);
    const float up = nntc_grid_error(type, (nntc_grid){unit * (below + 1)}, values, importance);
    block->scales[g] = (int8_t)(up < down ? below + 1 : below);
  }
}

static void write_codes(void *bytes, const int8_t *codes) {
  q6_block *block = bytes;
  memset(block->low_bits, 0, sizeof block->low_bits);
  memset(block->high_bits, 0, sizeof block->high_bits);
  for (int i = 0; i < BLOCK; i++) {
    const int code = ZERO + codes[i];
    block->low_bits[low_byte(i)] |= (uint8_t)((code & 0xf) << low_shift(i));
    block->high_bits[high_byte(i)] |= (uint8_t)(code >> 4 << high_shift(i));
  }
}

static const nntc_block_codec codec = {{GROUP, -ZERO, ZERO - 1}, fit, read_grids, write_codes};

const nntc_dtype nntc_dtype_q6_k = {
    .name = "q6_k",
    .block_elements = BLOCK,
    .block_bytes = sizeof(q6_block),
    .alignment = 2,
    .decode = q6_decode,
    .encode = nntc_encode_blocks,
    .user_data = (void *)&nntc_dtype_q6_k,
    .largest = ZERO * INT8_MAX * NNTC_LARGEST_HALF,
    .codec = &codec,
};

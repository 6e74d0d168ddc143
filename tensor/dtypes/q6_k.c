/* ggml's Q6_K: blocks of 256 six-bit codes, with an 8-bit scale for each 16 and an fp16 scale over those. */
#include <math.h>

#include "tensor/dtypes/dtype.h"
#include "tensor/dtypes/half.h"

enum { BLOCK = 256, GROUP = 16, GROUPS = BLOCK / GROUP, ZERO = 32, LARGEST_CODE = 63 };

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

static int nearest(float value, float step, int low, int high) {
  return step == 0 ? 0 : (int)fminf(fmaxf(roundf(value / step), (float)low), (float)high);
}

/* A group's value of the largest magnitude becomes code 0, so its scale may be negative. */
static void q6_encode(void *user_data, void *bytes, const float *values, int64_t count) {
  for (q6_block *block = bytes; count > 0; count -= BLOCK, values += BLOCK, block++) {
    float extremes[GROUPS] = {0}, largest = 0;
    for (int i = 0; i < BLOCK; i++) {
      if (fabsf(values[i]) > fabsf(extremes[i / GROUP])) extremes[i / GROUP] = values[i];
      largest = fmaxf(largest, fabsf(values[i]));
    }
    *block = (q6_block){.scale = nntc_half_round(largest / (ZERO * INT8_MAX))};
    const float unit = nntc_half_value(block->scale);
    for (int g = 0; g < GROUPS; g++) block->scales[g] = (int8_t)nearest(extremes[g] / -ZERO, unit, INT8_MIN, INT8_MAX);
    for (int i = 0; i < BLOCK; i++) {
      const int group = i / GROUP;
      const int code = ZERO + nearest(values[i], unit * (float)block->scales[group], -ZERO, LARGEST_CODE - ZERO);
      block->low_bits[low_byte(i)] |= (uint8_t)((code & 0xf) << low_shift(i));
      block->high_bits[high_byte(i)] |= (uint8_t)(code >> 4 << high_shift(i));
    }
  }
}

const nntc_dtype nntc_dtype_q6_k = {
    .name = "q6_k",
    .block_elements = BLOCK,
    .block_bytes = sizeof(q6_block),
    .alignment = 2,
    .decode = q6_decode,
    .encode = q6_encode,
    .largest = ZERO * INT8_MAX * NNTC_LARGEST_HALF,
};

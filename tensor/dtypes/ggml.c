/* ggml's blocks of 32 values behind an fp16 scale, encoded to the same bytes as its reference encoders. */
#include <math.h>

#include "tensor/dtypes/dtype.h"
#include "tensor/dtypes/half.h"

enum { BLOCK = 32, HALF_BLOCK = BLOCK / 2 };

typedef struct {
  uint16_t scale;
  int8_t codes[BLOCK];
} q8_block;

typedef struct {
  uint16_t scale;
  uint8_t pairs[HALF_BLOCK]; /* Value i in the low half, and value i + 16 in the high. */
} q4_block;

/* A scale too small to invert is zero in fp16 anyway. */
static float inverse_of(float scale) { return isfinite(1 / scale) ? 1 / scale : 0; }

static void q8_encode(void *user_data, void *bytes, const float *values, int64_t count) {
  for (q8_block *block = bytes; count > 0; count -= BLOCK, values += BLOCK, block++) {
    const float scale = nntc_largest_magnitude(values, BLOCK) / INT8_MAX, inverse = inverse_of(scale);
    int8_t codes[BLOCK];
    for (int i = 0; i < BLOCK; i++) {
      const float x = values[i] * inverse;
      codes[i] = (int8_t)(int32_t)(x + copysignf(0x1.fffffep-2f, x)); /* Ties away from zero. */
    }
    block->scale = nntc_half_round(scale);
    memcpy(block->codes, codes, sizeof codes);
  }
}

static void q8_decode(void *user_data, float *restrict values, const void *restrict bytes, int64_t count) {
  for (const q8_block *block = bytes; count > 0; count -= BLOCK, values += BLOCK, block++) {
    const float scale = nntc_half_value(block->scale);
    for (int i = 0; i < BLOCK; i++) values[i] = (float)block->codes[i] * scale;
  }
}

/* The first value of the largest magnitude becomes code 0, so the scale may be negative. */
static void q4_encode(void *user_data, void *bytes, const float *values, int64_t count) {
  for (q4_block *block = bytes; count > 0; count -= BLOCK, values += BLOCK, block++) {
    const float largest = nntc_largest_magnitude(values, BLOCK);
    int extreme = 0;
    while (extreme + 1 < BLOCK && fabsf(values[extreme]) != largest) extreme++;
    const float scale = (largest > 0 ? values[extreme] : 0) / -8, inverse = inverse_of(scale);
    uint8_t codes[BLOCK];
    for (int i = 0; i < BLOCK; i++) {
      const int32_t code = (int32_t)(values[i] * inverse + 8.5f);
      codes[i] = (uint8_t)(code < 15 ? code : 15);
    }
    block->scale = nntc_half_round(scale);
    for (int i = 0; i < HALF_BLOCK; i++) block->pairs[i] = (uint8_t)(codes[i] | codes[i + HALF_BLOCK] << 4);
  }
}

static void q4_decode(void *user_data, float *restrict values, const void *restrict bytes, int64_t count) {
  for (const q4_block *block = bytes; count > 0; count -= BLOCK, values += BLOCK, block++) {
    const float scale = nntc_half_value(block->scale);
    int8_t codes[BLOCK];
    for (int i = 0; i < HALF_BLOCK; i++) {
      codes[i] = (int8_t)((block->pairs[i] & 0xf) - 8);
      codes[i + HALF_BLOCK] = (int8_t)((block->pairs[i] >> 4) - 8);
    }
    for (int i = 0; i < BLOCK; i++) values[i] = (float)codes[i] * scale;
  }
}

const nntc_dtype nntc_dtype_q8_0 = {
    .name = "q8_0",
    .block_elements = BLOCK,
    .block_bytes = sizeof(q8_block),
    .alignment = 2,
    .decode = q8_decode,
    .encode = q8_encode,
    .largest = INT8_MAX * NNTC_LARGEST_HALF,
};

const nntc_dtype nntc_dtype_q4_0 = {
    .name = "q4_0",
    .block_elements = BLOCK,
    .block_bytes = sizeof(q4_block),
    .alignment = 2,
    .decode = q4_decode,
    .encode = q4_encode,
    .largest = 8 * NNTC_LARGEST_HALF,
};

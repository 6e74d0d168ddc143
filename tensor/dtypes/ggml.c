/* ggml's blocks of 32 values behind an fp16 scale, and in Q4_1 and Q5_1 an fp16 offset. Q8_0 and Q4_0 are encoded
 * to the same bytes as by its reference encoders; the others search for their scales. */
#include <math.h>

#include "tensor/dtypes/block_codec.h"

enum { BLOCK = 32, HALF_BLOCK = BLOCK / 2 };

typedef struct {
  uint16_t scale;
  int8_t codes[BLOCK];
} q8_block;

typedef struct {
  uint16_t scale;
  uint8_t pairs[HALF_BLOCK]; /* Value i in the low half, and value i + 16 in the high. */
} q4_block;

typedef struct {
  uint16_t scale, offset;
  uint8_t pairs[HALF_BLOCK];
} q4_1_block;

typedef struct {
  uint16_t scale;
  uint8_t high_bits[BLOCK / 8], pairs[HALF_BLOCK];
} q5_block;

typedef struct {
  uint16_t scale, offset;
  uint8_t high_bits[BLOCK / 8], pairs[HALF_BLOCK];
} q5_1_block;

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

static void read_scale(const void *block, nntc_grid *grid) {
  *grid = (nntc_grid){nntc_half_value(*(const uint16_t *)block)};
}

static void read_scale_and_offset(const void *block, nntc_grid *grid) {
  const uint16_t *halves = block;
  *grid = (nntc_grid){nntc_half_value(halves[0]), nntc_half_value(halves[1])};
}

static void fit(const nntc_grid_type *type, void *block, const float *values, const float *importance) {
  const nntc_grid grid = nntc_fit_grid(type, values, importance);
  uint16_t *halves = block;
  halves[0] = nntc_half_saturate(grid.scale);
  if (type->offset != NNTC_NO_OFFSET) halves[1] = nntc_half_saturate(grid.offset);
}

/* Stores each code plus `zero`. The high bits are null for codes of 4 bits. */
static void write_bits(uint8_t *pairs, uint8_t *high_bits, const int8_t *codes, int zero) {
  uint32_t high = 0;
  for (int i = 0; i < HALF_BLOCK; i++) {
    const uint32_t first = (uint32_t)(codes[i] + zero), second = (uint32_t)(codes[i + HALF_BLOCK] + zero);
    pairs[i] = (uint8_t)((first & 0xf) | second << 4);
    high |= first >> 4 << i | second >> 4 << (i + HALF_BLOCK);
  }
  if (high_bits) memcpy(high_bits, &high, sizeof high);
}

static void q8_write_codes(void *block, const int8_t *codes) { memcpy(((q8_block *)block)->codes, codes, BLOCK); }
static void q4_write_codes(void *block, const int8_t *codes) { write_bits(((q4_block *)block)->pairs, NULL, codes, 8); }

static void q4_1_write_codes(void *block, const int8_t *codes) {
  write_bits(((q4_1_block *)block)->pairs, NULL, codes, 0);
}

static void q5_write_codes(void *block, const int8_t *codes) {
  write_bits(((q5_block *)block)->pairs, ((q5_block *)block)->high_bits, codes, 16);
}

static void q5_1_write_codes(void *block, const int8_t *codes) {
  write_bits(((q5_1_block *)block)->pairs, ((q5_1_block *)block)->high_bits, codes, 0);
}

/* Masks take the place of shifts by each lane's own amount, which not every instruction set has. */
static void decode_bits(float *restrict values, const uint8_t *restrict pairs, const uint8_t *high_bits, int zero,
                        nntc_grid grid) {
  static const uint16_t masks[HALF_BLOCK] = {1,   2,   4,    8,    16,   32,   64,    128,
                                             256, 512, 1024, 2048, 4096, 8192, 16384, 32768};
  uint16_t high[2] = {0};
  int16_t codes[BLOCK];
  if (high_bits) memcpy(high, high_bits, sizeof high);
  for (int i = 0; i < HALF_BLOCK; i++) {
    codes[i] = (int16_t)((pairs[i] & 0xf) + (high[0] & masks[i] ? 16 : 0) - zero);
    codes[i + HALF_BLOCK] = (int16_t)((pairs[i] >> 4) + (high[1] & masks[i] ? 16 : 0) - zero);
  }
  for (int i = 0; i < BLOCK; i++) values[i] = (float)codes[i] * grid.scale + grid.offset;
}

static void q4_1_decode(void *user_data, float *values, const void *bytes, int64_t count) {
  for (const q4_1_block *block = bytes; count > 0; count -= BLOCK, values += BLOCK, block++) {
    nntc_grid grid;
    read_scale_and_offset(block, &grid);
    decode_bits(values, block->pairs, NULL, 0, grid);
  }
}

static void q5_decode(void *user_data, float *values, const void *bytes, int64_t count) {
  for (const q5_block *block = bytes; count > 0; count -= BLOCK, values += BLOCK, block++) {
    decode_bits(values, block->pairs, block->high_bits, 16, (nntc_grid){nntc_half_value(block->scale)});
  }
}

static void q5_1_decode(void *user_data, float *values, const void *bytes, int64_t count) {
  for (const q5_1_block *block = bytes; count > 0; count -= BLOCK, values += BLOCK, block++) {
    nntc_grid grid;
    read_scale_and_offset(block, &grid);
    decode_bits(values, block->pairs, block->high_bits, 0, grid);
  }
}

static const nntc_block_codec q8_codec = {{BLOCK, -INT8_MAX, INT8_MAX}, fit, read_scale, q8_write_codes};
static const nntc_block_codec q4_codec = {{BLOCK, -8, 7}, fit, read_scale, q4_write_codes};
static const nntc_block_codec q5_codec = {{BLOCK, -16, 15}, fit, read_scale, q5_write_codes};
static const nntc_block_codec q4_1_codec = {
    {BLOCK, 0, 15, NNTC_ANY_OFFSET}, fit, read_scale_and_offset, q4_1_write_codes};
static const nntc_block_codec q5_1_codec = {
    {BLOCK, 0, 31, NNTC_ANY_OFFSET}, fit, read_scale_and_offset, q5_1_write_codes};

const nntc_dtype nntc_dtype_q8_0 = {
    .name = "q8_0",
    .block_elements = BLOCK,
    .block_bytes = sizeof(q8_block),
    .alignment = 2,
    .decode = q8_decode,
    .encode = q8_encode,
    .largest = INT8_MAX * NNTC_LARGEST_HALF,
    .codec = &q8_codec,
};

const nntc_dtype nntc_dtype_q4_0 = {
    .name = "q4_0",
    .block_elements = BLOCK,
    .block_bytes = sizeof(q4_block),
    .alignment = 2,
    .decode = q4_decode,
    .encode = q4_encode,
    .largest = 8 * NNTC_LARGEST_HALF,
    .codec = &q4_codec,
};

const nntc_dtype nntc_dtype_q4_1 = {
    .name = "q4_1",
    .block_elements = BLOCK,
    .block_bytes = sizeof(q4_1_block),
    .alignment = 2,
    .decode = q4_1_decode,
    .encode = nntc_encode_blocks,
    .user_data = (void *)&nntc_dtype_q4_1,
    .largest = NNTC_LARGEST_HALF,
    .codec = &q4_1_codec,
};

const nntc_dtype nntc_dtype_q5_0 = {
    .name = "q5_0",
    .block_elements = BLOCK,
    .block_bytes = sizeof(q5_block),
    .alignment = 2,
    .decode = q5_decode,
    .encode = nntc_encode_blocks,
    .user_data = (void *)&nntc_dtype_q5_0,
    .largest = 16 * NNTC_LARGEST_HALF,
    .codec = &q5_codec,
};

const nntc_dtype nntc_dtype_q5_1 = {
    .name = "q5_1",
    .block_elements = BLOCK,
    .block_bytes = sizeof(q5_1_block),
    .alignment = 2,
    .decode = q5_1_decode,
    .encode = nntc_encode_blocks,
    .user_data = (void *)&nntc_dtype_q5_1,
    .largest = NNTC_LARGEST_HALF,
    .codec = &q5_1_codec,
};

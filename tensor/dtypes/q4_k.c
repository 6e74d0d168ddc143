/* ggml's Q4_K and Q5_K: blocks of 256 codes, with a 6-bit scale and minimum for each 32, and an fp16 unit for each of
 * those two kinds. */
#include "tensor/dtypes/block_codec.h"

enum { BLOCK = 256, GROUP = 32, GROUPS = BLOCK / GROUP, LARGEST_MULTIPLE = 63 };

/* The first four scales and minima have the low 6 bits of a byte each. The others have their low 4 bits in the last
 * four bytes, and their high 2 bits on top of the first. */
typedef struct {
  uint16_t scale_unit, minimum_unit;
  uint8_t scales[4], minima[4], rest[4];
} block_header;

/* Each pair of groups shares 32 bytes, with the first in their low halves. */
typedef struct {
  block_header header;
  uint8_t low_bits[BLOCK / 2];
} q4_block;

typedef struct {
  block_header header;
  uint8_t high_bits[GROUP]; /* Bit g of byte i belongs to value i of group g. */
  uint8_t low_bits[BLOCK / 2];
} q5_block;

static nntc_grid grid_of(const block_header *header, int scale, int minimum) {
  return (nntc_grid){nntc_half_value(header->scale_unit) * (float)scale,
                     -(nntc_half_value(header->minimum_unit) * (float)minimum)};
}

static void read_grids(const void *block, nntc_grid *grids) {
  const block_header *h = block;
  for (int g = 0; g < GROUPS / 2; g++) {
    grids[g] = grid_of(h, h->scales[g] & 63, h->minima[g] & 63);
    grids[g + 4] = grid_of(h, (h->rest[g] & 0xf) | h->scales[g] >> 6 << 4, h->rest[g] >> 4 | h->minima[g] >> 6 << 4);
  }
}

/* A group's multiples of the two units. */
typedef struct {
  int scale, minimum;
} multiples;

static int multiple_below(float value, uint16_t unit) {
  return (int)nntc_nearest_code(value * nntc_inverse_scale(nntc_half_value(unit)) - 0.5f, 0, LARGEST_MULTIPLE - 1);
}

/* Tries both ways of rounding the scale and the minimum. */
static multiples round_grid(const nntc_grid_type *type, const block_header *header, nntc_grid exact,
                            const float *values, const float *importance) {
  const multiples below = {multiple_below(exact.scale, header->scale_unit),
                           multiple_below(-exact.offset, header->minimum_unit)};
  multiples best = below;
  float least = 0;
  for (int k = 0; k < 4; k++) {
    const multiples tried = {below.scale + k / 2, below.minimum + k % 2};
    const float error = nntc_grid_error(type, grid_of(header, tried.scale, tried.minimum), values, importance);
    if (k && error >= least) continue;
    best = tried;
    least = error;
  }
  return best;
}

static void fit(const nntc_grid_type *type, void *block, const float *values, const float *importance) {
  nntc_grid exact[GROUPS];
  float scale = 0, minimum = 0;
  for (ptrdiff_t g = 0; g < GROUPS; g++) {
    exact[g] = nntc_fit_grid(type, values + g * GROUP, importance + g * GROUP);
    scale = exact[g].scale > scale ? exact[g].scale : scale;
    minimum = -exact[g].offset > minimum ? -exact[g].offset : minimum;
  }
  block_header *h = block;
  *h = (block_header){nntc_half_saturate(scale / LARGEST_MULTIPLE), nntc_half_saturate(minimum / LARGEST_MULTIPLE)};
  for (ptrdiff_t g = 0; g < GROUPS; g++) {
    const multiples m = round_grid(type, h, exact[g], values + g * GROUP, importance + g * GROUP);
    h->scales[g % 4] |= (uint8_t)(g < 4 ? m.scale : m.scale >> 4 << 6);
    h->minima[g % 4] |= (uint8_t)(g < 4 ? m.minimum : m.minimum >> 4 << 6);
    if (g >= 4) h->rest[g % 4] = (uint8_t)((m.scale & 0xf) | (m.minimum & 0xf) << 4);
  }
}

static void write_low_bits(uint8_t *restrict bytes, const int8_t *restrict codes) {
  for (int pair = 0; pair < GROUPS / 2; pair++, bytes += GROUP, codes += 2 * (ptrdiff_t)GROUP) {
    for (int i = 0; i < GROUP; i++) bytes[i] = (uint8_t)((codes[i] & 0xf) | (codes[i + GROUP] & 0xf) << 4);
  }
}

static void q4_write_codes(void *block, const int8_t *codes) { write_low_bits(((q4_block *)block)->low_bits, codes); }

static void q5_write_codes(void *bytes, const int8_t *codes) {
  q5_block *block = bytes;
  write_low_bits(block->low_bits, codes);
  memset(block->high_bits, 0, sizeof block->high_bits);
  for (int i = 0; i < BLOCK; i++) block->high_bits[i % GROUP] |= (uint8_t)(codes[i] >> 4 << (i / GROUP));
}

static void decode_block(float *restrict values, const block_header *header, const uint8_t *restrict low_bits,
                         const uint8_t *restrict high_bits) {
  nntc_grid grids[GROUPS];
  read_grids(header, grids);
#pragma GCC unroll 1
  for (ptrdiff_t g = 0; g < GROUPS; g++, values += GROUP) {
    const uint8_t *low = low_bits + g / 2 * GROUP, bit = (uint8_t)(1 << g);
    const int shift = g % 2 ? 4 : 0;
    for (int i = 0; i < GROUP; i++) {
      const uint8_t code = (uint8_t)((low[i] >> shift & 0xf) | (high_bits[i] & bit ? 16 : 0));
      values[i] = grids[g].scale * (float)code + grids[g].offset;
    }
  }
}

static void q4_decode(void *user_data, float *values, const void *bytes, int64_t count) {
  static const uint8_t no_high_bits[GROUP] = {0};
  for (const q4_block *block = bytes; count > 0; count -= BLOCK, values += BLOCK, block++) {
    decode_block(values, &block->header, block->low_bits, no_high_bits);
  }
}

static void q5_decode(void *user_data, float *values, const void *bytes, int64_t count) {
  for (const q5_block *block = bytes; count > 0; count -= BLOCK, values += BLOCK, block++) {
    decode_block(values, &block->header, block->low_bits, block->high_bits);
  }
}

static const nntc_block_codec q4_codec = {{GROUP, 0, 15, NNTC_NEGATIVE_OFFSET}, fit, read_grids, q4_write_codes};
static const nntc_block_codec q5_codec = {{GROUP, 0, 31, NNTC_NEGATIVE_OFFSET}, fit, read_grids, q5_write_codes};

const nntc_dtype nntc_dtype_q4_k = {
    .name = "q4_k",
    .block_elements = BLOCK,
    .block_bytes = sizeof(q4_block),
    .alignment = 2,
    .decode = q4_decode,
    .encode = nntc_encode_blocks,
    .user_data = (void *)&nntc_dtype_q4_k,
    .largest = LARGEST_MULTIPLE * NNTC_LARGEST_HALF,
    .codec = &q4_codec,
    .fallback = &nntc_dtype_q4_0,
};

const nntc_dtype nntc_dtype_q5_k = {
    .name = "q5_k",
    .block_elements = BLOCK,
    .block_bytes = sizeof(q5_block),
    .alignment = 2,
    .decode = q5_decode,
    .encode = nntc_encode_blocks,
    .user_data = (void *)&nntc_dtype_q5_k,
    .largest = LARGEST_MULTIPLE * NNTC_LARGEST_HALF,
    .codec = &q5_codec,
    .fallback = &nntc_dtype_q5_0,
};

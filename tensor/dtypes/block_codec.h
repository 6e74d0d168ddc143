/* The steps of encoding one of ggml's blocks: fitting its scales, and then storing its codes. Between the two a caller
 * may round as it likes, as calibrated quantization does. */
#ifndef NNTC_TENSOR_DTYPES_BLOCK_CODEC_H
#define NNTC_TENSOR_DTYPES_BLOCK_CODEC_H

#include "tensor/dtypes/dtype.h"
#include "tensor/dtypes/half.h"

enum { NNTC_MAX_BLOCK_GROUPS = 16, NNTC_MAX_GRID_GROUP = 32 };

/* The values that a group can take: scale * code + offset. */
typedef struct {
  float scale, offset;
} nntc_grid;

typedef enum { NNTC_NO_OFFSET, NNTC_NEGATIVE_OFFSET, NNTC_ANY_OFFSET } nntc_offset_kind;

typedef struct {
  int group_size, min_code, max_code; /* With an offset, codes start from 0. */
  nntc_offset_kind offset;
} nntc_grid_type;

struct nntc_block_codec {
  nntc_grid_type grid;
  /* Stores the scales that make the squared error small. Each value's is weighted by its positive importance. */
  void (*fit)(const nntc_grid_type *type, void *block, const float *values, const float *importance);
  void (*read_grids)(const void *block, nntc_grid *grids);
  void (*write_codes)(void *block, const int8_t *codes);
};

/* Searches for the grid of one group that has the least weighted squared error. */
nntc_grid nntc_fit_grid(const nntc_grid_type *type, const float *values, const float *importance);

/* Returns the weighted squared error of rounding one group to the grid. */
float nntc_grid_error(const nntc_grid_type *type, nntc_grid grid, const float *values, const float *importance);

/* The encoder of a dtype that has a codec, and itself as its user data. It rounds to the nearest code. */
void nntc_encode_blocks(void *dtype, void *bytes, const float *values, int64_t count);

/* A scale too small to invert is zero in fp16 anyway. */
static inline float nntc_inverse_scale(float scale) { return scale > 0x1p-100f || scale < -0x1p-100f ? 1 / scale : 0; }

/* Rounds to an integer, with ties to even, and clamps it. It has no branch, so loops over it vectorize. */
static inline float nntc_nearest_code(float x, float low, float high) {
  x = nntc_bits_float(nntc_select_bits(x > low, nntc_float_bits(x), nntc_float_bits(low)));
  x = nntc_bits_float(nntc_select_bits(x < high, nntc_float_bits(x), nntc_float_bits(high)));
  return (x + 0x1.8p23f) - 0x1.8p23f;
}

/* Rounds to the nearest finite fp16. */
static inline uint16_t nntc_half_saturate(float x) {
  return nntc_half_round(x > NNTC_LARGEST_HALF ? NNTC_LARGEST_HALF : x < -NNTC_LARGEST_HALF ? -NNTC_LARGEST_HALF : x);
}

#endif

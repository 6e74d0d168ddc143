/* root8 holds 128 values in signed bytes behind a scale: value = scale * (code / 127)^4. That spans eight powers of
 * ten. The scale is a power of two, so that it seldom changes and the codes stay on their grid. Only 0 becomes code 0:
 * a second moment of zero would blow the step up. */
#include "tensor/dtypes/moments.h"

#include <math.h>

#include "tensor/dtypes/half.h"

enum { BLOCK = NNTC_MOMENT_BLOCK };

typedef struct {
  float scale;
  int8_t codes[BLOCK];
} root_block;

/* Evenly spread over the 32 bits, for any key. */
static uint32_t draw(uint32_t key, uint32_t index) { return key + index * UINT32_C(0x9e3779b9); }

static void encode_block(root_block *block, const float *values, uint32_t key, float noise) {
  const float largest = nntc_largest_magnitude(values, BLOCK);
  const uint32_t exponent = (nntc_float_bits(largest) >> 23) + 1;
  const float scale = nntc_bits_float((exponent < 253 ? exponent : 253) << 23), inverse = 1 / scale;
  int8_t codes[BLOCK];
  for (uint32_t i = 0; i < BLOCK; i++) {
    const float exact = INT8_MAX * sqrtf(sqrtf(fabsf(values[i]) * inverse));
    const float moved = exact + 0.5f + noise * (float)(int32_t)draw(key, i) * 0x1p-32f;
    int32_t code = (int32_t)(moved < INT8_MAX ? moved : INT8_MAX);
    code += (code == 0) & (values[i] != 0);
    codes[i] = (int8_t)(values[i] < 0 ? -code : code);
  }
  block->scale = isfinite(largest) ? scale : NAN;
  memcpy(block->codes, codes, sizeof codes);
}

static void root_encode(void *user_data, void *bytes, const float *values, int64_t count) {
  for (root_block *block = bytes; count > 0; count -= BLOCK, values += BLOCK) encode_block(block++, values, 0, 0);
}

static void root_decode(void *user_data, float *restrict values, const void *restrict bytes, int64_t count) {
  for (const root_block *block = bytes; count > 0; count -= BLOCK, values += BLOCK, block++) {
    for (int i = 0; i < BLOCK; i++) {
      const float root = (float)block->codes[i] * (1.f / INT8_MAX);
      values[i] = block->scale * (root * root) * (root * fabsf(root));
    }
  }
}

const nntc_dtype nntc_dtype_root8 = {
    .name = "root8",
    .block_elements = BLOCK,
    .block_bytes = sizeof(root_block),
    .alignment = 4,
    .decode = root_decode,
    .encode = root_encode,
    .largest = 0x1p126f,
};

void nntc_encode_moments(const nntc_dtype *dtype, void *bytes, float values[BLOCK], int64_t count, uint64_t key) {
  if (dtype == &nntc_dtype_root8) {
    encode_block(bytes, values, (uint32_t)key, 0.999f);
    return;
  }
  for (uint32_t i = 0; i < BLOCK; i++) {
    const uint32_t moved = nntc_float_bits(values[i]) + (isfinite(values[i]) ? draw((uint32_t)key, i) >> 16 : 0);
    values[i] = nntc_bits_float(moved & UINT32_C(0xffff0000));
  }
  dtype->encode(NULL, bytes, values, count);
}

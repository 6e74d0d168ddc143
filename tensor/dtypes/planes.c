/* Binary codes. A block of 8 elements has one byte for each plane, whose bit i is set where element i takes that
 * plane's scale with a plus sign. Bit p of a code is its sign in plane p. */
#include "tensor/quant/quantizer.h"

enum { BLOCK = 8, CHUNK_BLOCKS = 64, CHUNK = BLOCK * CHUNK_BLOCKS };

static const uint64_t LOWEST_BITS = UINT64_C(0x0101010101010101);

/* These convert between the bits of a byte and the lowest bits of eight bytes. */
static uint64_t spread_bits(uint8_t bits) {
  return (((bits * LOWEST_BITS) & UINT64_C(0x8040201008040201)) + 0x7f * LOWEST_BITS) >> 7 & LOWEST_BITS;
}

static uint8_t gather_bits(uint64_t bytes) {
  return (uint8_t)((bytes & LOWEST_BITS) * UINT64_C(0x0102040810204080) >> 56);
}

static void decode(void *user_data, float *codes, const void *bytes, int64_t count) {
  const int planes = *(const int *)user_data;
  const uint8_t *from = bytes;
  for (int64_t done = 0; done < count; done += CHUNK) {
    const int64_t chunk = nntc_min(count - done, CHUNK);
    uint64_t blocks[CHUNK_BLOCKS];
    for (int64_t i = 0; i < chunk / BLOCK; i++) {
      blocks[i] = 0;
      for (int plane = 0; plane < planes; plane++) blocks[i] |= spread_bits(*from++) << plane;
    }
    nntc_default_kernels()->widen(codes + done, blocks, 1, false, chunk);
  }
}

static void encode(void *user_data, void *bytes, const float *codes, int64_t count) {
  const int planes = *(const int *)user_data;
  uint8_t *to = bytes;
  for (int64_t done = 0; done < count; done += CHUNK) {
    const int64_t chunk = nntc_min(count - done, CHUNK);
    uint64_t blocks[CHUNK_BLOCKS];
    nntc_default_kernels()->narrow(blocks, 1, codes + done, chunk);
    for (int64_t i = 0; i < chunk / BLOCK; i++) {
      for (int plane = 0; plane < planes; plane++) *to++ = gather_bits(blocks[i] >> plane);
    }
  }
}

#define PLANES(count)                                                                                  \
  .block_elements = BLOCK, .block_bytes = (count), .alignment = 1, .decode = decode, .encode = encode, \
  .user_data = (void *)&(const int){(count)}, .quantizer = &nntc_quantizer_binary_code,                \
  .max_code = (1 << (count)) - 1, .scales_per_group = (count)

const nntc_dtype nntc_dtype_bcq1 = {.name = "bcq1", PLANES(1)};
const nntc_dtype nntc_dtype_bcq2 = {.name = "bcq2", PLANES(2)};
const nntc_dtype nntc_dtype_bcq3 = {.name = "bcq3", PLANES(3)};
const nntc_dtype nntc_dtype_bcq4 = {.name = "bcq4", PLANES(4)};

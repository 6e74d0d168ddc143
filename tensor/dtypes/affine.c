/* The integers that the affine quantizer uses. Of two 4-bit codes, the first takes the low half of their byte. */
#include "tensor/quant/quantizer.h"

enum { CHUNK = 512 };

static void decode_i16(void *user_data, float *codes, const void *bytes, int64_t count) {
  nntc_default_kernels()->widen(codes, bytes, 2, true, count);
}

static void decode_u16(void *user_data, float *codes, const void *bytes, int64_t count) {
  nntc_default_kernels()->widen(codes, bytes, 2, false, count);
}

static void decode_i8(void *user_data, float *codes, const void *bytes, int64_t count) {
  nntc_default_kernels()->widen(codes, bytes, 1, true, count);
}

static void decode_u8(void *user_data, float *codes, const void *bytes, int64_t count) {
  nntc_default_kernels()->widen(codes, bytes, 1, false, count);
}

static void encode_16(void *user_data, void *bytes, const float *codes, int64_t count) {
  nntc_default_kernels()->narrow(bytes, 2, codes, count);
}

static void encode_8(void *user_data, void *bytes, const float *codes, int64_t count) {
  nntc_default_kernels()->narrow(bytes, 1, codes, count);
}

static void decode_nibbles(int sign, float *codes, const uint8_t *pairs, int64_t count) {
  int8_t spread[CHUNK];
  for (int64_t done = 0; done < count; done += CHUNK, pairs += CHUNK / 2) {
    const int64_t chunk = nntc_min(count - done, CHUNK);
    for (int64_t i = 0; i < chunk / 2; i++) {
      spread[2 * i] = (int8_t)(((pairs[i] & 0xf) ^ sign) - sign);
      spread[2 * i + 1] = (int8_t)(((pairs[i] >> 4) ^ sign) - sign);
    }
    decode_i8(NULL, codes + done, spread, chunk);
  }
}

static void decode_i4(void *user_data, float *codes, const void *bytes, int64_t count) {
  decode_nibbles(8, codes, bytes, count);
}
static void decode_u4(void *user_data, float *codes, const void *bytes, int64_t count) {
  decode_nibbles(0, codes, bytes, count);
}

static void encode_4(void *user_data, void *bytes, const float *codes, int64_t count) {
  uint8_t spread[CHUNK], *pairs = bytes;
  for (int64_t done = 0; done < count; done += CHUNK, pairs += CHUNK / 2) {
    const int64_t chunk = nntc_min(count - done, CHUNK);
    encode_8(NULL, spread, codes + done, chunk);
    for (int64_t i = 0; i < chunk / 2; i++) pairs[i] = (uint8_t)((spread[2 * i] & 0xf) | spread[2 * i + 1] << 4);
  }
}

#define AFFINE(low, high, floor)                                                                     \
  .quantizer = &nntc_quantizer_affine, .min_code = (low), .max_code = (high), .scales_per_group = 1, \
  .smallest_scale = (floor), .largest = NNTC_LARGEST_AFFINE

const nntc_dtype nntc_dtype_qint16 = {
    .name = "qint16",
    .file_tag = "I16",
    .kind = 'i',
    NNTC_SCALARS(2),
    .decode = decode_i16,
    .encode = encode_16,
    AFFINE(INT16_MIN, INT16_MAX, NNTC_SMALLEST_SCALE),
};

const nntc_dtype nntc_dtype_qint8 = {
    .name = "qint8",
    .file_tag = "I8",
    .kind = 'i',
    NNTC_SCALARS(1),
    .decode = decode_i8,
    .encode = encode_8,
    AFFINE(INT8_MIN, INT8_MAX, NNTC_SMALLEST_SCALE),
};

const nntc_dtype nntc_dtype_qint4 = {
    .name = "qint4",
    .block_elements = 2,
    .block_bytes = 1,
    .alignment = 1,
    .decode = decode_i4,
    .encode = encode_4,
    AFFINE(-8, 7, NNTC_SMALLEST_SCALE),
};

const nntc_dtype nntc_dtype_uint16 = {
    .name = "uint16",
    .file_tag = "U16",
    .kind = 'u',
    NNTC_SCALARS(2),
    .decode = decode_u16,
    .encode = encode_16,
    AFFINE(0, UINT16_MAX, NNTC_SMALLEST_SCALE),
};

/* The higher floor is that of Samsung's ONE compiler, whose uint8 parameters these match. */
const nntc_dtype nntc_dtype_uint8 = {
    .name = "uint8",
    .file_tag = "U8",
    .kind = 'u',
    NNTC_SCALARS(1),
    .decode = decode_u8,
    .encode = encode_8,
    AFFINE(0, UINT8_MAX, 1e-5f),
};

const nntc_dtype nntc_dtype_uint4 = {
    .name = "uint4",
    .block_elements = 2,
    .block_bytes = 1,
    .alignment = 1,
    .decode = decode_u4,
    .encode = encode_4,
    AFFINE(0, 15, NNTC_SMALLEST_SCALE),
};

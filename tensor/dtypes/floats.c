#include <string.h>

#include "tensor/dtypes/dtype.h"

static float from_bits(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static float fp16_value(uint16_t half) {
  const uint32_t exponent = (half >> 10) & 0x1f, fraction = half & 0x3ff;
  const uint32_t wide_exponent = exponent == 0x1f ? 0xff : exponent + 127 - 15;
  const float magnitude = exponent ? from_bits(wide_exponent << 23 | fraction << 13) : (float)fraction * 0x1p-24f;
  return half >> 15 ? -magnitude : magnitude;
}

static void fp64_decode(float *values, const void *source, int64_t count) {
  for (int64_t i = 0; i < count; i++) values[i] = (float)((const double *)source)[i];
}

static void fp32_decode(float *values, const void *source, int64_t count) {
  memcpy(values, source, (size_t)count * sizeof *values);
}

static void fp16_decode(float *values, const void *source, int64_t count) {
  for (int64_t i = 0; i < count; i++) values[i] = fp16_value(((const uint16_t *)source)[i]);
}

static void bf16_decode(float *values, const void *source, int64_t count) {
  for (int64_t i = 0; i < count; i++) values[i] = from_bits((uint32_t)((const uint16_t *)source)[i] << 16);
}

const nntc_dtype nntc_dtype_fp64 = {.name = "fp64", .file_tag = "F64", .kind = 'f', .bytes = 8, .decode = fp64_decode};
const nntc_dtype nntc_dtype_fp32 = {.name = "fp32", .file_tag = "F32", .kind = 'f', .bytes = 4, .decode = fp32_decode};
const nntc_dtype nntc_dtype_fp16 = {.name = "fp16", .file_tag = "F16", .kind = 'f', .bytes = 2, .decode = fp16_decode};
const nntc_dtype nntc_dtype_bf16 = {.name = "bf16", .file_tag = "BF16", .kind = 'f', .bytes = 2, .decode = bf16_decode};

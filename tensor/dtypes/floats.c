#include "tensor/dtypes/dtype.h"
#include "tensor/dtypes/half.h"

static void fp64_decode(void *user_data, float *values, const void *bytes, int64_t count) {
  for (int64_t i = 0; i < count; i++) values[i] = (float)((const double *)bytes)[i];
}

const nntc_dtype nntc_dtype_fp64 = {
    .name = "fp64", .file_tag = "F64", .kind = 'f', NNTC_SCALARS(8), .decode = fp64_decode};

static void fp32_decode(void *user_data, float *values, const void *bytes, int64_t count) {
  memcpy(values, bytes, (size_t)count * sizeof *values);
}

static void fp32_encode(void *user_data, void *bytes, const float *values, int64_t count) {
  memcpy(bytes, values, (size_t)count * sizeof *values);
}

const nntc_dtype nntc_dtype_fp32 = {
    .name = "fp32", .file_tag = "F32", .kind = 'f', NNTC_SCALARS(4), .decode = fp32_decode, .encode = fp32_encode};

static void fp16_decode(void *user_data, float *values, const void *bytes, int64_t count) {
  for (int64_t i = 0; i < count; i++) values[i] = nntc_half_value(((const uint16_t *)bytes)[i]);
}

static void fp16_encode(void *user_data, void *bytes, const float *values, int64_t count) {
  for (int64_t i = 0; i < count; i++) ((uint16_t *)bytes)[i] = nntc_half_round(values[i]);
}

const nntc_dtype nntc_dtype_fp16 = {
    .name = "fp16",
    .file_tag = "F16",
    .kind = 'f',
    NNTC_SCALARS(2),
    .decode = fp16_decode,
    .encode = fp16_encode,
    .largest = NNTC_LARGEST_HALF,
};

static void bf16_decode(void *user_data, float *values, const void *bytes, int64_t count) {
  for (int64_t i = 0; i < count; i++) values[i] = nntc_bits_float((uint32_t)((const uint16_t *)bytes)[i] << 16);
}

static void bf16_encode(void *user_data, void *bytes, const float *values, int64_t count) {
  for (int64_t i = 0; i < count; i++) ((uint16_t *)bytes)[i] = nntc_bf16_round(values[i]);
}

const nntc_dtype nntc_dtype_bf16 = {
    .name = "bf16",
    .file_tag = "BF16",
    .kind = 'f',
    NNTC_SCALARS(2),
    .decode = bf16_decode,
    .encode = bf16_encode,
    .largest = 0x1.fep127f,
};

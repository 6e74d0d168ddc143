/* Plain integers, which files hold as labels, pixels and counters. uint8 and uint16 are in affine.c. */
#include "tensor/dtypes/dtype.h"

static void int8_decode(void *user_data, float *values, const void *bytes, int64_t count) {
  for (int64_t i = 0; i < count; i++) values[i] = (float)((const int8_t *)bytes)[i];
}

static void int16_decode(void *user_data, float *values, const void *bytes, int64_t count) {
  for (int64_t i = 0; i < count; i++) values[i] = (float)((const int16_t *)bytes)[i];
}

static void int32_decode(void *user_data, float *values, const void *bytes, int64_t count) {
  for (int64_t i = 0; i < count; i++) values[i] = (float)((const int32_t *)bytes)[i];
}

static void int64_decode(void *user_data, float *values, const void *bytes, int64_t count) {
  for (int64_t i = 0; i < count; i++) values[i] = (float)((const int64_t *)bytes)[i];
}

static void uint32_decode(void *user_data, float *values, const void *bytes, int64_t count) {
  for (int64_t i = 0; i < count; i++) values[i] = (float)((const uint32_t *)bytes)[i];
}

static void uint64_decode(void *user_data, float *values, const void *bytes, int64_t count) {
  for (int64_t i = 0; i < count; i++) values[i] = (float)((const uint64_t *)bytes)[i];
}

static void bool_decode(void *user_data, float *values, const void *bytes, int64_t count) {
  for (int64_t i = 0; i < count; i++) values[i] = (float)((const uint8_t *)bytes)[i];
}

const nntc_dtype nntc_dtype_int8 = {"int8", "I8", 'i', 1, 1, 1, .decode = int8_decode};
const nntc_dtype nntc_dtype_int16 = {"int16", "I16", 'i', 1, 2, 2, .decode = int16_decode};
const nntc_dtype nntc_dtype_int32 = {"int32", "I32", 'i', 1, 4, 4, .decode = int32_decode};
const nntc_dtype nntc_dtype_int64 = {"int64", "I64", 'i', 1, 8, 8, .decode = int64_decode};
const nntc_dtype nntc_dtype_uint32 = {"uint32", "U32", 'u', 1, 4, 4, .decode = uint32_decode};
const nntc_dtype nntc_dtype_uint64 = {"uint64", "U64", 'u', 1, 8, 8, .decode = uint64_decode};
const nntc_dtype nntc_dtype_bool = {"bool", "BOOL", 'b', 1, 1, 1, .decode = bool_decode};

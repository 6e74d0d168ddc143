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

const nntc_dtype nntc_dtype_int8 = {
    .name = "int8", .file_tag = "I8", .kind = 'i', NNTC_SCALARS(1), .decode = int8_decode};
const nntc_dtype nntc_dtype_int16 = {
    .name = "int16", .file_tag = "I16", .kind = 'i', NNTC_SCALARS(2), .decode = int16_decode};
const nntc_dtype nntc_dtype_int32 = {
    .name = "int32", .file_tag = "I32", .kind = 'i', NNTC_SCALARS(4), .decode = int32_decode};
const nntc_dtype nntc_dtype_int64 = {
    .name = "int64", .file_tag = "I64", .kind = 'i', NNTC_SCALARS(8), .decode = int64_decode};
const nntc_dtype nntc_dtype_uint32 = {
    .name = "uint32", .file_tag = "U32", .kind = 'u', NNTC_SCALARS(4), .decode = uint32_decode};
const nntc_dtype nntc_dtype_uint64 = {
    .name = "uint64", .file_tag = "U64", .kind = 'u', NNTC_SCALARS(8), .decode = uint64_decode};
const nntc_dtype nntc_dtype_bool = {
    .name = "bool", .file_tag = "BOOL", .kind = 'b', NNTC_SCALARS(1), .decode = bool_decode};

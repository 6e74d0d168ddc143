/* Plain integers, for indices, labels, pixels and counters. uint8 and uint16 are in affine.c. */
#include <string.h>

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

static void int32_read(int64_t *values, const void *bytes, int64_t count) {
  for (int64_t i = 0; i < count; i++) values[i] = ((const int32_t *)bytes)[i];
}

static void int32_write(void *bytes, const int64_t *values, int64_t count) {
  for (int64_t i = 0; i < count; i++) ((int32_t *)bytes)[i] = (int32_t)values[i];
}

static void int64_read(int64_t *values, const void *bytes, int64_t count) {
  memcpy(values, bytes, (size_t)count * sizeof *values);
}

static void int64_write(void *bytes, const int64_t *values, int64_t count) {
  memcpy(bytes, values, (size_t)count * sizeof *values);
}

static void bool_read(int64_t *values, const void *bytes, int64_t count) {
  for (int64_t i = 0; i < count; i++) values[i] = ((const uint8_t *)bytes)[i] != 0;
}

static void bool_write(void *bytes, const int64_t *values, int64_t count) {
  for (int64_t i = 0; i < count; i++) ((uint8_t *)bytes)[i] = (uint8_t)values[i];
}

const nntc_dtype nntc_dtype_int8 = {
    .name = "int8", .file_tag = "I8", .kind = 'i', NNTC_SCALARS(1), .decode = int8_decode};
const nntc_dtype nntc_dtype_int16 = {
    .name = "int16", .file_tag = "I16", .kind = 'i', NNTC_SCALARS(2), .decode = int16_decode};
const nntc_dtype nntc_dtype_int32 = {.name = "int32",
                                     .file_tag = "I32",
                                     .kind = 'i',
                                     NNTC_SCALARS(4),
                                     .decode = int32_decode,
                                     .read_integers = int32_read,
                                     .write_integers = int32_write,
                                     .min_integer = INT32_MIN,
                                     .max_integer = INT32_MAX};
const nntc_dtype nntc_dtype_int64 = {.name = "int64",
                                     .file_tag = "I64",
                                     .kind = 'i',
                                     NNTC_SCALARS(8),
                                     .decode = int64_decode,
                                     .read_integers = int64_read,
                                     .write_integers = int64_write,
                                     .min_integer = INT64_MIN,
                                     .max_integer = INT64_MAX};
const nntc_dtype nntc_dtype_uint32 = {
    .name = "uint32", .file_tag = "U32", .kind = 'u', NNTC_SCALARS(4), .decode = uint32_decode};
const nntc_dtype nntc_dtype_uint64 = {
    .name = "uint64", .file_tag = "U64", .kind = 'u', NNTC_SCALARS(8), .decode = uint64_decode};
const nntc_dtype nntc_dtype_bool = {.name = "bool",
                                    .file_tag = "BOOL",
                                    .kind = 'b',
                                    NNTC_SCALARS(1),
                                    .decode = bool_decode,
                                    .read_integers = bool_read,
                                    .write_integers = bool_write,
                                    .max_integer = 1};

/* Plain integers: labels, pixels, counters and pooling masks. */
#include "tensor/dtypes/dtype.h"

static void int8_decode(float *values, const void *source, int64_t count) {
  for (int64_t i = 0; i < count; i++) values[i] = (float)((const int8_t *)source)[i];
}

static void int16_decode(float *values, const void *source, int64_t count) {
  for (int64_t i = 0; i < count; i++) values[i] = (float)((const int16_t *)source)[i];
}

static void int32_decode(float *values, const void *source, int64_t count) {
  for (int64_t i = 0; i < count; i++) values[i] = (float)((const int32_t *)source)[i];
}

static void int64_decode(float *values, const void *source, int64_t count) {
  for (int64_t i = 0; i < count; i++) values[i] = (float)((const int64_t *)source)[i];
}

static void uint8_decode(float *values, const void *source, int64_t count) {
  for (int64_t i = 0; i < count; i++) values[i] = (float)((const uint8_t *)source)[i];
}

static void uint16_decode(float *values, const void *source, int64_t count) {
  for (int64_t i = 0; i < count; i++) values[i] = (float)((const uint16_t *)source)[i];
}

static void uint32_decode(float *values, const void *source, int64_t count) {
  for (int64_t i = 0; i < count; i++) values[i] = (float)((const uint32_t *)source)[i];
}

static void uint64_decode(float *values, const void *source, int64_t count) {
  for (int64_t i = 0; i < count; i++) values[i] = (float)((const uint64_t *)source)[i];
}

const nntc_dtype nntc_dtype_int8 = {"int8", "I8", 'i', 1, int8_decode};
const nntc_dtype nntc_dtype_int16 = {"int16", "I16", 'i', 2, int16_decode};
const nntc_dtype nntc_dtype_int32 = {"int32", "I32", 'i', 4, int32_decode};
const nntc_dtype nntc_dtype_int64 = {"int64", "I64", 'i', 8, int64_decode};
const nntc_dtype nntc_dtype_uint8 = {"uint8", "U8", 'u', 1, uint8_decode};
const nntc_dtype nntc_dtype_uint16 = {"uint16", "U16", 'u', 2, uint16_decode};
const nntc_dtype nntc_dtype_uint32 = {"uint32", "U32", 'u', 4, uint32_decode};
const nntc_dtype nntc_dtype_uint64 = {"uint64", "U64", 'u', 8, uint64_decode};
const nntc_dtype nntc_dtype_bool = {"bool", "BOOL", 'b', 1, uint8_decode};

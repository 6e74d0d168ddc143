#include <string.h>

#include "base/sizes.h"
#include "tensor/dtypes/dtype.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Files are read and written as little-endian memory."
#endif

static const nntc_dtype *const dtypes[] = {
    &nntc_dtype_fp64,   &nntc_dtype_fp32,   &nntc_dtype_fp16,  &nntc_dtype_bf16,  &nntc_dtype_int8,
    &nntc_dtype_int16,  &nntc_dtype_int32,  &nntc_dtype_int64, &nntc_dtype_uint8, &nntc_dtype_uint16,
    &nntc_dtype_uint32, &nntc_dtype_uint64, &nntc_dtype_bool,
};

const nntc_dtype *nntc_dtype_with_file_tag(const char *file_tag) {
  for (size_t i = 0; i < NNTC_COUNT(dtypes); i++) {
    if (strcmp(dtypes[i]->file_tag, file_tag) == 0) return dtypes[i];
  }
  return NULL;
}

const nntc_dtype *nntc_dtype_with_kind(char kind, size_t bytes) {
  for (size_t i = 0; i < NNTC_COUNT(dtypes); i++) {
    if (dtypes[i]->kind == kind && dtypes[i]->bytes == bytes) return dtypes[i];
  }
  return NULL;
}

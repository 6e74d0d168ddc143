/* A dtype is one constant row, plus one line in the list in dtypes.c. */
#ifndef NNTC_TENSOR_DTYPES_DTYPE_H
#define NNTC_TENSOR_DTYPES_DTYPE_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
  const char *name;
  const char *file_tag; /* Its name in safetensors. */
  char kind;            /* As in NumPy: 'f'loat, signed 'i'nteger, 'u'nsigned or 'b'oolean. */
  size_t bytes;         /* Of one element, which is also its alignment. */
  /* The source is aligned, and in this machine's byte order. */
  void (*decode)(float *values, const void *source, int64_t count);
} nntc_dtype;

extern const nntc_dtype nntc_dtype_fp64, nntc_dtype_fp32, nntc_dtype_fp16, nntc_dtype_bf16;
extern const nntc_dtype nntc_dtype_int8, nntc_dtype_int16, nntc_dtype_int32, nntc_dtype_int64;
extern const nntc_dtype nntc_dtype_uint8, nntc_dtype_uint16, nntc_dtype_uint32, nntc_dtype_uint64, nntc_dtype_bool;

/* These return null if there is none. The 2-byte float is fp16. */
const nntc_dtype *nntc_dtype_with_file_tag(const char *file_tag);
const nntc_dtype *nntc_dtype_with_kind(char kind, size_t bytes);

#endif

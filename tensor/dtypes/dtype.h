/* A dtype is one constant row, plus one line in the list in dtypes.c. It says how numbers become bytes. If it has a
 * quantizer those numbers are codes, and otherwise they are the values themselves. */
#ifndef NNTC_TENSOR_DTYPES_DTYPE_H
#define NNTC_TENSOR_DTYPES_DTYPE_H

#include <stdbool.h>

#include "base/context.h"
#include "nntc/dtype.h"

enum { NNTC_MAX_BLOCK_ELEMENTS = 256 };

typedef struct nntc_quantizer nntc_quantizer;
typedef struct nntc_block_codec nntc_block_codec;

typedef struct nntc_dtype {
  const char *name;
  const char *file_tag; /* Its name in safetensors; null if it travels as plain bytes. */
  char kind;            /* As in NumPy: 'f'loat, signed 'i'nteger, 'u'nsigned or 'b'oolean; else 0. */
  int64_t block_elements;
  size_t block_bytes, alignment;

  /* These take whole, aligned blocks. Weights cannot have a type with no encoder. */
  void (*decode)(void *user_data, float *numbers, const void *bytes, int64_t count);
  void (*encode)(void *user_data, void *bytes, const float *numbers, int64_t count);
  void *user_data;
  float largest; /* The largest magnitude that it can encode; 0 for any finite one. */

  const nntc_block_codec *codec;     /* Only for ggml's blocks. */
  const struct nntc_dtype *fallback; /* As many bits in shorter blocks, for rows that do not fill these. Or null. */

  /* Only for the integer types that tensors can have, whose values floats would round. */
  void (*read_integers)(int64_t *values, const void *bytes, int64_t count);
  void (*write_integers)(void *bytes, const int64_t *values, int64_t count);
  int64_t min_integer, max_integer;

  const nntc_quantizer *quantizer;
  int32_t min_code, max_code, scales_per_group;
  float smallest_scale; /* The affine quantizer's lower bound on a scale. */
} nntc_dtype;

/* Fills in the block fields of a dtype whose blocks are single numbers. */
#define NNTC_SCALARS(bytes) .block_elements = 1, .block_bytes = (bytes), .alignment = (bytes)

extern const nntc_dtype nntc_dtype_fp64, nntc_dtype_fp32, nntc_dtype_fp16, nntc_dtype_bf16;
extern const nntc_dtype nntc_dtype_int8, nntc_dtype_int16, nntc_dtype_int32, nntc_dtype_int64, nntc_dtype_uint32,
    nntc_dtype_uint64, nntc_dtype_bool;
extern const nntc_dtype nntc_dtype_qint16, nntc_dtype_qint8, nntc_dtype_qint4, nntc_dtype_uint16, nntc_dtype_uint8,
    nntc_dtype_uint4;
extern const nntc_dtype nntc_dtype_q8_0, nntc_dtype_q6_k, nntc_dtype_q5_k, nntc_dtype_q5_1, nntc_dtype_q5_0,
    nntc_dtype_q4_k, nntc_dtype_q4_1, nntc_dtype_q4_0;
extern const nntc_dtype nntc_dtype_bcq1, nntc_dtype_bcq2, nntc_dtype_bcq3, nntc_dtype_bcq4;
extern const nntc_dtype nntc_dtype_root8;

static inline bool nntc_dtype_is_float(const nntc_dtype *dtype) { return dtype->kind == 'f'; }

/* Returns whether the dtype is int32, int64 or bool. */
static inline bool nntc_dtype_holds_integers(const nntc_dtype *dtype) { return dtype->write_integers != NULL; }

/* Returns whether the dtype is block-quantized, with its scales inside its blocks. */
static inline bool nntc_dtype_is_self_contained(const nntc_dtype *dtype) { return !dtype->kind && !dtype->quantizer; }

/* Returns the bytes that the elements take, with the last block padded. */
static inline size_t nntc_dtype_bytes(const nntc_dtype *dtype, int64_t elements) {
  return (size_t)((elements + dtype->block_elements - 1) / dtype->block_elements) * dtype->block_bytes;
}

/* These find plain types, and return null if there is none. The 2-byte float is fp16. */
const nntc_dtype *nntc_dtype_with_file_tag(const char *file_tag);
const nntc_dtype *nntc_dtype_with_kind(char kind, size_t bytes);

/* Returns the integer dtype of that name, or null. */
const nntc_dtype *nntc_find_integer_dtype(const char *name);

/* Finds a dtype that weights can have, including those that the application has registered. */
nntc_status nntc_find_dtype(const nntc_context *context, const char *name, const nntc_dtype **dtype);
nntc_status nntc_register_dtype(nntc_context *context, const nntc_dtype_descriptor *descriptor);

/* These access any range of numbers. Writing part of a block decodes the block, changes it and encodes it again. */
void nntc_dtype_read(const nntc_dtype *dtype, const void *data, int64_t first, int64_t count, float *numbers);
void nntc_dtype_write(const nntc_dtype *dtype, void *data, int64_t first, int64_t count, const float *numbers);

#endif

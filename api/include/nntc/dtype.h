/* Dtypes and quantizers of the application's own. Once registered on a context, a dtype's name works wherever a
 * built-in one does: in tensors, in the keys of a model, and in files, which need the same registration to be read.
 *
 *     values  <- quantizer, with a group's scales ->  codes  <- dtype ->  bytes
 *
 * Codes are whole numbers, passed as floats. A dtype with no quantizer goes straight between values and bytes.
 * Descriptors are copied. Their functions may be called from several threads at once. They have no status,
 * but a step or a save that decodes NaN fails. */
#ifndef NNTC_DTYPE_H
#define NNTC_DTYPE_H

#include <stdint.h>

#include "nntc/context.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nntc_quantizer_descriptor {
  size_t struct_size;       /* sizeof(nntc_quantizer_descriptor) */
  const char *name;         /* Up to 31 letters, digits and underscores. */
  int32_t scales_per_group; /* From 1 to 16. */
  /* Chooses the scales of one group, given all of its values, which are finite. */
  void (*fit)(void *user_data, float *scales, const float *values, int64_t count);
  /* These work in place, on part or all of one group. */
  void (*quantize)(void *user_data, const float *scales, float *values_then_codes, int64_t count);
  void (*dequantize)(void *user_data, const float *scales, float *codes_then_values, int64_t count);
  void *user_data;
} nntc_quantizer_descriptor;

typedef struct nntc_dtype_descriptor {
  size_t struct_size;     /* sizeof(nntc_dtype_descriptor) */
  const char *name;       /* Up to 31 letters, digits and underscores. */
  int32_t block_elements; /* From 1 to 256. */
  int32_t block_bytes;    /* At most 4 for each element. */
  /* The count is a multiple of block_elements. The bytes may have any alignment. */
  void (*encode)(void *user_data, void *bytes, const float *codes, int64_t count);
  void (*decode)(void *user_data, float *codes, const void *bytes, int64_t count);
  void *user_data;
  /* A registered quantizer, "affine" for the built-in one, or null. */
  const char *quantizer;
  /* With a quantizer: the range of the codes, which holds 0 and lies within -65535 to 65535.
   * "affine" is symmetric if min_code is negative, and otherwise uses zero points. */
  int32_t min_code, max_code;
} nntc_dtype_descriptor;

/* Register everything before the context is shared or used. */
NNTC_API nntc_status nntc_context_add_quantizer(nntc_context *context, const nntc_quantizer_descriptor *quantizer);
NNTC_API nntc_status nntc_context_add_dtype(nntc_context *context, const nntc_dtype_descriptor *dtype);

#ifdef __cplusplus
}
#endif
#endif

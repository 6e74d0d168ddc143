/* Tensors of any dtype. They need no model, and nntc_model_run takes them.
 *
 * A dtype is named by text, in any case:
 *   fp32, fp16, bf16                      floats
 *   int32, int64, bool                    integers, for indices, labels and masks
 *   qint16, qint8, qint4                  value = scale * code
 *   uint16, uint8, uint4                  value = scale * (code - zero point)
 *   bcq1 to bcq4                          value = a sum of 1 to 4 scales, each with a sign
 *   q8_0, q5_0, q5_1, q4_0, q4_1          ggml's blocks of 32, which carry their own scales
 *   q6_k, q5_k, q4_k                      ggml's blocks of 256
 * Those with scales have a set for each index of axis 0, or one in all below rank 2, unless the name goes on with:
 *   :tensor                               one set in all
 *   :axis<N>                              a set for each index of that axis
 *   :group<N>, or :axis<A>:group<N>       a set for each N elements, starting afresh with each step along the axis
 *
 * Elements are read and written as real values. Until such a tensor has its scales, they are its bare codes. */
#ifndef NNTC_TENSOR_H
#define NNTC_TENSOR_H

#include <stdbool.h>

#include "nntc/context.h"
#include "nntc/shape.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct nntc_tensor nntc_tensor;

/* Later releases may add fields at the end. */
typedef struct nntc_tensor_info {
  nntc_shape shape;
  int64_t strides[NNTC_MAX_RANK]; /* In elements. */
  int64_t offset;                 /* Of the first element, in elements from `data`. */
  /* The rest describes the memory, which views share. */
  const char *dtype; /* Any axis in it is one of the tensor that the memory was made for. */
  nntc_layout layout;
  void *data; /* Null until a pool is allocated. */
  size_t bytes;
  int64_t padding; /* Elements that only fill the last block. */
  size_t scale_count;
  const float *scales;        /* Null until they are set or computed, and valid until that happens again. */
  const int32_t *zero_points; /* One for each scale, or null. */
} nntc_tensor_info;

/* Creates a tensor whose bytes are zeros. */
NNTC_API nntc_status nntc_tensor_create(const nntc_context *context, const char *dtype, const nntc_shape *shape,
                                        nntc_layout layout, nntc_tensor **tensor);

/* Uses the caller's memory, which must outlive the tensor and its views. */
NNTC_API nntc_status nntc_tensor_wrap(const nntc_context *context, const char *dtype, const nntc_shape *shape,
                                      nntc_layout layout, void *data, size_t bytes, nntc_tensor **tensor);

/* The memory is freed with the last tensor that uses it. */
NNTC_API void nntc_tensor_destroy(nntc_tensor *tensor);

/* Describes the tensor, which owns the struct, and rewrites it at each call. */
NNTC_API const nntc_tensor_info *nntc_tensor_describe(nntc_tensor *tensor);

/* Views share their source's memory and scales, and are destroyed like any tensor. A view of a run of elements and a
 * reshape both need a source that is row-major and without gaps; copy any other first. */
NNTC_API nntc_status nntc_tensor_view(const nntc_tensor *source, int64_t first, const nntc_shape *shape,
                                      nntc_tensor **view);
NNTC_API nntc_status nntc_tensor_reshape(const nntc_tensor *source, const nntc_shape *shape, nntc_tensor **view);
NNTC_API nntc_status nntc_tensor_slice(const nntc_tensor *source, int32_t axis, int64_t begin, int64_t end,
                                       nntc_tensor **view);
/* Axis i of the view is axis axes[i] of the source. */
NNTC_API nntc_status nntc_tensor_transpose(const nntc_tensor *source, const int32_t *axes, nntc_tensor **view);

/* The index has a number for each axis. Setting rounds and clips with the scales that the tensor has; in a q8_0 or q4_0
 * tensor it encodes the element's block anew. */
NNTC_API nntc_status nntc_tensor_get(const nntc_tensor *tensor, const int64_t *index, float *value);
NNTC_API nntc_status nntc_tensor_set(nntc_tensor *tensor, const int64_t *index, float value);
NNTC_API nntc_status nntc_tensor_fill(nntc_tensor *tensor, float value);

/* Below, the two tensors have the same shape, and may overlap. */

/* Copies exactly, scales included, or fails. The dtypes must agree. The layouts need not, except for groups and blocks,
 * which follow the order of memory. */
NNTC_API nntc_status nntc_tensor_copy(nntc_tensor *target, const nntc_tensor *source);

/* Converts by value, between any dtypes and layouts. A whole quantized target gets new scales, and a part of one keeps
 * them. What is too large for a float dtype becomes infinite, and for a quantized one is an error. So is a value that
 * an integer dtype cannot hold exactly. */
NNTC_API nntc_status nntc_tensor_convert(nntc_tensor *target, const nntc_tensor *source);

/* Gives the largest absolute difference of their values. Two NaNs count as equal, and one as infinitely far. */
NNTC_API nntc_status nntc_tensor_compare(const nntc_tensor *a, const nntc_tensor *b, double *difference);

/* Copies the parameters, leaving the codes as they are. Zero points are required by the unsigned types, optional for
 * the signed ones, and null for the rest. */
NNTC_API nntc_status nntc_tensor_set_scales(nntc_tensor *tensor, const float *scales, const int32_t *zero_points,
                                            size_t count);

/* Quantizes a float tensor into one of the same layout, with scales computed from the data. */
NNTC_API nntc_status nntc_tensor_quantize(nntc_tensor *target, const nntc_tensor *source);

/* Quantizes with given scales: code = clip(round(x / scale) + zero point). It reads the source only once, so a NaN
 * there is found after part of the target has been written. */
NNTC_API nntc_status nntc_tensor_quantize_with(nntc_tensor *target, const nntc_tensor *source, const float *scales,
                                               const int32_t *zero_points, size_t count);

/* Dequantizes a tensor into a float one of the same layout. */
NNTC_API nntc_status nntc_tensor_dequantize(nntc_tensor *target, const nntc_tensor *source);

/* Writes the dtype, shape and values as text, eliding the middle of long axes. Like snprintf, it cuts the text to fit
 * and gives the length that the whole would have; `length` may be null. */
NNTC_API nntc_status nntc_tensor_print(const nntc_tensor *tensor, char *text, size_t capacity, size_t *length);

#ifdef __cplusplus
}
#endif
#endif

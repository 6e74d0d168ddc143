/* A tensor describes contiguous memory that it does not own. Ops, parameters and the public API all use this struct.
 * One that the API hands out lies in a handle (views/handle.h), which adds ownership and strides. */
#ifndef NNTC_TENSOR_TENSOR_H
#define NNTC_TENSOR_TENSOR_H

#include "base/error.h"
#include "nntc/tensor.h"
#include "tensor/dtypes/dtype.h"
#include "tensor/shape.h"

enum { NNTC_WHOLE_TENSOR = -1 };

/* Which elements share their scales. It is zero for a dtype with no quantizer. */
typedef struct {
  int32_t axis;       /* Or NNTC_WHOLE_TENSOR. */
  int32_t group_size; /* 0 for one group at each index of the axis. */
} nntc_scheme;

struct nntc_tensor {
  nntc_shape shape;
  const nntc_dtype *dtype;
  nntc_layout layout;
  void *data;
  nntc_scheme scheme;
  float *scales; /* Without them, a quantized dtype's elements are bare codes. */
  int32_t *zero_points;
};

/* The floats that streaming code keeps on its stack. */
enum { NNTC_CHUNK_FLOATS = 4096 };

/* The class index that losses and metrics leave out, as in PyTorch. */
enum { NNTC_IGNORE_INDEX = -100 };

/* From 2^24 on, a float may stand for the whole number next to it. */
#define NNTC_FIRST_INEXACT_FLOAT 0x1p24f

/* Fails if the tensor is empty, or too large to address. The other functions rely on it. */
nntc_status nntc_tensor_check_size(const nntc_tensor *tensor);

static inline int64_t nntc_tensor_elements(const nntc_tensor *tensor) { return nntc_shape_elements(&tensor->shape); }
size_t nntc_tensor_bytes(const nntc_tensor *tensor); /* It leaves out scales and zero points. */

/* False when both layouts put the elements in the same order, as with one channel or one pixel. */
bool nntc_layout_matters(const nntc_shape *shape);

/* Returns the stride of an axis, in elements. */
int64_t nntc_layout_stride(const nntc_shape *shape, nntc_layout layout, int axis);

/* Copy a run of an fp32 tensor's elements, counted in row-major order whatever the layout. */
void nntc_tensor_read(const nntc_tensor *tensor, int64_t first, int64_t count, float *values);
void nntc_tensor_write(const nntc_tensor *tensor, int64_t first, int64_t count, const float *values);

/* Returns the index of the first NaN or infinity, or -1. */
int64_t nntc_find_not_finite(const float *values, int64_t count);

#endif

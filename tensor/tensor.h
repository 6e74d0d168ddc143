/* A tensor describes memory that it does not own. */
#ifndef NNTC_TENSOR_TENSOR_H
#define NNTC_TENSOR_TENSOR_H

#include "base/error.h"
#include "tensor/dtypes/dtype.h"
#include "tensor/shape.h"

typedef enum {
  NNTC_ROW_MAJOR,     /* N:C:H:W as written. */
  NNTC_CHANNELS_LAST, /* Axis 1 runs fastest: NHWC for images, and out:h:w:in for filters. */
} nntc_layout;

typedef struct {
  nntc_shape shape;
  const nntc_dtype *dtype;
  nntc_layout layout;
  void *data;
} nntc_tensor;

/* Fails if the tensor is empty, or too large to address. The other functions rely on it. */
nntc_status nntc_tensor_check_size(const nntc_tensor *tensor);

static inline int64_t nntc_tensor_elements(const nntc_tensor *tensor) { return nntc_shape_elements(&tensor->shape); }
size_t nntc_tensor_bytes(const nntc_tensor *tensor);

/* False when both layouts put the elements in the same order, as with one channel or one pixel. */
bool nntc_layout_matters(const nntc_shape *shape);

/* Copy a run of an fp32 tensor's elements, counted in row-major order whatever the layout. */
void nntc_tensor_read(const nntc_tensor *tensor, int64_t first, int64_t count, float *values);
void nntc_tensor_write(const nntc_tensor *tensor, int64_t first, int64_t count, const float *values);

/* The index of the first NaN or infinity, or -1. */
int64_t nntc_find_not_finite(const float *values, int64_t count);

#endif

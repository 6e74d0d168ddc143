/* Putting values into public tensors. nntc/tensor.h says what each does; all tensors here have their memory. */
#ifndef NNTC_TENSOR_VIEWS_TRANSFER_H
#define NNTC_TENSOR_VIEWS_TRANSFER_H

#include "tensor/views/handle.h"

typedef struct {
  const float *scales;
  const int32_t *zero_points;
  size_t count;
} nntc_given_scales;

/* convert.c */
nntc_status nntc_fill_view(const nntc_view *view, float value);
nntc_status nntc_set_scales(nntc_handle *tensor, nntc_given_scales given);
nntc_status nntc_convert(nntc_handle *target, const nntc_handle *source);
/* Null computes the scales. */
nntc_status nntc_quantize(nntc_handle *target, const nntc_handle *source, const nntc_given_scales *given);
nntc_status nntc_dequantize(nntc_handle *target, const nntc_handle *source);

/* copy.c */
nntc_status nntc_copy(nntc_handle *target, const nntc_handle *source);

#endif

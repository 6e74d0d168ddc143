/* Arithmetic on public tensors. nntc/tensor_math.h says what each does; all tensors here are float and have memory. */
#ifndef NNTC_TENSOR_VIEWS_ARITHMETIC_H
#define NNTC_TENSOR_VIEWS_ARITHMETIC_H

#include "nntc/tensor_math.h"
#include "tensor/views/handle.h"

nntc_status nntc_combine(nntc_handle *result, nntc_view a, nntc_operator op, nntc_view b);
nntc_status nntc_reduce(nntc_handle *result, nntc_reducer reducer, nntc_view x);
nntc_status nntc_argmax(nntc_view x, int32_t axis, int64_t *indices, size_t count);
nntc_status nntc_matmul(nntc_handle *result, nntc_view a, nntc_view b);

/* Element i becomes offset + scale * draw(seed, i). */
void nntc_fill_random(const nntc_view *view, double (*draw)(uint64_t key, uint64_t index), double offset, double scale,
                      uint64_t seed);

#endif

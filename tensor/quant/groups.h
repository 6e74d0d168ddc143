/* A quantized tensor's parameters: which elements share them, where they lie, and applying them.
 * Elements are counted in the order of memory. */
#ifndef NNTC_TENSOR_QUANT_GROUPS_H
#define NNTC_TENSOR_QUANT_GROUPS_H

#include "tensor/quant/quantizer.h"
#include "tensor/tensor.h"

/* Memory is cut into rows, and rows into groups, of which the last may be short. After `rows` rows the same groups
 * come round again, as they do for the channels of a batch of images. */
typedef struct {
  int64_t row_length, rows, group_size, groups_per_row;
} nntc_grouping;

nntc_grouping nntc_grouping_of(const nntc_tensor *tensor);

/* Neighbours that lie in one group or, if `several` is allowed, fill consecutive groups of `size` elements. */
typedef struct {
  int64_t group, count;
  int64_t size; /* 0 within one group. */
} nntc_group_run;

nntc_group_run nntc_group_run_at(const nntc_grouping *grouping, int64_t first, int64_t limit, bool several);

/* Both are 0 for a dtype with no quantizer. */
int64_t nntc_group_count(const nntc_tensor *tensor);
int64_t nntc_scale_count(const nntc_tensor *tensor);

/* Room for the scales and any zero points that the dtype needs; placing them takes memory aligned for floats. */
size_t nntc_qparams_bytes(const nntc_tensor *tensor);
void nntc_place_qparams(nntc_tensor *tensor, void *memory);

/* These size and place the payload together with its quantization parameters, which follow it. */
size_t nntc_tensor_footprint(const nntc_tensor *tensor);
void nntc_place_tensor(nntc_tensor *tensor, void *memory);

/* Checks parameters from outside, as many as the tensor takes. */
nntc_status nntc_check_qparams(const nntc_tensor *tensor, const float *scales, const int32_t *zero_points);

/* Without scales, codes and values are the same. The two arrays may be one. */
void nntc_values_to_codes(const nntc_tensor *tensor, int64_t first, int64_t count, const float *values, float *codes);
void nntc_codes_to_values(const nntc_tensor *tensor, int64_t first, int64_t count, float *codes_then_values);

/* Decodes real values from any tensor that has its memory. */
void nntc_tensor_decode(const nntc_tensor *tensor, int64_t first, int64_t count, float *values);

#endif

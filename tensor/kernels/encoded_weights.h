/* Weights that stay in a smaller dtype are decoded as they are packed, so no fp32 copy of one ever exists.
 * They lie in row-major order, as in their file. */
#ifndef NNTC_TENSOR_KERNELS_ENCODED_WEIGHTS_H
#define NNTC_TENSOR_KERNELS_ENCODED_WEIGHTS_H

#include "tensor/kernels/gemm.h"
#include "tensor/tensor.h"

static inline bool nntc_weight_is_encoded(const nntc_tensor *weight) {
  return weight->dtype && weight->dtype != &nntc_dtype_fp32;
}

/* The weight as a right operand with a row, or if transposed a column, for each index of its first axis. */
nntc_packer nntc_encoded_matrix_packer(const nntc_kernels *kernels, const nntc_tensor *weight, bool transposed);

/* A block of a filter, to be packed with rows ordered by tap, then by depth. */
typedef struct {
  const nntc_tensor *filter;
  int64_t first_out, first_in, depth;
  bool columns_are_outputs; /* Then the depth runs over inputs; else it is the reverse. */
} nntc_filter_part;

int64_t nntc_encoded_filter_scratch_floats(const nntc_kernels *kernels, const nntc_tensor *filter);
void nntc_pack_encoded_filter(const nntc_kernels *kernels, const nntc_panels *panels, nntc_filter_part part,
                              float *scratch);

#endif
